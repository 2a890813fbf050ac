//go:build linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/testkit/testserver"
)

// Maven cannot work out what Storm 2.8.4 depends on, because the parent of its POMs is not to be had. So Storm's own
// jars are fetched one by one, and the libraries under them are those of the release before.
const stormVersion, stormLibraries = "2.8.4", "2.8.3"

const fastjson = "com.alibaba.fastjson2:fastjson2:2.0.67"

// artifacts has the peers' jars, by the name of their folder.
var artifacts = map[string][]string{
	"storm": {
		"org.apache.storm:storm-server:" + stormLibraries, "org.apache.storm:storm-kafka-client:" + stormLibraries,
		"org.apache.kafka:kafka-clients:3.9.1", fastjson,
	},
	"hbase-client": {"org.apache.hbase:hbase-shaded-client:2.6.4-hadoop3"},
	"flink": {
		"org.apache.flink:flink-clients:2.3.0", "org.apache.flink:flink-streaming-java:2.3.0",
		"org.apache.flink:flink-connector-base:2.3.0", "org.apache.flink:flink-connector-kafka:5.0.0-2.2", fastjson,
	},
}

const peerSources = "../peers"

func classPath(names ...string) string { return classPathIn(*peers, names...) }

func classPathIn(dir string, names ...string) string {
	paths := []string{filepath.Join(dir, "peers.jar")}
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name, "*"))
	}
	return strings.Join(paths, ":")
}

// buildPeers returns a folder in the user's cache that has a folder of jars for each of artifacts, and the compiled jobs
// in peers.jar. It is made again when a version or a source file changes.
func buildPeers(ctx context.Context) (string, error) {
	recipe, libs, cache := xxhash.New(), map[string]string{}, ""
	for name, wanted := range artifacts {
		lib, err := testserver.FetchJars(ctx, name, wanted...)
		if err != nil {
			return "", err
		}
		libs[name], cache = lib, filepath.Dir(filepath.Dir(lib))
	}
	fmt.Fprintln(recipe, stormVersion, libs)
	sources, _ := filepath.Glob(filepath.Join(peerSources, "*.java")) // the pattern is valid
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(recipe, "%s\n", text)
	}

	dir := filepath.Join(cache, fmt.Sprintf("peers-%08x", uint32(recipe.Sum64())))
	lock := flock.New(filepath.Join(cache, "maven.lock")) // the one under which package testserver runs Maven
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), fillPeers(ctx, partial, libs)); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func fillPeers(ctx context.Context, dir string, libs map[string]string) error {
	var commands [][]string
	for name, lib := range libs {
		into := filepath.Join(dir, name)
		jars, err := os.ReadDir(lib)
		if err = errors.Join(err, os.MkdirAll(into, 0o750)); err != nil {
			return err
		}
		for _, jar := range jars {
			if artifact, old := strings.CutSuffix(jar.Name(), "-"+stormLibraries+".jar"); old && strings.HasPrefix(artifact, "storm-") {
				commands = append(commands, []string{"mvn", "--batch-mode", "--quiet", "dependency:copy",
					"-Dartifact=org.apache.storm:" + artifact + ":" + stormVersion, "-DoutputDirectory=" + into})
			} else if err := os.Link(filepath.Join(lib, jar.Name()), filepath.Join(into, jar.Name())); err != nil {
				return err
			}
		}
	}
	classes := filepath.Join(dir, "classes")
	javac := func(source string, jars ...string) []string {
		return []string{"javac", "-proc:none", "-sourcepath", peerSources, "-d", classes, "-cp", classPathIn(dir, jars...),
			filepath.Join(peerSources, source)}
	}
	commands = append(commands, javac("StormJobs.java", "storm", "hbase-client"), javac("FlinkJobs.java", "flink"),
		[]string{"jar", "--create", "--file", classPathIn(dir), "-C", classes, "."})
	for _, argv := range commands {
		if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
		}
	}
	return nil
}
