package tail

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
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
	if p.Size == 0 { // it is of a file that was emptied, or that unpacks to nothing
		return false, nil
	}
	q, err := takeFingerprint(r, p.Size)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && p.equal(q), err
}

func (p fingerprint) equal(q fingerprint) bool {
	return p.Size == q.Size && p.Tail == q.Tail && slices.Equal(p.Head, q.Head)
}

// distinctive reports whether p is of too many bytes for another log to have them by chance.
func (p fingerprint) distinctive() bool { return p.Size >= tailBytes }

// sharesHead reports whether a file that starts with head agrees with p, as far as the two can be compared.
func (p fingerprint) sharesHead(head []byte) bool {
	n := min(int64(len(head)), p.Size, headBytes)
	if n == 0 {
		return false
	}
	rung := bits.Len64(uint64(n)) - 1
	return p.Head[rung] == crc32.ChecksumIEEE(head[:1<<rung])
}

// grewFrom reports whether the shorter q agrees with p as far as the two can be compared, which is over the whole head,
// or else over the first line and more than half of q.
func (p fingerprint) grewFrom(q fingerprint) bool {
	shared := bits.Len64(uint64(min(q.Size, headBytes)))
	return q.Size < p.Size && p.First == q.First && p.Head[shared-1] == q.Head[shared-1]
}
