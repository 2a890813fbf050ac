// Package workerlog writes a worker's output to its log, and rotates the log between lines.
//
// A file cannot be rotated without loss while a process writes to it, and a worker has many writers: its own code, the
// Go runtime, C libraries and child processes. So they all print to one pipe, and a separate logger process (logger.go)
// is the only one that has the file open. Like the worker, the logger outlives the supervisor.
package workerlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// MaxBytes is the size at which a log is renamed with the suffix ".1", replacing the previous file of that name.
	MaxBytes = 32 << 20
	// bufferBytes is the longest line that is written in one piece.
	bufferBytes = 1 << 20
)

// writer appends to a log. Several writers may share a log, as the workers of a present and a staged epoch do. Each
// holds the file's lock while it writes or rotates.
type writer struct {
	path  string
	limit int64

	file    *os.File // nil until it is needed
	midLine bool     // the last write did not end its line
	lost    int64    // bytes that were dropped and are not yet noted in the log
	cause   error    // why they were dropped
}

// copyLines copies r to the log in whole lines, until r ends.
func (w *writer) copyLines(r io.Reader) error {
	buf, held := make([]byte, bufferBytes), 0
	for {
		n, err := r.Read(buf[held:])
		held += n
		whole := bytes.LastIndexByte(buf[held-n:held], '\n') + 1
		if whole > 0 {
			whole += held - n
		} else if held == len(buf) {
			whole = held
		}
		if whole > 0 {
			w.write(buf[:whole])
			held = copy(buf, buf[whole:held])
		}
		if err == nil {
			continue
		}
		if held > 0 || w.midLine {
			w.write(append(buf[:held], '\n'))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

// write appends text, and drops it if the disk refuses it, because the worker would otherwise block at its next line.
// Once the log can be written again, write adds a note about the loss.
func (w *writer) write(text []byte) {
	if w.lost > 0 {
		note := fmt.Appendf(nil, "\ntopo: %d bytes of output were lost here: %v\n", w.lost, w.cause)
		if _, err := w.append(note); err != nil {
			w.lost += int64(len(text))
			return
		}
		w.lost = 0
	}
	if n, err := w.append(text); err != nil {
		w.lost, w.cause = int64(len(text)-n), err
	}
}

// append writes text, which must not be empty. It first rotates the log if text would not fit.
func (w *writer) append(text []byte) (int, error) {
	for {
		size, err := w.lock()
		if err != nil {
			return 0, err
		}
		limit := w.limit
		if w.midLine { // only a line that is longer than a whole log is split
			limit *= 2
		}
		if size == 0 || size+int64(len(text)) <= limit {
			break
		}
		err = os.Rename(w.path, w.path+".1")
		w.close()
		if err != nil {
			return 0, err
		}
	}
	n, err := w.file.Write(text)
	w.midLine = text[len(text)-1] != '\n'
	return n, errors.Join(err, syscall.Flock(int(w.file.Fd()), syscall.LOCK_UN))
}

// lock locks the file that is currently at the log's path, and returns its size. The file that w had open may have been
// rotated by another writer, or deleted.
func (w *writer) lock() (size int64, err error) {
	for {
		if w.file == nil {
			if err := os.MkdirAll(filepath.Dir(w.path), 0o750); err != nil {
				return 0, err
			}
			if w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640); err != nil {
				return 0, err
			}
		}
		err := syscall.Flock(int(w.file.Fd()), syscall.LOCK_EX)
		open, unknown := w.file.Stat()
		if err := errors.Join(err, unknown); err != nil {
			w.close()
			return 0, err
		}
		if there, err := os.Stat(w.path); err == nil && os.SameFile(open, there) {
			return open.Size(), nil
		}
		w.close()
	}
}

func (w *writer) close() {
	if w.file != nil {
		_ = w.file.Close() // each write has reported its own error
		w.file = nil
	}
}
