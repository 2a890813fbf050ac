package engine

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/encoding/codec"
)

// A message between workers is a run of frames. A frame is a kind (one byte), the length of its body, and the body.
// Numbers are little-endian and take four bytes; roots and edge ids take eight. Both ends run the same binary, so the
// format has no version, and it is never stored.
const (
	// These frames keep their order. The comments list each body's fields.
	frameBatch     = iota + 1 // task, input, tuples, bytes of credit; for each tuple: length, value, anchors
	frameMarker               // sending task, flow
	frameBarrier              // sending task
	frameAligned              // receiving component
	frameWatermark            // sending task, state, time (eight bytes)
	frameBye                  // the worker has drained, and needs nothing more

	// These frames overtake the ordered frames.
	frameCredit  // task, tuples, bytes, window
	frameAcks    // spout; then pairs of a root and edge ids
	frameFailure // root, whether it counts, reason
	frameByeAck  // the answer to frameBye
	frameBreaks  // a worker, and how often the sender's stream to it has broken

	frameHeader = 5
	anchorBytes = 16
	// keptBuffer is the largest buffer that is kept for reuse.
	keptBuffer = 4 << 20
)

var le = binary.LittleEndian

// Recycle empties a buffer for reuse. It returns nil if a large message has grown the buffer past keptBuffer.
func Recycle(buf []byte) []byte {
	if cap(buf) > keptBuffer {
		return nil
	}
	return buf[:0]
}

// appendFrame appends a frame's header and its numbers. The caller appends the last `more` bytes of the body.
func appendFrame(dst []byte, kind byte, more int, numbers ...int) []byte {
	dst = le.AppendUint32(append(dst, kind), uint32(4*len(numbers)+more))
	for _, n := range numbers {
		dst = le.AppendUint32(dst, uint32(n))
	}
	return dst
}

// wholeFrames returns the length in bytes of the first frames of buf: at least one frame, and more while they fit in
// limit.
func wholeFrames(buf []byte, limit int) int {
	n := 0
	for n < len(buf) {
		end := n + frameHeader + int(le.Uint32(buf[n+1:]))
		if n > 0 && end > limit {
			break
		}
		n = end
	}
	return n
}

func appendValue[T any](dst []byte, wire *codec.Codec[T], v *T) ([]byte, error) {
	start := len(dst) + 4
	dst, err := wire.Append(append(dst, 0, 0, 0, 0), v)
	if err != nil {
		return nil, err
	}
	size := len(dst) - start
	if size > MaxTupleBytes {
		return nil, fmt.Errorf("it takes %d bytes, and the limit is %d MiB", size, MaxTupleBytes>>20)
	}
	le.PutUint32(dst[start-4:], uint32(size))
	return dst, nil
}

func appendAnchor(dst []byte, a acker.Anchor) []byte {
	return le.AppendUint64(le.AppendUint64(dst, uint64(a.Root)), a.Edges)
}

// appendAnchors appends a tuple's anchors. A single anchor is written as it is. Any other number is written as a count
// under a zero root, followed by the anchors.
func appendAnchors(dst []byte, anchors []acker.Anchor) []byte {
	if len(anchors) != 1 {
		dst = appendAnchor(dst, acker.Anchor{Edges: uint64(len(anchors))})
	}
	for _, a := range anchors {
		dst = appendAnchor(dst, a)
	}
	return dst
}

var errMalformed = errors.New("the peer sent a malformed frame")

// frameReader reads a frame's body. After an error it returns zeros.
type frameReader struct {
	buf    []byte
	spouts int // roots must name a spout task below this
	err    error
}

func (r *frameReader) fail() { r.buf, r.err = nil, errMalformed }

func (r *frameReader) bytes(n int) []byte {
	if n < 0 || n > len(r.buf) {
		r.fail()
		return nil
	}
	b := r.buf[:n]
	r.buf = r.buf[n:]
	return b
}

func (r *frameReader) int() int {
	if b := r.bytes(4); b != nil {
		return int(le.Uint32(b))
	}
	return 0
}

func (r *frameReader) int64() int64 {
	if b := r.bytes(8); b != nil {
		return int64(le.Uint64(b))
	}
	return 0
}

// below reads an index, which must be less than n. n must not be zero.
func (r *frameReader) below(n int) int {
	i := r.int()
	if i < 0 || i >= n {
		r.fail()
		return 0
	}
	return i
}

func (r *frameReader) pair() acker.Anchor {
	if b := r.bytes(anchorBytes); b != nil {
		return acker.Anchor{Root: acker.Root(le.Uint64(b)), Edges: le.Uint64(b[8:])}
	}
	return acker.Anchor{}
}

// anchors reads the anchors of one tuple, and appends them to dst.
func (r *frameReader) anchors(dst []acker.Anchor) []acker.Anchor {
	first := r.pair()
	if first.Root != 0 {
		return append(dst, r.check(first))
	}
	for n := first.Edges; n > 0 && r.err == nil; n-- {
		dst = append(dst, r.check(r.pair()))
	}
	return dst
}

func (r *frameReader) check(a acker.Anchor) acker.Anchor {
	if spout := a.Root.Spout(); spout < 0 || spout >= r.spouts {
		r.fail()
	}
	return a
}
