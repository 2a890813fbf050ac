package kafka

import (
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// naiveTracker keeps the offsets in flight in a set, and searches it.
type naiveTracker struct {
	next     int64
	inFlight map[int64]int32
}

func (n naiveTracker) safe() int64 {
	return slices.Min(append(slices.Collect(maps.Keys(n.inFlight)), n.next))
}

func TestTrackerAgreesWithNaiveTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.Int64Range(0, 1<<40).Draw(t, "start")
		got, want := newTracker(start), naiveTracker{start, map[int64]int32{}}
		peak, lastSafe := 0, start
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				for _, hole := range rapid.SliceOfN(rapid.Int64Range(0, 3), 1, 4).Draw(t, "holes") {
					offset := want.next + hole
					want.inFlight[offset], want.next = got.deliver(offset), offset+1
				}
				peak = max(peak, len(want.inFlight))
			},
			"ack": func(t *rapid.T) {
				for range min(len(want.inFlight), rapid.IntRange(1, 6).Draw(t, "acks")) {
					offset := rapid.SampledFrom(slices.Sorted(maps.Keys(want.inFlight))).Draw(t, "offset")
					got.ack(want.inFlight[offset])
					delete(want.inFlight, offset)
				}
			},
			"skip": func(t *rapid.T) {
				to := want.next + rapid.Int64Range(-3, 3).Draw(t, "by")
				got.skipTo(to)
				want.next = max(want.next, to)
			},
			"": func(t *rapid.T) {
				if got.safe() != want.safe() || got.settled() != (len(want.inFlight) == 0) {
					t.Fatalf("safe = %d, settled = %v; the twin is %+v", got.safe(), got.settled(), want)
				}
				if got.safe() < lastSafe {
					t.Fatalf("safe fell from %d to %d", lastSafe, got.safe())
				}
				lastSafe = got.safe()
				if len(got.slots) > peak+1 {
					t.Fatalf("%d slots, though at most %d records were in flight", len(got.slots), peak)
				}
			},
		})
	})
}

func TestTrackerCrossesHoles(t *testing.T) {
	tr := newTracker(0)
	slots := map[int64]int32{}
	for _, offset := range []int64{0, 1, 5, 6} {
		slots[offset] = tr.deliver(offset)
	}
	for _, step := range []struct{ ack, safe int64 }{{1, 0}, {0, 5}, {6, 5}, {5, 7}} {
		tr.ack(slots[step.ack])
		if got := tr.safe(); got != step.safe {
			t.Fatalf("after the ack of %d, safe = %d, want %d", step.ack, got, step.safe)
		}
	}
}

func TestClosedLeaseNeverPassesARefusedRecord(t *testing.T) {
	l := &lease{stop: math.MaxInt64, tracker: newTracker(3)}
	l.close()
	if _, err := l.deliver(3); !errors.Is(err, errNotWanted) {
		t.Fatalf("deliver = %v, want a refusal", err)
	}
	l.skipTo(4)
	if got := l.safe(); got != 3 {
		t.Fatalf("safe = %d, want 3", got)
	}
}

func BenchmarkDeliverAndAck(b *testing.B) {
	l := &lease{stop: math.MaxInt64, tracker: newTracker(0)}
	var window [1024]Receipt
	for offset := int64(0); b.Loop(); offset++ {
		r := &window[offset%int64(len(window))]
		if r.lease != nil {
			l.ack(*r)
		}
		*r, _ = l.deliver(offset)
	}
}
