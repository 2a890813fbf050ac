package engine

import (
	"container/heap"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetrySchedule(t *testing.T) {
	plain := errors.New("bad")
	for _, tc := range []struct {
		name string
		err  error
		want string // the wait after each failure
	}{
		{"an error", plain, "now 600ms 800ms 1.6s dead-letter"},
		{"a permanent error", Permanent(plain), "dead-letter"},
		{"an outage", Unavailable(plain), "200ms 400ms 800ms 1.6s 3.2s 5s 5s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			w, _, bolts := wideWorker(t, 1, shuffled)
			p := bolts[0].newParked(nil)
			var got []string
			for range 7 {
				if bolts[0].scheduleRetry(p, 0, tc.err) != nil {
					got = append(got, "dead-letter")
					break
				}
				if p.due == immediately {
					got = append(got, "now")
				} else {
					got = append(got, (p.due - w.now()).String())
				}
			}
			if strings.Join(got, " ") != tc.want {
				t.Errorf("%s: got %v", tc.name, got)
			}
		})
	}
}

func TestParkedInputsPassThroughACheckpointInOrder(t *testing.T) {
	_, _, bolts := wideWorker(t, 1, shuffled)
	b := bolts[0]
	for i, due := range []time.Duration{30, 10, 20} {
		p := b.newParked(nil)
		p.due, p.countedFailures, p.cause = due, i+1, errors.New("bad")
		b.receivers[0].(*receiverOf[int]).park(p, i, nil, uint64(100+i))
	}
	if at := b.parking.nextAt(); at != 10 {
		t.Fatalf("the next try is at %d", at)
	}
	var cut Cut
	for want := 1; want <= 2; want++ {
		cut = Cut{Done: true}
		b.freezeParked()
		if b.parking.nextAt() != 0 || !b.saveParked() {
			t.Fatal("the parked inputs hold up the barrier")
		}
		if err := b.snapshotParked(&cut); err != nil || cut.ParkedFor != want || cut.Done || b.parking.nextAt() != 10 {
			t.Fatalf("cut %d is %+v, with error %v", want, cut, err)
		}
	}

	_, _, bolts = wideWorker(t, 1, shuffled)
	if err := bolts[0].restoreParked(cut.Shards[0].Runs[0]); err != nil {
		t.Fatal(err)
	}
	for i := range 3 {
		if p := heap.Pop(&bolts[0].parking.queue).(*parked); p.origin != uint64(100+i) || p.countedFailures != i+1 {
			t.Errorf("input %d has the origin %d and %d tries", i, p.origin, p.countedFailures)
		}
	}
}
