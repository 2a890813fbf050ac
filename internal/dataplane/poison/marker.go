package poison

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// marker is the file whose presence at the start reveals a death. A live process keeps its marker locked, so the marker
// of another live run is not mistaken for a death. The file holds the history, as JSON.
type marker struct {
	file *os.File
}

// openMarker creates or takes over the marker. It returns the history in it, and whether a dead process had left it.
func openMarker(path string) (m marker, h history, left bool, err error) {
	made := missingFolders(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return m, h, false, err
	}
	if m.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return m, h, false, err
	}
	info, err := m.lock()
	if err != nil {
		return m, h, false, errors.Join(err, m.file.Close())
	}
	if json.NewDecoder(m.file).Decode(&h) != nil || !h.plausible() { // it is new, or the host has lost power
		h = history{}
	}
	h.Made = max(h.Made, made)
	return m, h, info.Size() > 0, nil
}

func (h *history) plausible() bool {
	return h.Missed >= 0 && !slices.Contains(slices.Collect(maps.Values(h.Suspects)), nil)
}

func missingFolders(path string) (n int) {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		n++
	}
	return n
}

func (m marker) lock() (fs.FileInfo, error) {
	if err := syscall.Flock(int(m.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another run may be using %s: %w", m.file.Name(), err)
	}
	locked, err := m.file.Stat()
	if err != nil {
		return nil, err
	}
	if named, err := os.Stat(m.file.Name()); err != nil || !os.SameFile(locked, named) {
		return nil, fmt.Errorf("another run has just removed %s", m.file.Name())
	}
	return locked, nil
}

// save overwrites the history in place, which keeps the lock. A reader stops at the end of the first JSON value, so a
// death before the truncation does no harm.
func (m marker) save(h *history) error {
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if _, err := m.file.WriteAt(data, 0); err != nil {
		return err
	}
	return m.file.Truncate(int64(len(data)))
}

// remove removes the marker, and then up to made parent folders, as long as they are empty.
func (m marker) remove(made int) {
	path := m.file.Name()
	for range 1 + made {
		if os.Remove(path) != nil {
			return
		}
		path = filepath.Dir(path)
	}
}
