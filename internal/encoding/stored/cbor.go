package stored

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// The major types of CBOR (RFC 8949), in place as the top three bits of an item's first byte.
const (
	majorUint   = 0 << 5
	majorNegInt = 1 << 5
	majorBytes  = 2 << 5
	majorText   = 3 << 5
	majorArray  = 4 << 5
	majorMap    = 5 << 5
	majorTag    = 6 << 5
	majorSimple = 7 << 5
)

// Whole first bytes of major type 7.
const (
	falseByte   = 0xf4
	trueByte    = 0xf5
	null        = 0xf6
	float32Byte = 0xfa
	float64Byte = 0xfb
)

const (
	tagTime     = 0     // RFC 3339 text
	tagPairs    = 259   // a map whose keys are not all text
	tagIndirect = 22098 // a pointer to something nil, as opposed to a nil pointer
)

// maxNesting bounds the reader's recursion. It is far above codec.MaxDepth, which counts no structs or arrays.
const maxNesting = 65535

func appendHead(dst []byte, major byte, arg uint64) []byte {
	switch {
	case arg < 24:
		return append(dst, major|byte(arg))
	case arg <= math.MaxUint8:
		return append(dst, major|24, byte(arg))
	case arg <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, major|25), uint16(arg))
	case arg <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, major|26), uint32(arg))
	default:
		return binary.BigEndian.AppendUint64(append(dst, major|27), arg)
	}
}

// A head is the start of an item: all of a number, or the content of a string, or the length of a container.
type head struct {
	first byte
	arg   uint64
	data  []byte // of a byte or text string; it aliases the input
}

func (h head) major() byte { return h.first & 0xe0 }

func (h head) isString() bool { return h.major() == majorBytes || h.major() == majorText }

func (h head) isTag(tag uint64) bool { return h.major() == majorTag && h.arg == tag }

func (h head) int() (n int64, ok bool) {
	if h.major() == majorNegInt {
		return ^int64(h.arg), h.arg <= math.MaxInt64
	}
	return int64(h.arg), h.major() == majorUint && h.arg <= math.MaxInt64
}

func (h head) float() (f float64, ok bool) {
	if h.first == float32Byte {
		return float64(math.Float32frombits(uint32(h.arg))), true
	}
	return math.Float64frombits(h.arg), h.first == float64Byte
}

// String names the sort of item, for errors. It shows none of its content.
func (h head) String() string {
	switch {
	case h.first == float32Byte, h.first == float64Byte:
		return "a floating-point number"
	case h.first == falseByte, h.first == trueByte:
		return "a boolean"
	case h.isTag(tagTime):
		return "a time"
	case h.major() == majorArray:
		return fmt.Sprintf("a list of %d", h.arg)
	}
	return [...]string{
		"an integer", "a negative integer", "bytes", "text", "", "a struct or map", "a tagged item", "a simple value",
	}[h.first>>5]
}

// A reader walks one item that is known to be well formed.
type reader struct {
	rest []byte
}

// wellFormed has constant options that are within the limits of DecMode, so there is no error.
var wellFormed, _ = cbor.DecOptions{
	MaxNestedLevels:  maxNesting,
	MaxArrayElements: math.MaxInt32,
	MaxMapPairs:      math.MaxInt32,
	IndefLength:      cbor.IndefLengthForbidden,
}.DecMode()

// newReader checks a stored value and returns a reader at its item.
func newReader(data []byte) (reader, error) {
	if len(data) == 0 || data[0] < version {
		return reader{}, errors.New("not a stored value: it has no version")
	}
	if data[0] > version {
		return reader{}, fmt.Errorf("the value was %w", Newer(int(data[0]), version))
	}
	if err := wellFormed.Wellformed(data[1:]); err != nil {
		return reader{}, fmt.Errorf("the stored value is damaged: %w", err)
	}
	return reader{data[1:]}, nil
}

func (r *reader) next() head {
	h := head{first: r.take(1)[0]}
	if info := h.first & 0x1f; info < 24 {
		h.arg = uint64(info)
	} else {
		for _, b := range r.take(1 << (info - 24)) {
			h.arg = h.arg<<8 | uint64(b)
		}
	}
	if h.isString() {
		h.data = r.take(h.arg)
	}
	return h
}

func (r *reader) take(n uint64) []byte {
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// skip consumes one whole item.
func (r *reader) skip() {
	for items := uint64(1); items > 0; items-- {
		switch h := r.next(); h.major() {
		case majorArray:
			items += h.arg
		case majorMap:
			items += 2 * h.arg
		case majorTag:
			items++
		}
	}
}
