package kafka

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/topo/topo/internal/base/wait"
)

// spanOffsets is the length of a span.
const spanOffsets = 64

// A span is a range of offsets that were delivered together, with one bit for each record in flight. An offset without
// a record has a bit that was never set. An ack only clears bits, so it needs no lock.
type span struct {
	partition string // the partition's name in a topology.Position
	first     int64
	unacked   atomic.Uint64
	acked     chan<- struct{} // the tracker's
	// epochRun is set in a topology with state. The span then stands for all the records of that run, and uses no bits.
	epochRun *epochRun
}

func (s *span) bit(offset int64) uint64 { return 1 << uint(offset-s.first) }

// A tracker finds the oldest record in flight of one partition. Fully acked spans are removed even from behind a stuck
// record, so its memory is proportional to the records in flight. The lease's lock guards it.
type tracker struct {
	logID     logID
	partition string // the stable name of logID
	spans     []*span
	acked     chan<- struct{} // woken when a span has been acked whole; may be nil
}

// follow sets the log that the next records belong to.
func (t *tracker) follow(s logID) {
	if s != t.logID {
		t.logID, t.partition = s, s.stableName()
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

// ack marks records as done, with one atomic operation for each consecutive group of them in one span.
func ack(receipts []Receipt) {
	for i := 0; i < len(receipts); {
		s := receipts[i].span
		if s.epochRun != nil {
			s.epochRun.acked.Store(receipts[i].offset + 1)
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
