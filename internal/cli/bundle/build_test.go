package bundle

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestBinaryForAnotherPlatformIsRefused(t *testing.T) {
	self, _ := os.Executable()
	if err := checkPlatform(self); err != nil {
		t.Fatal(err)
	}
	// Editing the build information saves compiling the runtime for a second platform.
	data, _ := os.ReadFile(self)
	other := strings.Repeat("x", len(runtime.GOOS))
	foreign := filepath.Join(t.TempDir(), "foreign")
	err := os.WriteFile(foreign, bytes.ReplaceAll(data, []byte("GOOS="+runtime.GOOS), []byte("GOOS="+other)), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Make(t.Context(), Spec{Target: foreign})
	if err == nil || !strings.Contains(err.Error(), "built for "+other) ||
		!strings.Contains(err.Error(), "build it with GOOS="+runtime.GOOS) {
		t.Errorf("got %v", err)
	}
}

func TestBuildTakesTagsAndShowsTheCompilersErrors(t *testing.T) {
	dir := module(t, map[string]string{
		"main.go": "package main\n\nfunc main() { tagged() }\n",
		"tag.go":  "//go:build special\n\npackage main\n\nfunc tagged() {}\n",
	})
	out := filepath.Join(t.TempDir(), "out")
	if _, err := build(t.Context(), dir, "", out); err == nil || !strings.Contains(err.Error(), "undefined: tagged") {
		t.Errorf("without the tag: %v", err)
	}
	if binary, err := build(t.Context(), dir, "special", out); err != nil || checkPlatform(binary) != nil {
		t.Errorf("with the tag: %v", err)
	}
}

// module writes a module's files, and returns its folder.
func module(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a module")
	files["go.mod"] = "module example.com/x\n\ngo 1.26\n"
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFileIsBuiltInItsOwnModule(t *testing.T) {
	dir := module(t, map[string]string{
		"main.go":    "package main\n\nimport _ \"example.com/x/lib\"\n\nfunc main() {}\n",
		"lib/lib.go": "package lib\n",
	})
	t.Setenv("GOPROXY", "off")
	if _, err := build(t.Context(), filepath.Join(dir, "main.go"), "", filepath.Join(t.TempDir(), "out")); err != nil {
		t.Error(err)
	}
}

func TestKilledBuildLeavesNothing(t *testing.T) {
	// The tool that go is told to run everything through kills go in the middle of its work.
	dir := module(t, map[string]string{"main.go": "package main\n\nfunc main() {}\n", "tool": "#!/bin/sh\nkill -9 $PPID\n"})
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("GOFLAGS", `"-toolexec='`+filepath.Join(dir, "tool")+`'"`)
	if _, err := Make(t.Context(), Spec{Target: dir}); err == nil || !strings.Contains(err.Error(), "signal: killed") {
		t.Fatalf("got %v", err)
	}
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
