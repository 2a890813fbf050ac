package topology_test

import (
	"sync"
	"testing"

	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestStateThatABoltWasNotGivenStopsTheRun(t *testing.T) {
	use := func(c call, v int, _ ints) error { unsent.Put(c, v, true); return nil }
	for name, declare := range map[string]func(*fixture, ints){
		"no state":    func(f *fixture, in ints) { f.bolt("tally", byKey(in), use) },
		"other state": func(f *fixture, in ints) { f.tally(in, use) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0)
			declare(f, topology.AddSpout(f.Topology, "source", spout.Values(1, 2, 3)))
			wantError(t, topology.Run(t.Context(), f.Topology), `tally[0] used the state "unsent", which AddBolt was not given`)
			letters, _ := f.letters()
			wantEqual(t, "dead letters", len(letters), 0)
		})
	}
}

func TestUsingTheContextOnAnotherGoroutineStopsTheRun(t *testing.T) {
	for name, misuse := range map[string]func(call, ints, topology.Held){
		"Emit":         func(c call, out ints, _ topology.Held) { out.Emit(c, 1) },
		"EmitDirect":   func(c call, out ints, _ topology.Held) { out.EmitDirect(c, 0, 1) },
		"EmitAnchored": func(c call, out ints, h topology.Held) { out.EmitAnchored(c, 1, h) },
		"Hold":         func(c call, _ ints, _ topology.Held) { c.HoldWith(1) },
		"state":        func(c call, _ ints, _ topology.Held) { totals.Get(c, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			f, j := newFixture(t, 0), newJournal(5000, true)
			var others sync.WaitGroup
			_, out := f.tally(f.read(j), func(c call, _ int, out ints) error {
				held := c.Hold()
				others.Go(func() {
					defer held.Done(nil)
					misuse(c, out, held)
				})
				return nil
			})
			f.collect("sink", out.Shuffle())
			wantError(t, topology.Run(t.Context(), f.Topology), "tally[0]", "from another goroutine")
			others.Wait()
			wantEqual(t, "values acked", j.committed(), 0)
		})
	}
}
