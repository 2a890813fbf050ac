package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gofrs/flock"
)

// cacheDir returns a folder under topo in the user's cache, and creates it if needed.
func cacheDir(name string) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "topo", name)
	return dir, os.MkdirAll(dir, 0o750)
}

// lock waits for an exclusive lock on a file.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	l := flock.New(path)
	if _, err := l.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = l.Unlock() }, nil
}

// cached returns the folder that fill created for this name and recipe, and calls fill if there is none yet. Only one
// process fills a folder at a time, and the folder gets its final name only when it is complete.
func cached(ctx context.Context, name, recipe string, fill func(dir string) error) (string, error) {
	root, err := cacheDir("servers")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, fmt.Sprintf("%s-%08x", name, uint32(xxhash.Sum64String(recipe))))
	unlock, err := lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := emptyDir(partial); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	return dir, os.Rename(partial, dir)
}

// mavenJars returns a kind's fetch function for Maven artifacts (group:artifact:version). The fetched folder has the
// artifacts and their runtime dependencies in lib.
func mavenJars(name string, artifacts ...string) func(context.Context) (string, error) {
	pom := "<project><modelVersion>4.0.0</modelVersion>\n" +
		"<groupId>topo</groupId><artifactId>" + name + "</artifactId><version>0</version>\n<dependencies>\n"
	for _, a := range artifacts {
		part := strings.Split(a, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			part[0], part[1], part[2])
	}
	pom += "</dependencies></project>\n"

	return func(ctx context.Context) (string, error) {
		return cached(ctx, name, pom, func(dir string) error {
			if err := writeFile(dir, "pom.xml", pom); err != nil {
				return err
			}
			return maven(ctx, dir, "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib")
		})
	}
}

// FetchJars returns a folder that holds Maven artifacts (group:artifact:version) and their runtime dependencies.
func FetchJars(ctx context.Context, name string, artifacts ...string) (string, error) {
	dir, err := mavenJars(name, artifacts...)(ctx)
	return filepath.Join(dir, "lib"), err
}

// fetchConda returns the prefix of an environment that holds one package from conda-forge.
func fetchConda(ctx context.Context, name, version string) (string, error) {
	spec := name + "=" + version
	dir, err := cached(ctx, name, spec, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("the tests get %s from conda-forge: install micromamba", spec)
		}
		// Packages embed their own path, which must be the one that cached gives the folder once it is complete.
		final := strings.TrimSuffix(dir, filepath.Ext(dir))
		return runIn(ctx, dir, "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
			"--prefix", filepath.Join(dir, "env"), "--relocate-prefix", filepath.Join(final, "env"), spec)
	})
	return filepath.Join(dir, "env"), err
}

// Fetch downloads what Kafka, HBase and Elasticsearch need, so that they can be started where there is no network.
func Fetch(ctx context.Context) error {
	for _, k := range []*kind{kafkaKind, hbaseKind, elasticsearchKind} {
		if _, err := k.fetch(ctx); err != nil {
			return err
		}
	}
	_, err := findJava(ctx, elasticsearch9.oldestJava, elasticsearch9.newestJava)
	return err
}

// maven runs Maven in a folder that is being cached. It takes a lock, because Maven's local repository is not safe for
// concurrent runs.
func maven(ctx context.Context, dir string, args ...string) error {
	unlock, err := lock(ctx, filepath.Join(filepath.Dir(dir), "maven.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	return runIn(ctx, dir, append([]string{"mvn", "--batch-mode", "--quiet"}, args...)...)
}

// jars returns the class path for a folder from mavenJars.
func jars(dir string) string { return filepath.Join(dir, "lib", "*") }

// runIn runs a command in dir and waits for it. The error includes the command's output.
func runIn(ctx context.Context, dir string, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

func writeFile(dir, name, text string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)
}

func emptyDir(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o750)
}

// findJava returns the home of a Java whose major version is from oldest to newest. If the machine has none, it
// fetches the newest from conda-forge.
func findJava(ctx context.Context, oldest, newest int) (string, error) {
	for _, home := range javaHomes() {
		if v := javaVersion(home); oldest <= v && v <= newest {
			return home, nil
		}
	}
	env, err := fetchConda(ctx, "openjdk", strconv.Itoa(newest))
	if err != nil {
		return "", fmt.Errorf("found no Java from version %d to %d, so install one: %w", oldest, newest, err)
	}
	return filepath.Join(env, "lib", "jvm"), nil
}

// javaHomes lists the folders that may hold a Java, the user's own choices first.
func javaHomes() []string {
	var homes []string
	if home := os.Getenv("JAVA_HOME"); home != "" {
		homes = append(homes, home)
	}
	if program, err := exec.LookPath("java"); err == nil {
		if program, err = filepath.EvalSymlinks(program); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(program)))
		}
	}
	for _, pattern := range []string{"/usr/lib/jvm/*", "/Library/Java/JavaVirtualMachines/*/Contents/Home"} {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		homes = append(homes, found...)
	}
	return homes
}

// javaVersion returns the major version of the Java in home, or 0 if there is none.
func javaVersion(home string) (version int) {
	release, _ := os.ReadFile(filepath.Join(home, "release"))
	_, value, _ := strings.Cut("\n"+string(release), "\nJAVA_VERSION=")
	_, _ = fmt.Sscanf(value, `"%d`, &version)
	return version
}
