package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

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
