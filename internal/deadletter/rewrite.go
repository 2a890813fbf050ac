package deadletter

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"syscall"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/disk"
)

// movedBytes is the size at which moved letters start a new segment. It is small because a worker rewrites its claimed
// segment at each barrier, and a purge cannot touch that segment meanwhile.
const movedBytes = 1 << 20

// An action says what a rewrite does with one letter.
type action uint8

const (
	keep action = iota
	drop
	move
)

// dropping returns a decide function that drops the letters that match, and keeps the rest.
func dropping(match func(Letter) bool) func(*Letter) action {
	return func(l *Letter) action {
		if match(*l) {
			return drop
		}
		return keep
	}
}

// A rewriter replaces the segments of one folder with filtered copies.
type rewriter struct {
	dir string
	// decide is called with each readable letter of a segment, in order. It may change the letter's Replayed, and no
	// other field.
	decide func(*Letter) action
	// moveTo is the folder for moved letters. Their new segments are durable before the old segment changes.
	moveTo string
	// mayErase allows dropped letters to be erased in place if the disk has no room for a copy. It requires that
	// decide only keeps and drops.
	mayErase bool
}

// rewriteAll rewrites every segment, and returns how many letters were dropped, moved or changed. It keeps all letters
// that are appended meanwhile.
func (r rewriter) rewriteAll(ctx context.Context) (int, error) {
	// A replayed letter that fails again may be appended to a segment that has not been rewritten yet. It must stay.
	sizes, _ := segmentSizes(r.dir) // eachSegment reports an unreadable folder
	return eachSegment(ctx, r.dir, func(name segmentName) (int, error) { return r.rewriteLocked(name, sizes[name]) })
}

// rewrite rewrites one segment, and returns how many letters were dropped, moved or changed.
func (r rewriter) rewrite(name segmentName) (n int, err error) {
	err = locked(r.dir, func() (err error) {
		n, err = r.rewriteLocked(name, wholeSegment)
		return err
	})
	return n, err
}

const wholeSegment = math.MaxInt64

// rewriteLocked is rewrite for a caller that holds the folder's lock. Letters that end beyond the offset within are
// always kept.
func (r rewriter) rewriteLocked(name segmentName, within int64) (int, error) {
	scanner, err := openScanner(r.dir, name)
	if err != nil {
		return 0, unlessGone(err)
	}
	defer scanner.close()

	kept, moved := pendingSegment{dir: r.dir, name: name}, pendingSegment{dir: r.moveTo, name: name}
	binary.BigEndian.PutUint64(moved.name.marker[:], rand.Uint64()>>1)
	defer kept.discard()
	defer moved.discard()
	affected, damaged := 0, false
	var dropped []span
	var full error // set if the copy did not fit on the disk, and erasing is allowed
	for l, err := range scanner.all {
		if err != nil {
			damaged = true
			continue
		}
		outcome, stamp, payload := keep, l.Replayed, scanner.payload
		if scanner.offset <= within {
			outcome = r.decide(&l)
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
		if r.mayErase && noRoom(err) {
			full = err
		} else if err != nil {
			return 0, err
		}
	}
	if affected == 0 {
		return 0, nil
	}
	if damaged { // keep the original, from which an operator may recover the unreadable part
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
	if full == nil && r.mayErase {
		full = kept.sync()
	}
	switch {
	case noRoom(full):
		return affected, eraseInPlace(r.dir, name, dropped)
	case full != nil:
		return 0, full
	}
	return affected, kept.commit()
}

// A purge normally writes a new segment, for which a full disk has no room. In that case it overwrites the letters in
// place, with records of zeros that readers skip. Their space is freed when the segment is next rewritten.

// A span is the place of a record in its segment.
type span struct{ from, to int64 }

func noRoom(err error) bool { return disk.IsFull(err) || errors.Is(err, syscall.EFBIG) }

func isErased(payload []byte) bool { return len(bytes.TrimLeft(payload, "\x00")) == 0 }

// eraseInPlace overwrites records of a segment. The caller holds the folder's lock. A crash can damage only the
// records that are being erased.
func eraseInPlace(dir string, name segmentName, records []span) error {
	// The backup assumes that a file with the same name and size is unchanged, so the segment needs a new name.
	old := name.path(dir)
	name.start = max(name.start-1, 0)
	path := name.path(dir)
	if err := os.Rename(old, path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, r := range records {
		zeros := make([]byte, r.to-r.from-int64(frameBytes))
		if _, err = file.WriteAt(appendPayload(nil, name.marker, zeros), r.from); err != nil {
			break
		}
	}
	return errors.Join(err, file.Sync(), file.Close(), durable.SyncDir(dir))
}
