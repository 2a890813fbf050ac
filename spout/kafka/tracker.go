package kafka

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/topo/topo/internal/base/wait"
)

// spanOffsets is the length of a span.
const spanOffsets = 64

// A span is a range of offsets that were delivered together, with a bit for each record of it that is in flight. A hole
// in the offsets is a bit that was never set. An ack clears bits and touches nothing else, so it needs no lock.
type span struct {
	partition string // its name in a position
	first     int64
	unacked   atomic.Uint64
	acked     chan<- struct{} // the tracker's
	// chapter is set in a topology with state. The span then stands for all the records of that chapter, and has no bits.
	chapter *chapter
}

func (s *span) bit(offset int64) uint64 { return 1 << uint(offset-s.first) }

// A tracker finds the oldest record in flight of one partition. Spans that have been acked whole are swept out, even
// from behind a stuck record, so its memory follows the number in flight. It takes no lock.
type tracker struct {
	stretch   stretch
	partition string // the stretch's stable name
	spans     []*span
	acked     chan<- struct{} // woken when a span has been acked whole; may be nil
}

// follow names the stretch that the next records are of.
func (t *tracker) follow(s stretch) {
	if s != t.stretch {
		t.stretch, t.partition = s, s.stableName()
	}
}

// deliver puts records in flight, and writes their receipts. Their offsets must grow.
func (t *tracker) deliver(records []Record, receipts []Receipt) {
	for i := 0; i < len(records); {
		s := &span{partition: t.partition, first: records[i].Offset, acked: t.acked}
		var unacked uint64
		for ; i < len(records) && records[i].Offset-s.first < spanOffsets; i++ {
			offset := records[i].Offset
			unacked |= s.bit(offset)
			receipts[i] = Receipt{s, offset}
		}
		s.unacked.Store(unacked)
		if len(t.spans) == cap(t.spans) {
			t.sweep()
			t.spans = slices.Grow(t.spans, len(t.spans)+1) // so that sweeps take constant time for each span
		}
		t.spans = append(t.spans, s)
	}
}

func (t *tracker) sweep() {
	t.spans = slices.DeleteFunc(t.spans, func(s *span) bool { return s.unacked.Load() == 0 })
}

// settled reports whether no record is in flight.
func (t *tracker) settled() bool {
	t.sweep()
	return len(t.spans) == 0
}

// safe returns the lowest offset in flight, or next if that is lower. After a truncation the spans are out of order.
func (t *tracker) safe(next int64) int64 {
	t.sweep()
	for _, s := range t.spans {
		if unacked := s.unacked.Load(); unacked != 0 {
			next = min(next, s.first+int64(bits.TrailingZeros64(unacked)))
		}
	}
	return next
}

// ack ends the flight of some records, with one atomic operation for each run of them in one span.
func ack(receipts []Receipt) {
	for i := 0; i < len(receipts); {
		s := receipts[i].span
		if s.chapter != nil {
			s.chapter.acked.Store(receipts[i].offset + 1)
			i++
			continue
		}
		var acked uint64
		for ; i < len(receipts) && receipts[i].span == s; i++ {
			acked |= s.bit(receipts[i].offset)
		}
		before := s.unacked.And(^acked)
		if before&^acked == 0 {
			wait.Wake(s.acked)
		}
	}
}
