package window_test

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

// The folder testdata/v1 is what a run of startGolden left, when it was drained after the events of these seconds.
var goldenSeconds = []int{1, 3, 6, 8, 11, 12, 13}

// startGolden runs every kind of window.
func startGolden(t *testing.T, dir string, p *topic) *job {
	j := newJob(t, dir)
	events := j.read(p, 0)
	for _, w := range []struct {
		name      string
		in        window.Input[event, string]
		shape     window.Shape
		subtracts bool
	}{
		{"tumbling", timed(events), window.Tumbling(10 * time.Second), false},
		{"sliding", timed(events), window.Sliding(15*time.Second, 5*time.Second), false},
		{"subtracting", timed(events), window.Sliding(15*time.Second, 5*time.Second), true},
		{"session", timed(events), window.Session(4 * time.Second), false},
		{"count", window.Keyed(events, keyOf), window.SlidingCount(6, 2), false},
	} {
		out := window.Aggregate(j.Topology, w.name, w.in, w.shape, ids(w.subtracts))
		note(j, out.Results, func(r window.Result[string, []int]) string { return line(w.name, r.Start, r.End, r.Value) })
	}
	copies := topology.AddBolt(j.Topology, "copy", events.Global(),
		bolt.Func(func(c *topology.Context, e event, out topology.Stream[event]) error {
			out.Emit(c, e)
			return nil
		}))
	joined := window.Join(j.Topology, "join", timed(events), timed(copies), window.Tumbling(10*time.Second))
	note(j, joined.Pairs, func(r window.Result[string, window.Pair[event, event]]) string {
		return fmt.Sprint("join ", r.Value.Left.ID, r.Value.Right.ID)
	})
	j.start()
	return j
}

// A run from the golden checkpoint must end as one that was never stopped, without the events that came before it.
func TestGoldenCheckpointIsResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := func(dir string, before []int) []string {
			p := newTopic(1)
			p.send(0, before...)
			p.send(0, 14, 16, 21, 30, 31)
			p.setEnded(true)
			j := startGolden(t, dir, p)
			j.finish()
			return j.all()
		}
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
			t.Fatal(err)
		}
		wantLines(t, finish(dir, make([]int, len(goldenSeconds))), finish(t.TempDir(), goldenSeconds))
	})
}
