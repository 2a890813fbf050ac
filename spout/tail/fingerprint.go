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
	headBytes = 4096 // how many bytes of a file's start go into its fingerprint
	tailBytes = 256  // how many bytes of its end do
)

// A fingerprint identifies a file's first Size bytes without containing any of them. It is extended as the file grows.
// This is a stored format.
//
// An inode is not enough, because it survives a truncation and is reused after a deletion. A hash of the head is not
// enough either, because files can start alike: with a banner, or with the NULs that follow a truncation.
type fingerprint struct {
	Size int64 `json:"size"`
	// Head holds the CRC-32 of the first 1, 2, 4 and so on bytes, up to headBytes or else Size. The shorter ones serve
	// to recognise a copy that was made when the file was shorter.
	Head []uint32 `json:"head"`
	// First is the CRC-32 of the head's first line. It tells apart short files that share half their bytes.
	First uint32 `json:"first"`
	// Tail is the CRC-32 of the last tailBytes.
	Tail uint32 `json:"tail"`
}

// takeFingerprint returns the fingerprint of r's first size bytes, or io.EOF if r is shorter.
func takeFingerprint(r io.ReaderAt, size int64) (fingerprint, error) {
	var buffer [headBytes]byte
	head := buffer[:min(size, headBytes)]
	if _, err := r.ReadAt(head, 0); err != nil {
		return fingerprint{}, err
	}
	p := fingerprint{Size: size, Head: make([]uint32, prefixCount(size))}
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

// prefixCount returns the length of Head for a size above zero.
func prefixCount(size int64) int { return bits.Len64(uint64(min(size, headBytes)-1)) + 1 }

func (p fingerprint) valid() bool { return p.Size > 0 && len(p.Head) == prefixCount(p.Size) }

// starts reports whether r starts with the bytes that p describes.
func (p fingerprint) starts(r io.ReaderAt) (bool, error) {
	if p.Size == 0 { // p describes a file that was emptied, or an empty archive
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

// distinctive reports whether p covers too many bytes for another log to have them by chance.
func (p fingerprint) distinctive() bool { return p.Size >= tailBytes }

// sharesHead reports whether a file that starts with head agrees with p, as far as the two can be compared.
func (p fingerprint) sharesHead(head []byte) bool {
	n := min(int64(len(head)), p.Size, headBytes)
	if n == 0 {
		return false
	}
	level := bits.Len64(uint64(n)) - 1
	return p.Head[level] == crc32.ChecksumIEEE(head[:1<<level])
}

// grewFrom reports whether q is shorter than p and agrees with it as far as the two can be compared. The comparison
// covers the whole head or, for a short q, the first line and more than half of q.
func (p fingerprint) grewFrom(q fingerprint) bool {
	shared := bits.Len64(uint64(min(q.Size, headBytes)))
	return q.Size < p.Size && p.First == q.First && p.Head[shared-1] == q.Head[shared-1]
}
