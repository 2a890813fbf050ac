package topology_test

import (
	"sync/atomic"
	"testing"

	"github.com/topo/topo/internal/metrics"
	"github.com/topo/topo/internal/rig"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestUnanchoredTuplesThatABreakMayHaveLostAreCounted(t *testing.T) {
	const confirmed, blocking, queued = 0, 1, 2
	for victim, survivor := range []string{"leaf", "sender"} {
		t.Run(survivor, func(t *testing.T) {
			f, feed := newFixture(t, 2), make(chan int)
			sent := f.bolt("sender", topology.AddSpout(f.Topology, "source", spout.Chan(feed)).Shuffle(),
				func(c call, v int, out ints) error {
					out.EmitAnchored(c, v)
					if v == queued {
						out.Emit(c, v) // which is replayed, and so no loss
					}
					return nil
				})
			var blocked atomic.Bool
			f.bolt("leaf", sent.Shuffle(), func(c call, v int, _ ints) error {
				if v == blocking {
					blocked.Store(true)
					<-c.Context().Done()
				}
				return nil
			})
			f.startRig(rig.Config{Place: func(component string, _ int) int { return map[string]int{"leaf": 1}[component] }})
			feed <- confirmed
			rig.Eventually(t, "the first tuple", func() bool { return f.status("leaf").Acked == 1 })
			feed <- blocking
			rig.Eventually(t, "the second", blocked.Load)
			feed <- queued
			rig.Eventually(t, "the queue", func() bool { return f.leafQueue() == 3 })

			f.rig.Kill(victim)
			var lost uint64
			rig.Eventually(t, "the count", func() bool {
				for _, task := range f.rig.Reports()[1-victim].GetTasks() {
					lost += task.GetCounters()[metrics.UnanchoredLost]
				}
				return lost > 0
			})
			// The receiver knows that it has the blocking one.
			wantEqual(t, "tuples that may be lost", lost, map[string]uint64{"leaf": 1, "sender": 2}[survivor])
			f.rig.Kill(1 - victim)
		})
	}
}

func (f *fixture) leafQueue() (n uint64) {
	for _, task := range f.rig.Reports()[1].GetTasks() {
		n += task.GetQueued()
	}
	return n
}
