package codec

import (
	"time"
	"unsafe"
)

// chunkBytes trades allocations against the memory that one retained string can pin.
const chunkBytes = 1 << 10

// An Arena supplies the memory of decoded values. Small strings and byte slices are cut from shared chunks, which are
// never reused, so values stay valid for ever. The zero Arena is ready; it serves one goroutine at a time.
type Arena struct {
	chunk []byte // its length is the part that has been handed out

	// unclaimed is the part of the input that no length has yet counted on. Checking each length against the bytes
	// that remain would not do: every level of a nested value could claim the same bytes again.
	unclaimed int

	// The zone of the latest time and its location, since a stream's times tend to share one.
	zone     Zone
	location *time.Location
}

// bytes returns a copy of b that is not nil and has no spare capacity, so an append cannot reach its neighbour.
func (a *Arena) bytes(b []byte) []byte {
	if len(b) == 0 {
		return []byte{}
	}
	if len(b) > cap(a.chunk)-len(a.chunk) {
		if len(b) > chunkBytes/2 {
			own := make([]byte, len(b))
			copy(own, b)
			return own
		}
		a.chunk = make([]byte, 0, chunkBytes)
	}
	start, end := len(a.chunk), len(a.chunk)+len(b)
	a.chunk = a.chunk[:end]
	copy(a.chunk[start:], b)
	return a.chunk[start:end:end]
}

func (a *Arena) string(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	return unsafe.String(unsafe.SliceData(a.bytes(b)), len(b))
}
