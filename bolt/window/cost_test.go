package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

// drive runs windows over a topic that has ended, and returns the number of results and their sum.
func drive[A any](
	t tester, dir string, p *topic, delay int, in func(topology.Stream[event]) window.Input[event, string],
	shape window.Shape, agg window.Aggregator[event, A, int],
) (results, sum int) {
	j := newJob(t, dir)
	out := window.Aggregate(j.Topology, "windows", in(j.read(p, delay)), shape, agg)
	topology.AddBolt(j.Topology, "sum", out.Results.Global(), bolt.Sink(func(_ *topology.Context, r window.Result[string, int]) error {
		results, sum = results+1, sum+r.Value
		return nil
	}))
	note(j, out.Late, lateLine)
	p.setEnded(true)
	j.start()
	j.finish()
	j.want()
	return results, sum
}

func keyed(s topology.Stream[event]) window.Input[event, string] { return window.Keyed(s, keyOf) }

// One key has an event each second, in any order. Each pane is then merged a few times, and not once for each window.
func TestMergesDoNotGrowWithTheLengthOfAWindow(t *testing.T) {
	const n, size = 4000, 1000
	for name, tc := range map[string]struct {
		in           func(topology.Stream[event]) window.Input[event, string]
		shape        window.Shape
		results, sum int
	}{
		"sliding": {timed, window.Sliding(size*time.Second, time.Second), n + size - 1, n * size},
		"session": {timed, window.Session(2 * time.Second), 1, n},
		"count":   {keyed, window.SlidingCount(size, 1), n, n*size - size*(size-1)/2},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newTopic(1)
			for _, at := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
				p.add(0, event{at, "k", second(at)})
			}
			var adds, merges atomic.Int64
			results, sum := drive(t, t.TempDir(), p, n, tc.in, tc.shape, window.Fold(
				func(count *int, _ event) { adds.Add(1); *count++ },
				func(count, later *int) { merges.Add(1); *count += *later },
				func(count *int) int { return *count }))
			if results != tc.results || sum != tc.sum {
				t.Errorf("%s: got %d results with the sum %d, want %d with %d", name, results, sum, tc.results, tc.sum)
			}
			if most := int64(2*n + 2*results); adds.Load() != n || merges.Load() > most {
				t.Errorf("%s: %d adds and %d merges, want %d and at most %d", name, adds.Load(), merges.Load(), n, most)
			}
		})
	}
}

func TestSubtractingCopiesEachValueOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n, size = 2000, 500
		p := newTopic(1)
		for at := range n {
			p.add(0, event{at, "k", second(at)})
		}
		var copied atomic.Int64
		_, sum := drive(t, t.TempDir(), p, 0, timed, window.Sliding(size*time.Second, time.Second), window.Fold(
			func(all *[]int, e event) { *all = append(*all, e.ID) },
			func(all, later *[]int) { copied.Add(int64(len(*later))); *all = append(*all, *later...) },
			func(all *[]int) int { return len(*all) },
		).Subtracting(func(all, earliest *[]int) { *all = (*all)[len(*earliest):] }))
		if sum != n*size || copied.Load() != n {
			t.Errorf("got the sum %d after %d copies, want %d after %d", sum, copied.Load(), n*size, n)
		}
	})
}

// BenchmarkWindows times a whole topology, with its checkpoints, for each event. Events are a millisecond apart.
func BenchmarkWindows(b *testing.B) {
	for _, bc := range []struct {
		name     string
		keys     int
		shape    window.Shape
		reversed bool
	}{
		{"tumbling", 1000, window.Tumbling(time.Minute), false},
		{"sliding by 10", 1000, window.Sliding(10*time.Minute, time.Minute), false},
		{"session", 1000, window.Session(time.Minute), false},
		{"hot key, sliding by 3600", 1, window.Sliding(time.Hour, time.Second), false},
		{"hot key, a pane for each event, backwards", 1, window.Tumbling(time.Millisecond), true},
	} {
		b.Run(bc.name, func(b *testing.B) {
			events, delay := make([]event, b.N), 0
			for i := range events {
				events[i] = event{i, fmt.Sprint(i % bc.keys), epoch.Add(time.Duration(i) * time.Millisecond)}
			}
			if bc.reversed {
				slices.Reverse(events)
				delay = b.N/1000 + 1
			}
			p := newTopic(1)
			p.add(0, events...)
			b.ReportAllocs()
			b.ResetTimer()
			if _, sum := drive(b, b.TempDir(), p, delay, timed, bc.shape, window.Sum(func(event) int { return 1 })); sum < b.N {
				b.Fatalf("the windows have %d events, of %d", sum, b.N)
			}
		})
	}
}
