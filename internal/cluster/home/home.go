// Package home claims the folder in which a daemon keeps its identity and its files.
package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/disk"
)

// Home is a folder that no other daemon uses until Close.
type Home struct {
	// Dir is the folder's absolute path.
	Dir  string
	lock *flock.Flock
}

// Claim creates the folder if necessary, keeps other users out of it, and locks it. role, such as "nimbus", names the
// caller in errors.
func Claim(role, dir string) (*Home, error) {
	if dir == "" {
		return nil, advice.Errorf("%s needs a folder of its own: name one with %s", role, advice.Dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, private); err != nil {
		return nil, advice.Errorf("make the folder of %s: %w; name another with %s", role, err, advice.Dir)
	}
	if err := restrict(dir); err != nil {
		return nil, fmt.Errorf("keep other users out of the folder of %s: %w", role, err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the folder of %s: %w", role, err)
	case !locked:
		return nil, advice.Errorf("%s cannot use the folder %s, which is already in use: stop the process that has it, or "+
			"choose another %s", role, dir, advice.Dir)
	}
	return &Home{Dir: dir, lock: lock}, nil
}

// Close unlocks the folder.
func (h *Home) Close() { _ = h.lock.Unlock() } // if this fails, the lock ends with the process

var hostWord = regexp.MustCompile(`[A-Za-z0-9][A-Za-z0-9-]{0,23}`)

// ID returns the folder's identity, which passes name.Check. The first call creates it from the host's name, which
// helps people recognize it, and a random suffix.
func (h *Home) ID() (string, error) {
	path := filepath.Join(h.Dir, "id")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		host, _ := os.Hostname() // the random part is enough
		id := strings.ToLower(strings.TrimPrefix(hostWord.FindString(host)+"-"+rand.Text()[:8], "-"))
		return id, durable.WriteFile(path, []byte(id+"\n"))
	}
	if err != nil {
		return "", err
	}
	id := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err := name.Check("host", id); err != nil {
		return "", fmt.Errorf("%s is damaged (restore it, or remove it to join as a new host): %w", path, err)
	}
	return id, nil
}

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
