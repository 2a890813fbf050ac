package deadletter

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// QueueDir is where the letters of the store in dir wait for a worker to replay them. Read reads it too.
func QueueDir(dir string) string { return filepath.Join(dir, "replay") }

// Purge deletes the letters in dir that match, and returns how many. It is safe beside writers.
func Purge(ctx context.Context, dir string, match func(Letter) bool) (int, error) {
	return remove(ctx, dir, match, "")
}

// Enqueue moves the letters in dir that match to its queue, and returns how many. A crash may leave some in both.
// Letters that are stored after it has begun, such as those that fail again, stay.
func Enqueue(ctx context.Context, dir string, match func(Letter) bool) (int, error) {
	return remove(ctx, dir, match, QueueDir(dir))
}

func remove(ctx context.Context, dir string, match func(Letter) bool, moveTo string) (total int, err error) {
	names, err := segments(dir)
	// A letter that fails again may be appended to a segment whose turn has yet to come.
	sizes := make([]int64, len(names))
	for i, name := range names {
		if info, statErr := os.Stat(filepath.Join(dir, name.String())); statErr == nil {
			sizes[i] = info.Size()
		}
	}
	for i := 0; i < len(names) && err == nil; i++ {
		if err = ctx.Err(); err == nil {
			err = locked(dir, func() error {
				n, err := sift(dir, names[i], sizes[i], match, moveTo)
				total += n
				return err
			})
		}
	}
	if err != nil {
		return total, fmt.Errorf("removing dead letters from %s: %w", dir, err)
	}
	return total, nil
}

// sift takes the letters that match, and end within the first `within` bytes, out of one segment. If moveTo is set,
// they are first made durable in a new segment there.
func sift(dir string, name segmentName, within int64, match func(Letter) bool, moveTo string) (int, error) {
	path := filepath.Join(dir, name.String())
	scanner, err := openScanner(path, name.marker)
	if err != nil {
		return 0, unlessGone(err)
	}
	defer scanner.close()

	kept, moved := draft{dir: dir, name: name}, draft{dir: moveTo, name: name}
	_, _ = rand.Read(moved.name.marker[:]) // it never fails
	defer kept.discard()
	defer moved.discard()
	taken, damaged := 0, false
	for l, err := scanner.next(); !errors.Is(err, errEnd); l, err = scanner.next() {
		switch {
		case err != nil:
			damaged, err = true, nil
		case scanner.offset > within || !match(l):
			err = kept.add(&l)
		case moveTo != "":
			taken, err = taken+1, moved.add(&l)
		default:
			taken++
		}
		if err != nil {
			return 0, err
		}
	}
	if taken == 0 {
		return 0, nil
	}
	if damaged { // what could not be read may yet be recovered by hand
		if err := os.Link(path, path+"."+NewID()+".damaged"); err != nil {
			return 0, err
		}
	}
	if moved.file != nil {
		if err := moved.commit(); err != nil {
			return 0, err
		}
	}
	if kept.file != nil {
		return taken, kept.commit()
	}
	return taken, errors.Join(os.Remove(path), syncDir(dir))
}

// A draft is a segment that appears whole, or not at all.
type draft struct {
	dir    string
	name   segmentName
	file   *renameio.PendingFile // nil until it has a letter
	out    *bufio.Writer
	record []byte
}

func (d *draft) add(l *Letter) (err error) {
	d.record = d.record[:0]
	if d.file == nil {
		if err := makeDir(d.dir); err != nil {
			return err
		}
		path := filepath.Join(d.dir, d.name.String())
		if d.file, err = renameio.NewPendingFile(path, renameio.WithTempDir(d.dir)); err != nil {
			return err
		}
		d.out, d.record = bufio.NewWriter(d.file), header()
	}
	if d.record, err = appendRecord(d.record, d.name.marker, l); err == nil {
		_, err = d.out.Write(d.record)
	}
	return err
}

func (d *draft) commit() error {
	if err := d.out.Flush(); err != nil {
		return err
	}
	return errors.Join(d.file.CloseAtomicallyReplace(), syncDir(d.dir))
}

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Cleanup() // at worst a hidden temporary file stays
	}
}
