package kafka

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBaselineRemembersTheFirstStart(t *testing.T) {
	dir := t.TempDir()
	first := snapshot{topics: map[string]incarnation{"a": {"id1", 2}, "b": {"id2", 1}}, missing: []string{"late"}}
	if err := newBaseline(Config{Topics: []string{"a", "b", "late"}}, dir, noCopies{}).establish(first, neverRan); err != nil {
		t.Fatal(err)
	}

	b := newBaseline(Config{Topics: []string{"a", "b", "late", "added"}}, dir, noCopies{})
	now := snapshot{topics: map[string]incarnation{"a": {"id1", 3}, "b": {"id3", 1}, "late": {"id4", 1}, "added": {"id5", 1}}}
	if err := b.establish(now, neverRan); err != nil {
		t.Fatal(err)
	}
	for p, want := range map[partition]bool{
		{"a", 1}: true, {"a", 2}: false, {"b", 0}: false, {"late", 0}: false, {"added", 0}: true,
	} {
		if got := b.has(p, now.topics[p.topic].ID); got != want {
			t.Errorf("has(%v) = %v, want %v", p, got, want)
		}
	}
}

func TestDamagedBaselineIsNamed(t *testing.T) {
	dir, cfg := t.TempDir(), Config{Pattern: ".*"}
	if err := newBaseline(cfg, dir, noCopies{}).establish(snapshot{}, neverRan); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if err := os.WriteFile(files[0], make([]byte, 8), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := newBaseline(cfg, dir, noCopies{}).establish(snapshot{}, neverRan); err == nil || !strings.Contains(err.Error(), files[0]) {
		t.Fatalf("establish = %v, want an error that names the file", err)
	}
}

func neverRan(map[string]incarnation) (bool, error) { return false, nil }

type noCopies struct{}

func (noCopies) agreeOn(_ string, text []byte) ([]byte, error) { return text, nil }
func (noCopies) offer(string, []byte)                          {}
