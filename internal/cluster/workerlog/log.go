// Package workerlog writes a worker's output to its log, and rotates that between two lines.
//
// A file cannot be rotated under its writer without loss, and a worker has many writers: its own code, the Go runtime, C
// libraries and child processes. So they all print down one pipe, to a logger process that alone has the file open
// (logger.go). Like the worker, the logger outlives the supervisor.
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
	// MaxBytes is the size at which a log is renamed to have the suffix ".1", in place of the older one.
	MaxBytes = 32 << 20
	// bufferBytes is the longest line that is written in one piece.
	bufferBytes = 1 << 20
)

// writer appends to a log. Several may share one, as the workers of a present and a staged epoch do: each holds the
// file's lock while it writes or rotates.
type writer struct {
	path  string
	limit int64

	file    *os.File // nil until it is needed
	midLine bool     // the last write did not end its line
	lost    int64    // bytes that could not be written, and that the log does not yet tell of
	cause   error    // of that
}

// copyLines writes all that r gives, in whole lines.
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

// write drops what the disk does not take, since the worker would otherwise stop at its next line. The log says so once
// it can be written again.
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

// append writes text, which is not empty, and first rotates the log if it has no room for it.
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

// lock locks the file that is at the path now, and returns its size. Another writer may have rotated the one that was
// open, or someone may have deleted it.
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
