package topology_test

import (
	"sync/atomic"
	"testing"

	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestUnanchoredTuplesThatABreakMayHaveLostAreCounted(t *testing.T) {
	const confirmed, blocking, queued = 0, 1, 2
	f, feed, resume := newFixture(t, 2), make(chan int), make(chan struct{})
	sent := f.bolt("sender", topology.AddSpout(f.Topology, "source", spout.Chan(feed)).Shuffle(),
		func(c call, v int, out ints) error {
			out.EmitAnchored(c, v)
			if v != blocking {
				out.Emit(c, v) // which is replayed, and so no loss
			}
			return nil
		})
	var blocked atomic.Bool
	f.bolt("leaf", sent.Shuffle(), func(_ call, v int, _ ints) error {
		if v == blocking {
			blocked.Store(true)
			<-resume
		}
		return nil
	})
	f.startRig(rig.Config{Proxied: true, Place: func(component string, _ int) int { return map[string]int{"leaf": 1}[component] }})
	report := func(component string) *topov1.TaskReport {
		for _, task := range f.rig.Tasks() {
			if task.GetComponent() == component {
				return task
			}
		}
		return nil
	}
	lost := func(component string) uint64 { return report(component).GetCounters()[metrics.UnanchoredLost] }

	feed <- confirmed
	poll.Until(t, "the ack, which follows the credit", func() bool { return f.status("source").Acked == 1 })
	feed <- blocking
	poll.Until(t, "the second value", blocked.Load)
	feed <- queued
	poll.Until(t, "the queue", func() bool { return report("leaf").GetQueued() == 3 })
	f.rig.Cut(1)
	poll.Until(t, "the counts", func() bool { return lost("sender") > 0 && lost("leaf") > 0 })
	wantEqual(t, "tuples that the sender has had no credit for", lost("sender"), 2)
	wantEqual(t, "tuples that the receiver has dropped", lost("leaf"), 1)
	close(resume)
	f.drain()
}
