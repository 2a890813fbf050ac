package window_test

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

var tenSeconds = window.Tumbling(10 * time.Second)

func addTimedSpout(t *topology.Topology, name string) topology.Stream[event] {
	return topology.AddSpout(t, name, spout.Values[event](), topology.Watermarks(timeOf, 0))
}

func eventAt(n int) event { return event{n, "k", second(n)} }

func lateValues(t *topology.Topology) (n uint64) {
	for _, task := range t.Status() {
		n += task.GetCounters()["late_values"]
	}
	return n
}

func TestALateValueIsADeadLetterUnlessItIsReadOrDropped(t *testing.T) {
	for _, choice := range []string{"default", "read", "collected", "dropped"} {
		t.Run(choice, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				top := topology.New("test")
				in := timed(addTimedSpout(top, "source"))
				if choice == "dropped" {
					in = in.DropLate()
				}
				counts := window.Count(top, "counts", in, tenSeconds)
				if choice == "read" {
					topology.AddBolt(top, "late", counts.Late.Shuffle(), bolt.Sink(func(*topology.Context, event) error { return nil }))
				}
				tt := topotest.New(t, top)
				var late *topotest.Output[event]
				switch choice {
				case "read":
					late = topotest.Sink[event](tt, "late")
				case "collected":
					late = topotest.Collect[event](tt, "counts/Late")
				}
				results := topotest.Collect[window.Result[string, int64]](tt, "counts/Results")
				source := topotest.Feed[event](tt, "source")
				source.Send(eventAt(12), eventAt(3), eventAt(13), eventAt(20))

				if got := results.Take(); len(got) != 1 || got[0].Value != 2 {
					t.Errorf("got the windows %v, want one of 2 values", got)
				}
				if late != nil && len(late.Take()) != 1 {
					t.Error("the late value is not on its stream")
				}
				if choice == "default" { // otherwise the tester fails the test for any dead letter
					const want = "the value is late: its time is 1999-12-31T00:00:03Z, and event time had reached 1999-12-31T00:00:12Z"
					if letters := tt.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, want) {
						t.Errorf("got the dead letters %v, want one that says %q", letters, want)
					}
				}
				if err := tt.Drain(); err != nil || lateValues(top) != 1 {
					t.Errorf("got the error %v and %d late values, want 1", err, lateValues(top))
				}
			})
		})
	}
}

func TestEachSideOfAJoinHasItsOwnChoiceForLateValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := topology.New("test")
		window.Join(top, "join", timed(addTimedSpout(top, "left")).DropLate(), timed(addTimedSpout(top, "right")), tenSeconds)
		tt := topotest.New(t, top)
		left, right := topotest.Feed[event](tt, "left"), topotest.Feed[event](tt, "right")
		for _, at := range []int{12, 3} {
			left.Send(eventAt(at))
			right.Send(eventAt(at))
		}
		letters := tt.DeadLetters()
		if len(letters) != 1 || letters[0].Input != "right/default" || !strings.Contains(letters[0].Error, "stream LateRight") {
			t.Errorf("got the dead letters %v, want one of the right side", letters)
		}
	})
}

func TestOneWindowTakesAMergeOfStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := topology.New("test")
		both := topology.Merge(addTimedSpout(top, "a").Shuffle(), addTimedSpout(top, "b").All())
		window.Count(top, "timed", window.Timed(both, keyOf, timeOf), tenSeconds, topology.Tasks(3))
		window.Count(top, "keyed", window.Keyed(both, keyOf), window.TumblingCount(3), topology.Tasks(3))
		tt := topotest.New(t, top)
		byTime := topotest.Collect[window.Result[string, int64]](tt, "timed/Results")
		byCount := topotest.Collect[window.Result[string, int64]](tt, "keyed/Results")
		a, b := topotest.Feed[event](tt, "a"), topotest.Feed[event](tt, "b")
		a.Send(eventAt(1), eventAt(2), eventAt(15))
		b.Send(eventAt(3), eventAt(11)) // event time has waited for this stream
		if got := byTime.Take(); len(got) != 1 || got[0].Value != 3 {
			t.Errorf("got the windows of time %v, want one of 3 values", got)
		}
		if got := byCount.Take(); len(got) != 1 {
			t.Errorf("got the windows by count %v, want one", got)
		}
	})
}

func TestEachStreamOfATimedMergeNeedsWatermarks(t *testing.T) {
	top := topology.New("test", topology.DataDir(os.DevNull))
	both := topology.Merge(addTimedSpout(top, "a").Shuffle(), topology.AddSpout(top, "b", spout.Values[event]()).Shuffle())
	window.Count(top, "counts", window.Timed(both, keyOf, timeOf), tenSeconds)
	_, err := top.Graph()
	bolttest.WantError(t, err, "needs topology.Watermarks")
}
