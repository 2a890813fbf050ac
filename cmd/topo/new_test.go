package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestNewProjectPassesAndRunsWithNoNetwork(t *testing.T) {
	t.Parallel()
	u := user{t: t, dir: t.TempDir(), env: []string{"GOPROXY=off"}}
	mustSay(t, u.ok("new", "my-shop"), "the checkout of Topo in /", "cd my-shop")
	inProject := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = filepath.Join(u.dir, "my-shop"), append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	mustSay(t, inProject("test", "-v", "-vet=off"), "--- PASS: TestAddsUpEachItem")
	for range 2 { // the second run has the totals of the first, and counts nothing twice
		mustSay(t, inProject("run", "."), `"tea" 5`, `"cake" 1`)
	}

	mustSay(t, u.fails(1, "new", "my-shop"), "already there")
	if source, err := os.ReadFile(filepath.Join(u.dir, "my-shop", "main.go")); err != nil {
		t.Errorf("a second `topo new` has harmed the project: %v", err)
	} else {
		mustSay(t, string(source), `topology.New("my-shop")`)
	}
	mustSay(t, u.fails(1, "new", "other", "--checkout", "my-shop"), "not a checkout of Topo", "another module")
	mustSay(t, u.fails(2, "new", "../up"), "is not allowed")
	mustSay(t, u.fails(2, "new"), "one name")
}
