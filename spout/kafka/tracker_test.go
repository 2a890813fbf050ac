package kafka

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// deliverAt gives a lease one batch of records at these offsets, and returns the receipts of those that it wants.
func deliverAt(l *lease, epoch int32, offsets ...int64) []Receipt {
	b := batch{epoch: epoch, next: offsets[len(offsets)-1] + 1}
	for _, offset := range offsets {
		b.records = append(b.records, Record{Offset: offset})
	}
	receipts := make([]Receipt, len(offsets))
	return receipts[:l.deliver(b, receipts)]
}

func TestTheLastAckOfASpanWakesTheMember(t *testing.T) {
	acked := make(chan struct{}, 1)
	l := &lease{stop: math.MaxInt64, tracker: tracker{acked: acked}}
	receipts := deliverAt(l, 0, 0, 1, 2)
	ack(receipts[1:])
	if len(acked) != 0 || !l.busy() {
		t.Fatalf("with a record in flight: %d wake-ups, busy %v", len(acked), l.busy())
	}
	ack(receipts[:1])
	if len(acked) != 1 || l.busy() {
		t.Fatalf("after the last ack: %d wake-ups, busy %v", len(acked), l.busy())
	}
}

func TestLeaseCommitsTheLowestOffsetInFlight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		next := rapid.Int64Range(0, 1<<40).Draw(t, "start")
		l, inFlight := &lease{stop: math.MaxInt64, next: position{offset: next}}, map[Receipt]int{}
		delivered := 0
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				var offsets []int64
				for _, hole := range rapid.SliceOfN(rapid.SampledFrom([]int64{0, 0, 0, 1, 62, 63, 1000}), 1, 150).Draw(t, "holes") {
					offsets, next = append(offsets, next+hole), next+hole+1
				}
				for _, r := range deliverAt(l, 0, offsets...) {
					inFlight[r], delivered = delivered, delivered+1
				}
			},
			"ack": func(t *rapid.T) {
				all := slices.SortedFunc(maps.Keys(inFlight), func(a, b Receipt) int { return inFlight[a] - inFlight[b] })
				if rapid.Bool().Draw(t, "shuffled") {
					all = rapid.Permutation(all).Draw(t, "order")
				}
				all = all[:rapid.IntRange(0, len(all)).Draw(t, "acks")]
				ack(all)
				for _, r := range all {
					delete(inFlight, r)
				}
			},
			"move": func(t *rapid.T) {
				next = max(0, next+rapid.Int64Range(-100, 100).Draw(t, "by"))
				l.move(position{offset: next})
			},
			"": func(t *rapid.T) {
				want := next
				for r := range inFlight {
					want = min(want, r.offset)
				}
				if got := l.safe().offset; got != want || l.busy() != (len(inFlight) > 0) {
					t.Fatalf("safe = %d, busy = %v; want %d, with %d in flight", got, l.busy(), want, len(inFlight))
				}
			},
		})
	})
}

func TestAStuckRecordHoldsNoMemoryForThoseBehindIt(t *testing.T) {
	l := &lease{stop: math.MaxInt64}
	deliverAt(l, 0, 0)
	for offset := range int64(100_000) {
		ack(deliverAt(l, 0, offset+1))
	}
	if n := cap(l.tracker.spans); n > 8 || l.safe().offset != 0 {
		t.Errorf("there is room for %d spans, and safe = %d", n, l.safe().offset)
	}
}

func TestLeaseNeverPassesARefusedRecord(t *testing.T) {
	closed, stopping := &lease{stop: math.MaxInt64, next: position{offset: 3}, closed: true}, &lease{stop: 5}
	if got := deliverAt(closed, 0, 3); len(got) > 0 || closed.safe().offset != 3 {
		t.Errorf("a closed lease took %d records, and safe = %d", len(got), closed.safe().offset)
	}
	got := deliverAt(stopping, 0, 1, 2, 7)
	ack(got)
	if len(got) != 2 || stopping.safe().offset != 5 || !stopping.progress().finished {
		t.Errorf("a lease that stops at 5 took %d records, and safe = %d", len(got), stopping.safe().offset)
	}
}

func TestAReceiptNotesItsEpochsAndATruncationRenamesThePartition(t *testing.T) {
	const first, second = "t partition 0 id id generation 0", "t partition 0 id id generation 1"
	l := &lease{partition: partition{"t", 0}, topicID: "id", stop: math.MaxInt64, runTracker: &runTracker{name: first}}
	check := func(r Receipt, name, note string) {
		t.Helper()
		if r.Position().Partition != name || r.Replaces() != first || r.Note() != note {
			t.Errorf("%q replaces %q, with the note %q; want %q and %q", r.Position().Partition, r.Replaces(), r.Note(), name, note)
		}
	}
	earlier := deliverAt(l, 1, 0, 1)[1]
	check(deliverAt(l, 2, 2, 3)[0], first, "1@0,2@2")
	check(earlier, first, "1@0")
	l.move(position{1, epochs{{1, 0}}})
	check(deliverAt(l, 4, 1)[0], second, "1@0,4@1")
}

func TestAPartitionHasOneStableNameWithStateAndWithout(t *testing.T) {
	name := func(topicID string, b *runTracker) string {
		r := deliverAt(&lease{partition: partition{"t", 0}, topicID: topicID, stop: math.MaxInt64, runTracker: b}, 1, 0)[0]
		return cmp.Or(r.StableName(), r.Position().Partition)
	}
	if with, without := name("id", &runTracker{generation: 3}), name("id", nil); with != without || name("other", nil) == without {
		t.Errorf("it is %q with state, %q without, and %q in a new topic", with, without, name("other", nil))
	}
}
