package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/topo/topo/internal/base/durable"
)

// folder is a Store in a directory, which is created at the first write. The file system must support hard links, as
// NFS does.
type folder string

// Unfinished is the suffix of the temporary file of a Create, which a crash can leave behind.
const Unfinished = ".tmp"

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) String() string { return string(f) }

func (f folder) Below(folders ...string) Store { return folder(f.path(filepath.Join(folders...))) }

func (f folder) Put(_ context.Context, name string, data []byte) error {
	if err := f.write(name, data); err != nil {
		return err
	}
	return durable.SyncDir(string(f))
}

func (f folder) Create(_ context.Context, name string, data []byte) error {
	temp := name + "." + rand.Text() + Unfinished
	defer os.Remove(f.path(temp))
	if err := f.write(temp, data); err != nil {
		if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Path == f.path(temp) {
			failed.Path = f.path(name) // callers recognize a repeated error by its text, which a random name would change
		}
		return err
	}
	// Unlike a rename, a link fails if the name is taken. The folder is synced even then, since an earlier call may
	// have taken the name and failed to sync.
	return errors.Join(os.Link(f.path(temp), f.path(name)), durable.SyncDir(string(f)))
}

func (f folder) write(name string, data []byte) error {
	if err := durable.MkdirAll(string(f)); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func (f folder) Get(_ context.Context, name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

func (f folder) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, e := range entries {
		if !e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (f folder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
