package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
)

// QueueDir returns the folder in which the letters of the store in dir wait for a worker to replay them.
func QueueDir(dir string) string { return filepath.Join(dir, "replay") }

// ReplayedDir returns the folder in which the store in dir keeps replayed letters, for as long as a restore could undo
// their effect.
func ReplayedDir(dir string) string { return filepath.Join(dir, "replayed") }

// locked calls f while it holds a folder's lock. Appending to, replacing or adding to a folder's segments needs that
// lock.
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

// eachSegment calls f for each segment of a folder, until f fails or ctx ends, and returns the sum of f's results. It
// holds the folder's lock during each call, and lets writers in between the calls.
func eachSegment(ctx context.Context, dir string, f func(segmentName) (int, error)) (total int, _ error) {
	names, err := segments(dir)
	for _, name := range names {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		err = locked(dir, func() error {
			n, err := f(name)
			total += n
			return err
		})
	}
	return total, err
}

// unlessGone returns err, or nil if err only says that a file or an object does not exist.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// segmentSizes returns the size of each segment in a folder.
func segmentSizes(dir string) (map[segmentName]int64, error) {
	names, err := segments(dir)
	sizes := map[segmentName]int64{}
	for _, name := range names {
		info, statErr := os.Stat(name.path(dir))
		if statErr == nil {
			sizes[name] = info.Size()
		}
		err = errors.Join(err, unlessGone(statErr))
	}
	return sizes, err
}

// Size returns the bytes in a folder's segments. A store's size does not include its queue, so a replayed letter that
// fails again always finds room.
func Size(dir string) (total int64, _ error) {
	sizes, err := segmentSizes(dir)
	for _, size := range sizes {
		total += size
	}
	return total, err
}

// readJSON decodes a small file into value. If the file is missing, value stays unchanged.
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
