package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/test/manual"
)

// releases has the commit of each release.
var releases = []string{"4ab3f79"}

// What a user could copy from a release: its examples without their tests, the starter of `topo new`, and its Example
// functions. The manual's fragments were in internal/manual in the first release.
var copied = []string{"examples/*.go", ":!examples/*_test.go", "cmd/topo/internal/project/_starter", "*/example*_test.go", "internal/*/fragments*_test.go"}

func TestCopiesOfReleasedProgramsBuild(t *testing.T) {
	if !*check {
		t.Skip("run `make compatible`")
	}
	root, err := filepath.Abs(manual.Root)
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			if exec.Command("git", "cat-file", "-e", release).Run() != nil {
				t.Skip("this checkout lacks the release's commit: fetch the whole history")
			}
			dir := t.TempDir()
			run := func(argv ...string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v: %v\n%s", argv, err, out)
				}
			}
			run(append([]string{"git", "-C", root, "archive", "--output", filepath.Join(dir, "copy.tar"), release}, copied...)...)
			run("tar", "-xf", "copy.tar")

			// The copies are a module of their own, as a user's are, so they cannot import an internal package.
			requirements := strings.Replace(manual.Text(t, "go.mod"), module, "example.com/copy", 1)
			for name, text := range map[string]string{"go.mod": requirements, "go.sum": manual.Text(t, "go.sum")} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			run("go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+root)
			run("go", "vet", "./...")
			run("go", "test", "-vet=off", "./cmd/topo/internal/project/_starter")
		})
	}
}
