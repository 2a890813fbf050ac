package engine

import (
	"slices"
	"testing"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// valuesOf empties a bolt's inbox, and returns the values that were in it.
func valuesOf(b *Bolt) (values []int) {
	for _, d := range popAll(b) {
		for _, tuple := range d.batch.(*batch[int]).tuples {
			values = append(values, tuple.value)
		}
	}
	return values
}

func TestBorrowedOutletsDeliverInOrderAndWithdraw(t *testing.T) {
	const tasks = fewTasks + 1
	_, spouts, bolts := wideWorker(t, tasks, Route[int]{
		Grouping: topov1.Grouping_GROUPING_CUSTOM,
		Choose:   func(v, tasks int, to []int) []int { return append(to, v%tasks) },
	})
	want := make([][]int, tasks)
	for s, sender := range spouts { // each borrows what the one before has given back
		e := sender.emitters[0].(*emitterOf[int])
		for v := s; v < s*tasks; v += 2 {
			sender.journal.begin()
			e.route(&v, 1)
			if v%5 == 0 {
				sender.journal.withdraw()
				continue
			}
			sender.journal.commit()
			want[v%tasks] = append(want[v%tasks], v)
		}
		e.flush()
		if f := &e.routers[0].fanOut; f.kept != nil || f.borrowed != nil {
			t.Fatalf("%s has outlets after a flush", sender)
		}
	}
	for i, b := range bolts {
		if got := valuesOf(b); !slices.Equal(got, want[i]) {
			t.Fatalf("%s got %v, want %v", b, got, want[i])
		}
	}
}

func TestAFlushOfKeptOutletsVisitsOnlyThoseThatHadAValue(t *testing.T) {
	w, _, bolts := wideWorker(t, 100, shuffled)
	lone := w.tasksOf[2][0] // the worker's replay spout
	e := lone.connect(w.layout.components[0].Streams[0]).(*emitterOf[int])
	for v := range 3 * len(bolts) {
		e.route(&v, 1)
		if listed := len(e.routers[0].listed); listed != 1 {
			t.Fatalf("the flush of one value visits %d outlets", listed)
		}
		e.flush()
		if got := valuesOf(bolts[(v+1)%len(bolts)]); !slices.Equal(got, []int{v}) {
			t.Fatalf("%d arrived as %v", v, got)
		}
	}
}

func TestManySendersShareAHotKeyBetweenItsTwoTasks(t *testing.T) {
	_, spouts, bolts := wideWorker(t, 100, Route[int]{
		Grouping: topov1.Grouping_GROUPING_PARTIAL_KEY,
		NewHash:  func() func(*int) uint64 { return func(*int) uint64 { return 7 } },
	})
	for v, sender := range spouts {
		e := sender.emitters[0].(*emitterOf[int])
		e.route(&v, 1)
		e.flush()
	}
	var counts []int
	for _, b := range bolts {
		if n := len(valuesOf(b)); n > 0 {
			counts = append(counts, n)
		}
	}
	if !slices.Equal(counts, []int{50, 50}) {
		t.Errorf("the tasks got %v", counts)
	}
}

func TestAReplayKeepsOneOutletForEachReceiver(t *testing.T) {
	value, err := stored.Marshal(7)
	if err != nil {
		t.Fatal(err)
	}
	for _, grouping := range []topov1.Grouping{topov1.Grouping_GROUPING_SHUFFLE, topov1.Grouping_GROUPING_ALL} {
		w, _, bolts := wideWorker(t, 100, Route[int]{Grouping: grouping})
		r := w.tasksOf[2][0].emitters[0].(*replayEmitter)
		for task := range bolts {
			l := deadletter.Letter{Component: "bolt", Task: task, Input: "spout/default", Type: "int", Value: value}
			if err := r.routeRoot(&l, 0); err != nil {
				t.Fatal(err)
			}
		}
		r.flush()
		outlets := 0
		for _, e := range r.emitters {
			outlets += len(e.emitter.(*emitterOf[int]).routers[0].kept)
		}
		if outlets != len(bolts) || slices.ContainsFunc(bolts, func(b *Bolt) bool { return len(valuesOf(b)) != 1 }) {
			t.Errorf("with %s, it has %d outlets, or some task did not get one value", grouping, outlets)
		}
	}
}
