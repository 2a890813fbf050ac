package workerlog

// A worker that an earlier release started writes directly to its log file, and no other process can take the open file
// from it. So the file becomes a hidden spool, and the supervisor moves lines from the spool to the log. It punches a
// hole over the bytes that it has moved. That frees the disk space without the writer's help, and shows the next
// supervisor where to continue.

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/topo/topo/internal/storage/disk"
)

// keptLogs is a number of full logs after which rotation has discarded all earlier output.
const keptLogs = 3

// SpoolOf returns the path of a log's spool.
func SpoolOf(log string) string {
	return filepath.Join(filepath.Dir(log), "."+filepath.Base(log)+".spool")
}

// MoveSpooled moves new output into the log of a worker that was started with the log file itself as its output.
func MoveSpooled(log string) error { return moveSpooled(log, MaxBytes) }

func moveSpooled(log string, limit int64) error {
	dir, err := os.Open(filepath.Dir(log))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil { // two workers may share the log
		return err
	}
	spool, err := openSpool(log, limit)
	if err != nil {
		return err
	}
	defer spool.Close()
	size, err := spool.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	from := firstByte(spool, size)
	if from == size {
		return nil
	}
	if size-from > keptLogs*limit { // rotation would drop the rest anyway, and the disk may be full of it
		from = size - keptLogs*limit
		_ = punch(spool, from) // if this fails, discard frees these bytes later
	}
	w := writer{path: log, limit: limit}
	defer w.close()
	moved, err := w.copyFrom(spool, from, size)
	if moved == from {
		return err
	}
	return errors.Join(err, discard(spool, moved))
}

// copyFrom appends the whole lines of f between two offsets to the log, and returns the offset that it reached.
func (w *writer) copyFrom(f *os.File, from, to int64) (int64, error) {
	for buf := make([]byte, min(bufferBytes, to-from)); from < to; {
		n, err := f.ReadAt(buf, from)
		if whole := bytes.LastIndexByte(buf[:n], '\n') + 1; whole > 0 || n < bufferBytes {
			n = whole
		}
		if n == 0 && errors.Is(err, io.EOF) {
			return from, nil
		}
		if n == 0 {
			return from, err
		}
		n, err = w.append(buf[:n])
		from += int64(n)
		if err != nil {
			return from, err
		}
	}
	return from, nil
}

// openSpool returns the log's spool. If there is none yet, the log file becomes the spool, and a copy atomically
// replaces it under the log's name, so that readers of the log notice nothing.
func openSpool(log string, limit int64) (*os.File, error) {
	spooled, absent := os.Stat(SpoolOf(log))
	if current, err := os.Stat(log); absent == nil && (err != nil || !os.SameFile(spooled, current)) {
		return os.OpenFile(SpoolOf(log), os.O_RDWR, 0)
	}
	spool, err := os.OpenFile(log, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := replaceByCopy(spool, limit); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}

func replaceByCopy(log *os.File, limit int64) error {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size > keptLogs*limit {
		size = 0
	}
	size = min(size, limit) // the rest is moved like any later output
	dir := filepath.Dir(log.Name())
	if err := disk.CheckRoom(dir, size); err != nil {
		return err
	}
	text := make([]byte, size)
	if _, err := log.ReadAt(text, 0); err != nil {
		return err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	if err := os.Link(log.Name(), SpoolOf(log.Name())); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := renameio.WriteFile(log.Name(), text, 0o640, renameio.WithTempDir(dir)); err != nil || len(text) == 0 {
		return err
	}
	return discard(log, int64(len(text)))
}

// discard frees the first size bytes of a spool. On a file system without holes it can only empty the spool, which
// loses any output written since those bytes were read.
func discard(spool *os.File, size int64) error {
	if punch(spool, size) != nil {
		return spool.Truncate(0)
	}
	return nil
}

// firstByte returns the offset of the first byte after the hole at the start of a file.
func firstByte(f *os.File, size int64) int64 {
	from, err := f.Seek(0, unix.SEEK_DATA)
	if errors.Is(err, syscall.ENXIO) { // it is all one hole
		return size
	}
	for in := bufio.NewReader(io.NewSectionReader(f, from, size-from)); from < size; from++ {
		if b, err := in.ReadByte(); err != nil || b != 0 {
			break
		}
	}
	return min(from, size)
}
