package deadletter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
)

// QueueDir is where the letters of the store in dir wait for a worker to replay them.
func QueueDir(dir string) string { return filepath.Join(dir, "replay") }

// ReplayedDir is where the store in dir keeps replayed letters for as long as a restore may undo their effect.
func ReplayedDir(dir string) string { return filepath.Join(dir, "replayed") }

// locked calls f while it holds the lock of a folder, which every change to its segments needs.
func locked(dir string, f func() error) error {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(f(), lock.Unlock())
}

// segments returns the names of a folder's segments, oldest first. A missing folder has none.
func segments(dir string) ([]segmentName, error) {
	entries, err := os.ReadDir(dir)
	var names []segmentName
	for _, e := range entries {
		if name, ok := parseName(e.Name()); ok {
			names = append(names, name)
		}
	}
	return names, unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Size returns the bytes in a folder's segments. Those of its queue are apart, so that a replay can always fail again.
func Size(dir string) (total int64, err error) {
	names, err := segments(dir)
	for _, name := range names {
		info, statErr := os.Stat(filepath.Join(dir, name.String()))
		if statErr == nil {
			total += info.Size()
		}
		err = errors.Join(err, unlessGone(statErr))
	}
	return total, err
}

// readJSON fills in value from a small file. A missing file leaves it as it is.
func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return unlessGone(err)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged; delete it: %w", path, err)
	}
	return nil
}

// writeJSON replaces a small file, durably.
func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}
