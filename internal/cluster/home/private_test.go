package home

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestOtherUsersAreKeptOut(t *testing.T) {
	for name, c := range map[string]struct {
		inUse        bool
		before, want fs.FileMode
	}{
		"an empty folder":             {false, 0o755, 0o700},
		"an earlier release's":        {true, 0o750, 0o700},
		"one that workers go through": {true, 0o711, 0o711},
		"one with other things":       {true, 0o775, 0o755},
		"one like /tmp":               {true, fs.ModeSticky | 0o777, fs.ModeSticky | 0o777},
	} {
		dir := t.TempDir()
		blobs := filepath.Join(dir, "blobs")
		var err error
		if c.inUse {
			err = os.Mkdir(blobs, 0o750)
		}
		if err := errors.Join(err, os.Chmod(dir, c.before)); err != nil {
			t.Fatal(err)
		}
		h, err := Claim("nimbus", dir)
		if err == nil {
			err = h.MakePrivate("blobs")
			h.Close()
		}
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]fs.FileMode{dir: c.want, blobs: 0o700} {
			if info, err := os.Stat(path); err != nil || info.Mode() != fs.ModeDir|want {
				t.Errorf("%s: %s is %v (%v), want %v", name, path, info, err, want)
			}
		}
	}
}
