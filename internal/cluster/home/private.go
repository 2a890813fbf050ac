package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/topo/topo/internal/storage/disk"
)

const (
	private = 0o700
	// groupOnly is the mode that earlier releases gave a daemon's folder. On macOS, all users share one group.
	groupOnly = 0o750
)

// MakePrivate creates each of the folders inside h if necessary, and closes it to other users.
func (h *Home) MakePrivate(folders ...string) error {
	for _, folder := range folders {
		path := filepath.Join(h.Dir, folder)
		// A daemon must start on a disk that is full or read-only.
		if err := errors.Join(os.MkdirAll(path, private), os.Chmod(path, private)); err != nil && !disk.TakesNoWrites(err) {
			return fmt.Errorf("keep other users out of %s, which must be a folder of this user's: %w", path, err)
		}
	}
	return nil
}

// restrict closes dir to other users if it is empty or was created by a daemon. Any other folder may hold files that
// those users are meant to read. They then lose only write access, and MakePrivate protects the daemon's own
// subfolders.
func restrict(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	mode := info.Mode()
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || mode&fs.ModeSticky != 0 { // a volume, or /tmp itself
		return nil
	}
	others := fs.FileMode(0o022)
	if _, err := f.Readdirnames(1); errors.Is(err, io.EOF) || mode.Perm() == groupOnly {
		others = 0o077
	}
	if mode&others == 0 {
		return nil
	}
	if err := f.Chmod(mode &^ others); !disk.TakesNoWrites(err) {
		return err
	}
	return nil
}
