package topology

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
)

// folder is the durable folder of a standalone topology. It is created and locked only when a task first asks for it,
// so a topology that stores nothing leaves nothing behind.
type folder struct {
	dir  string
	lock *flock.Flock

	mu sync.Mutex
	id string // set once the folder is locked
}

func newFolder(dir string) *folder {
	return &folder{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
}

// claim locks the folder, and returns its id. A failure is not cached, because a full disk may have room later.
func (f *folder) claim() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.id != "" {
		return f.id, nil
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return "", err
	}
	if locked, err := f.lock.TryLock(); !locked {
		return "", cmp.Or(err, fmt.Errorf("another run is using %s: stop it, or give this one a data folder of its own", f.dir))
	}
	path := filepath.Join(f.dir, "id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(id) == 0 {
		id = []byte(rand.Text())
		err = durable.WriteFile(path, id)
	}
	if err == nil {
		f.id = string(id)
	}
	return f.id, err
}
