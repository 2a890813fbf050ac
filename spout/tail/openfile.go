package tail

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// An inode names a file on this host, until the file is deleted.
type inode struct{ device, number uint64 }

func inodeOf(info fs.FileInfo) inode {
	stat := info.Sys().(*syscall.Stat_t)
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on some systems
}

func isDeleted(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

// An openFile is an open file. Its info comes from the descriptor, since the path may name another file by now. Reading
// an archive returns its uncompressed bytes.
type openFile struct {
	io.ReaderAt
	file    *os.File
	info    fs.FileInfo
	archive *unpacker // nil for a plain file
}

// errMoved says that a path no longer leads to the file that was found there.
var errMoved = errors.New("the file has moved")

// open opens the regular file with that inode number, if it is still at path.
func open(path string, number uint64) (*openFile, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe in its place must not block
	if isAbsent(err) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	o := &openFile{ReaderAt: file, file: file}
	if o.info, err = file.Stat(); err == nil && (inodeOf(o.info).number != number || !o.info.Mode().IsRegular()) {
		err = errMoved
	}
	if err != nil {
		o.close()
		return nil, err
	}
	if o.archive = newUnpacker(file); o.archive != nil {
		o.ReaderAt = o.archive
	}
	return o, nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (o *openFile) close() {
	o.idle()
	_ = o.file.Close() // it was only read
}

// idle frees the memory that unpacking takes.
func (o *openFile) idle() {
	if o.archive != nil {
		o.archive.rewind()
	}
}

// head returns the file's first bytes.
func (o *openFile) head() ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(o, 0, headBytes))
}

// packedSize returns the size on disk of an archive, and 0 for a plain file.
func (o *openFile) packedSize(info fs.FileInfo) int64 {
	if o.archive == nil {
		return 0
	}
	return info.Size()
}

// contentSize returns how many bytes have been written to the file. The first known bytes are not examined again. The
// NULs at the end of a preallocated file do not count, since lines will replace them.
func (o *openFile) contentSize(info fs.FileInfo, known int64, d dialect) (int64, error) {
	if o.archive != nil {
		return o.archive.size()
	}
	size, err := o.withoutPadding(min(known, info.Size()), info.Size())
	if err != nil || size == info.Size() || size%2 == 0 {
		return size, err
	}
	head, err := o.head()
	if len(d.of(head).lf) > 1 { // in UTF-16, that NUL is half of a character
		size++
	}
	return size, err
}

// withoutPadding returns the offset after the last byte between from and to that is not NUL, or else from. Padding can
// be gigabytes long and is measured at each poll, so it is probed at intervals before it is read.
func (o *openFile) withoutPadding(from, to int64) (int64, error) {
	var probe [512]byte
	step := max(chunkBytes, (to-from)/256)
	for end := to; end > from; end -= step {
		last, err := o.lastNonNUL(max(from, end-int64(len(probe))), end, probe[:])
		if err != nil || last == to {
			return to, err
		}
		if last > 0 {
			break
		}
		to = end
	}
	last, err := o.lastNonNUL(from, to, make([]byte, min(chunkBytes, to-from)))
	return max(from, last), err
}

// lastNonNUL reads backwards, and returns the offset after the last byte of the range that is not NUL, or else 0.
func (o *openFile) lastNonNUL(from, to int64, buffer []byte) (int64, error) {
	for to > from {
		data := buffer[:min(int64(len(buffer)), to-from)]
		to -= int64(len(data))
		if _, err := o.ReadAt(data, to); err != nil {
			return 0, err
		}
		if bytes.Count(data, []byte{0}) < len(data) {
			return to + int64(len(bytes.TrimRight(data, "\x00"))), nil
		}
	}
	return 0, nil
}
