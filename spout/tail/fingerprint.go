package tail

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"slices"
	"syscall"
)

const (
	headBytes = 4096 // how much of a file's start goes into its fingerprint
	tailBytes = 256  // and how much of its end
)

// A fingerprint tells a file's first Size bytes from others, without holding any of them. It grows with the file.
// This is a stored format.
//
// An inode is not enough, because it outlasts a truncation and is used again after a deletion. Nor is a hash of the
// head, because files can start alike: with a banner, or with the NULs that follow a truncation.
type fingerprint struct {
	Size int64 `json:"size"`
	// Head holds the CRC-32 of the first 1, 2, 4 and so on bytes, up to headBytes or else Size. The shorter ones serve
	// to recognise a copy that was made when the file was shorter.
	Head []uint32 `json:"head"`
	// First is that of the head's first line, which tells short files apart where they share half their bytes.
	First uint32 `json:"first"`
	// Tail is the CRC-32 of the last tailBytes.
	Tail uint32 `json:"tail"`
}

// takeFingerprint returns that of r's first size bytes, or io.EOF if it has fewer.
func takeFingerprint(r io.ReaderAt, size int64) (fingerprint, error) {
	var buffer [headBytes]byte
	head := buffer[:min(size, headBytes)]
	if _, err := r.ReadAt(head, 0); err != nil {
		return fingerprint{}, err
	}
	p := fingerprint{Size: size, Head: make([]uint32, rungs(size))}
	first, _, _ := bytes.Cut(head, []byte("\n"))
	p.First = crc32.ChecksumIEEE(first)
	var sum uint32
	for i := range p.Head {
		sum = crc32.Update(sum, crc32.IEEETable, head[1<<i/2:min(1<<i, len(head))])
		p.Head[i] = sum
	}
	tail := buffer[:min(size, tailBytes)]
	_, err := r.ReadAt(tail, size-int64(len(tail)))
	p.Tail = crc32.ChecksumIEEE(tail)
	return p, err
}

// rungs returns the length of Head for a size above zero.
func rungs(size int64) int { return bits.Len64(uint64(min(size, headBytes)-1)) + 1 }

func (p fingerprint) valid() bool { return p.Size > 0 && len(p.Head) == rungs(p.Size) }

// starts reports whether r has the bytes that p was taken of, and perhaps more.
func (p fingerprint) starts(r io.ReaderAt) (bool, error) {
	q, err := takeFingerprint(r, p.Size)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && q.Tail == p.Tail && slices.Equal(q.Head, p.Head), err
}

// grewFrom reports whether the shorter q agrees with p as far as the two can be compared, which is over the whole head,
// or else over the first line and more than half of q.
func (p fingerprint) grewFrom(q fingerprint) bool {
	shared := bits.Len64(uint64(min(q.Size, headBytes)))
	return q.Size < p.Size && p.First == q.First && p.Head[shared-1] == q.Head[shared-1]
}

// An inode names a file on this host, until the file is deleted.
type inode struct{ device, number uint64 }

func inodeOf(info fs.FileInfo) inode {
	stat := info.Sys().(*syscall.Stat_t)
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on some systems
}

func isDeleted(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

// An opened is an open file. Its facts come from the descriptor, since the path may name another file by now.
type opened struct {
	*os.File
	info fs.FileInfo
}

// errMoved says that a path no longer leads to the file that was found there.
var errMoved = errors.New("the file has moved")

// open opens the regular file with that inode number, if it is still at path.
func open(path string, number uint64) (*opened, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe in its place must not block
	if isAbsent(err) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	o := &opened{File: file}
	if o.info, err = file.Stat(); err == nil && (inodeOf(o.info).number != number || !o.info.Mode().IsRegular()) {
		err = errMoved
	}
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (o *opened) close() { _ = o.Close() } // it was only read

// head returns the file's first bytes.
func (o *opened) head() ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(o, 0, headBytes))
}
