// Package mutate plants a bug in a copy of a source file, so that a test can show that a suite finds the bug.
package mutate

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Overlay returns a file for go's -overlay flag. It replaces the one occurrence of a text in a source file, whose path
// is relative to the checkout. The calling test must be in a folder directly below internal/test.
func Overlay(t testing.TB, file, text, replacement string) string {
	t.Helper()
	original, err := filepath.Abs(filepath.Join("../../..", file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if n := strings.Count(string(source), text); n != 1 {
		t.Fatalf("%s has %q %d times (%v): find the bug a new place", file, text, n, err)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, filepath.Base(file)), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	err = errors.Join(err, os.WriteFile(overlay, replacements, 0o600),
		os.WriteFile(changed, []byte(strings.Replace(string(source), text, replacement, 1)), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
