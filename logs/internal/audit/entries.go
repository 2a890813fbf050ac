package audit

import (
	"encoding/binary"
	"time"
)

// This file defines the values that are sorted. Each is encoded as the varints
// that its numbers method lists, and only this process reads them.

const (
	foundBytes    = 5 * binary.MaxVarintLen64
	expectedBytes = 10 * binary.MaxVarintLen64
	verdictBytes  = 4 * binary.MaxVarintLen64
)

func appendNumbers(dst []byte, numbers []*int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, *n)
	}
	return dst
}

func readNumbers(src []byte, numbers []*int64) {
	for _, n := range numbers {
		var size int
		*n, size = binary.Varint(src)
		src = src[size:]
	}
}

// timeOf reverses UnixMilli, for the zero time too.
func timeOf(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// The flags of a found record, an expected record and a verdict.
const (
	isStored int64 = 1 << iota
	isLasting
	isDeadLetter
	isMasked
	mayHaveExpired
	isDropped
)

// found is the sorted form of a Find. Its key comes from its id.
type found struct {
	hashes
	millis, sink, flags int64
}

func (f *found) numbers() []*int64 {
	return []*int64{&f.content, &f.binding, &f.millis, &f.sink, &f.flags}
}

// expected is the sorted form of a Record. Its key comes from one of its ids.
type expected struct {
	hashes                                             [2]hashes
	stream, offset, line, millis, arrivalMillis, flags int64
}

func (e *expected) numbers() []*int64 {
	return []*int64{
		&e.hashes[0].content, &e.hashes[0].binding, &e.hashes[1].content, &e.hashes[1].binding,
		&e.stream, &e.offset, &e.line, &e.millis, &e.arrivalMillis, &e.flags,
	}
}

// A verdict is what has become of one record in one sink. Its key is the stream and the sink, and then the offset.
type verdict struct {
	fate                Fate
	flags, line, millis int64
}

func (v *verdict) numbers() []*int64 {
	return []*int64{(*int64)(&v.fate), &v.flags, &v.line, &v.millis}
}

func verdictKey(stream, sink int, offset int64) sortKey {
	return sortKey{uint64(stream)<<32 | uint64(sink), uint64(offset)}
}
