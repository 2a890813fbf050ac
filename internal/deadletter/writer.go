package deadletter

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/durable"
)

const rollBytes = 16 << 20 // a Writer starts a new segment at this size

// ErrFull is in the error of an Append to a store that has reached its limit.
var ErrFull = errors.New("the store is full")

// A Writer appends letters to a folder. It is safe for concurrent use.
type Writer struct {
	dir    string
	limit  int64
	marker marker

	mu      sync.Mutex
	segment *liveSegment // nil until an Append needs one
	serial  uint32
	closed  bool
}

// NewWriter returns a Writer for the folder dir. It touches the disk only at the first Append. Append fails once the
// folder's segments take limit bytes or more, so the last Append that succeeds may exceed the limit.
func NewWriter(dir string, limit int64) *Writer {
	w := &Writer{dir: dir, limit: limit}
	_, _ = rand.Read(w.marker[:]) // it never fails
	return w
}

// Append stores letters durably and sets their nonces and any empty IDs. After an error it has stored none of them and
// left them unchanged, and the call can be repeated.
func (w *Writer) Append(letters []Letter) error {
	if len(letters) == 0 {
		return nil
	}
	filled := slices.Clone(letters)
	var records []byte
	for i := range filled {
		l := &filled[i]
		if l.ID == "" {
			l.ID = NewID()
		}
		if l.Time.IsZero() {
			l.Time = time.Now()
		}
		l.Nonce = mathrand.Uint64()
		var err error
		if records, err = appendRecord(records, w.marker, l); err != nil {
			return fmt.Errorf("encode a dead letter of %s: %w", l.Component, err)
		}
	}
	if err := w.write(records, filled[0].Time); err != nil {
		return fmt.Errorf("store dead letters in %s: %w", w.dir, err)
	}
	copy(letters, filled)
	return nil
}

func (w *Writer) write(records []byte, first time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return fs.ErrClosed
	}
	if err := durable.MkdirAll(w.dir); err != nil {
		return err
	}
	return locked(w.dir, func() error { return w.writeLocked(records, first) })
}

func (w *Writer) writeLocked(records []byte, first time.Time) error {
	used, err := Size(w.dir)
	if err != nil {
		return err
	}
	if used >= w.limit {
		return fmt.Errorf("%w: it holds %s, and its limit is %s; the task waits until letters are replayed or purged "+
			"(see `topo dead-letters`)", ErrFull, humanize.IBytes(uint64(used)), humanize.IBytes(uint64(w.limit)))
	}
	if w.segment != nil && (w.segment.size >= rollBytes || !w.segment.inPlace()) {
		if err := w.release(); err != nil {
			return err
		}
	}
	if w.segment == nil {
		w.serial++
		s, err := createSegment(w.dir, segmentName{max(first.UnixNano(), 0), w.marker, w.serial})
		if err != nil {
			return err
		}
		w.segment = s
	}
	if err := w.segment.append(records); err != nil {
		// After a failed fsync the state of the file's pages is unknown, so a retry starts a new segment.
		return errors.Join(err, w.segment.undo(), w.release())
	}
	return nil
}

// Close releases the open segment. Append fails from then on.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.segment == nil {
		return nil
	}
	return w.release()
}

func (w *Writer) release() error {
	s := w.segment
	w.segment = nil
	return s.file.Close()
}

// A liveSegment is the file that a Writer appends to.
type liveSegment struct {
	file *os.File
	size int64 // the bytes that have been synced
}

// createSegment makes an empty segment whose name is durable.
func createSegment(dir string, name segmentName) (*liveSegment, error) {
	file, err := os.OpenFile(name.path(dir), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	s := &liveSegment{file: file}
	if err := durable.SyncDir(dir); err != nil {
		return nil, errors.Join(err, s.undo(), s.file.Close())
	}
	return s, nil
}

func (s *liveSegment) append(records []byte) error {
	if s.size == 0 {
		records = append(header(), records...)
	}
	if _, err := s.file.Write(records); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	s.size += int64(len(records))
	return nil
}

// inPlace reports whether the open file is still the one at its path. Letters appended to a file that has been deleted
// or replaced would be lost. A replacement always holds fewer letters, so comparing sizes is enough.
func (s *liveSegment) inPlace() bool {
	info, err := os.Stat(s.file.Name())
	return err == nil && info.Size() == s.size
}

// undo removes what a failed append left behind.
func (s *liveSegment) undo() error {
	if s.size == 0 {
		return os.Remove(s.file.Name())
	}
	return s.file.Truncate(s.size)
}
