package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestSweepLogs(t *testing.T) {
	root, now := t.TempDir(), time.Now()
	logs := []struct {
		path string
		days int
		kept bool
	}{
		{"running/worker-0.log", 30, true},
		{"running/worker-0.log.1", 30, true},
		{"running/worker-1.log", 30, false},
		{"recent/worker-0.log", 6, true},
		{"recent/worker-0.log.1", 8, false},
		{"gone/worker-0.log", 8, false},
		{"studied/worker-0.log", 8, false},
		{"studied/worker-0.log.saved", 8, true},
		{"notes.txt", 8, true},
	}
	for _, l := range logs {
		path, written := filepath.Join(root, l.path), now.AddDate(0, 0, -l.days)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, nil, 0o600),
			os.Chtimes(path, written, written))
		if err != nil {
			t.Fatal(err)
		}
	}
	inUse := map[string]bool{filepath.Join(root, "running", "worker-0.log"): true}
	if err := sweepLogs(root, inUse, now, 7*24*time.Hour); err != nil {
		t.Fatal(err)
	}
	for _, l := range logs {
		if _, err := os.Stat(filepath.Join(root, l.path)); l.kept != (err == nil) {
			t.Errorf("%s, %d days old: %v", l.path, l.days, err)
		}
	}
	if _, err := os.Stat(filepath.Join(root, "gone")); err == nil {
		t.Error("an empty folder was kept")
	}
}
