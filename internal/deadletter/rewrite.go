package deadletter

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/encoding/stored"
)

// movedBytes is the size at which a segment of moved letters takes no more. A worker rewrites the one that it is
// replaying at each barrier, and a purge cannot touch it meanwhile.
const movedBytes = 1 << 20

// A fate is what becomes of a letter when its segment is sifted.
type fate uint8

const (
	keep fate = iota
	drop
	move
)

// dropping returns the judge that drops the letters that match.
func dropping(match func(Letter) bool) func(*Letter) fate {
	return func(l *Letter) fate {
		if match(*l) {
			return drop
		}
		return keep
	}
}

// A sieve rewrites the segments of one folder.
type sieve struct {
	dir string
	// judge is called with each readable letter of a segment, in order. It may change Replayed, and nothing else.
	judge func(*Letter) fate
	// moveTo is the folder in which moved letters get new segments, which are durable before the old one changes.
	moveTo string
	// purges says that judge only keeps and drops, and that on a full disk the segment may be renamed to do so.
	purges bool
}

// siftAll sifts every segment, and returns how many letters did not stay as they were. It keeps those that are
// appended meanwhile.
func (s sieve) siftAll(ctx context.Context) (int, error) {
	// A replayed letter that fails again may be appended to a segment that has not been rewritten yet. It must stay.
	sizes, _ := segmentSizes(s.dir) // eachSegment reports an unreadable folder
	return eachSegment(ctx, s.dir, func(name segmentName) (int, error) { return s.rewrite(name, sizes[name]) })
}

// sift sifts one segment, and returns how many letters did not stay as they were.
func (s sieve) sift(name segmentName) (n int, err error) {
	err = locked(s.dir, func() (err error) {
		n, err = s.rewrite(name, wholeSegment)
		return err
	})
	return n, err
}

const wholeSegment = 1<<63 - 1

// rewrite judges the letters that end within the first `within` bytes of a segment. The caller holds the folder's lock.
func (s sieve) rewrite(name segmentName, within int64) (int, error) {
	scanner, err := openScanner(s.dir, name)
	if err != nil {
		return 0, unlessGone(err)
	}
	defer scanner.close()

	kept, moved := draft{dir: s.dir, name: name}, draft{dir: s.moveTo, name: name}
	binary.BigEndian.PutUint64(moved.name.marker[:], rand.Uint64()>>1)
	defer kept.discard()
	defer moved.discard()
	affected, damaged := 0, false
	var dropped []span
	var full error // why the kept letters cannot be written, in a purge
	for l, err := range scanner.all {
		if err != nil {
			damaged = true
			continue
		}
		outcome, stamp, payload := keep, l.Replayed, scanner.payload
		if scanner.offset <= within {
			outcome = s.judge(&l)
		}
		if outcome != keep || l.Replayed != stamp {
			affected++
		}
		if l.Replayed != stamp {
			if payload, err = stored.Marshal(&l); err != nil {
				return 0, err
			}
		}
		switch outcome {
		case keep:
			if full == nil {
				err = kept.add(payload)
			}
		case drop:
			dropped = append(dropped, span{scanner.offset - int64(frameBytes+len(scanner.payload)), scanner.offset})
		case move:
			err = errors.Join(moved.rollAt(movedBytes), moved.add(payload))
		}
		if s.purges && noRoom(err) {
			full = err
		} else if err != nil {
			return 0, err
		}
	}
	if affected == 0 {
		return 0, nil
	}
	if damaged { // what could not be read may yet be recovered by hand
		if err := os.Link(scanner.path, scanner.path+"."+NewID()+".damaged"); err != nil {
			return 0, err
		}
	}
	if moved.file != nil {
		if err := moved.commit(); err != nil {
			return 0, err
		}
	}
	if kept.file == nil && full == nil {
		return affected, durable.Remove(scanner.path)
	}
	if full == nil && s.purges {
		full = kept.sync()
	}
	switch {
	case noRoom(full):
		return affected, blank(s.dir, name, dropped)
	case full != nil:
		return 0, full
	}
	return affected, kept.commit()
}

// A draft is a segment that appears whole, or not at all.
type draft struct {
	dir    string
	name   segmentName
	file   *renameio.PendingFile // nil until it has a letter
	out    *bufio.Writer
	record []byte
	size   int
}

func (d *draft) open() (err error) {
	if err := durable.MkdirAll(d.dir); err != nil {
		return err
	}
	if d.file, err = renameio.NewPendingFile(d.name.path(d.dir), renameio.WithTempDir(d.dir)); err != nil {
		return err
	}
	d.out = bufio.NewWriterSize(d.file, 64<<10)
	return nil
}

// add appends the record of a letter in its stored form.
func (d *draft) add(payload []byte) error {
	d.record = d.record[:0]
	if d.file == nil {
		if err := d.open(); err != nil {
			return err
		}
		d.record = header()
	}
	d.record = appendPayload(d.record, d.name.marker, payload)
	d.size += len(d.record)
	_, err := d.out.Write(d.record)
	return err
}

// rollAt commits the draft if it has reached a size, and starts that of a segment which sorts right after it.
func (d *draft) rollAt(size int) error {
	if d.size < size {
		return nil
	}
	if err := d.commit(); err != nil {
		return err
	}
	binary.BigEndian.PutUint64(d.name.marker[:], binary.BigEndian.Uint64(d.name.marker[:])+1)
	d.file, d.size = nil, 0
	return nil
}

// sync finds out whether the disk has room for the draft, before it takes another file's place.
func (d *draft) sync() error {
	if err := d.out.Flush(); err != nil {
		return err
	}
	return d.file.Sync()
}

func (d *draft) commit() error {
	if err := d.out.Flush(); err != nil {
		return err
	}
	return errors.Join(d.file.CloseAtomicallyReplace(), durable.SyncDir(d.dir))
}

// commitNew is commit for a segment that an earlier try may have left. That one stays, since a worker may have begun on it.
func (d *draft) commitNew() error {
	return locked(d.dir, func() error {
		_, err := os.Stat(d.name.path(d.dir))
		if errors.Is(err, fs.ErrNotExist) {
			return d.commit()
		}
		return errors.Join(err, durable.SyncDir(d.dir))
	})
}

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Cleanup() // at worst a hidden temporary file stays
	}
}
