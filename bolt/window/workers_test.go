package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

// The events are out of order by less than the watermarks' delay, so none is late, whatever the timing.
func TestWindowsSurviveKilledWorkers(t *testing.T) {
	const rounds, each, delay, partitions = 3, 600, 10, 3
	for _, m := range []model{{Kind: "sliding", Size: 20, Step: 6}, {Kind: "session", Size: 4, Step: 4}} {
		t.Run(m.Kind, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, t.TempDir(), topology.Checkpoints(t.TempDir()), topology.CheckpointEvery(seconds(1)/20))
			p := newTopic(partitions)
			in := timed(j.read(p, delay, topology.Tasks(2), topology.IdleAfter(seconds(3600))))
			noteOutput(j, window.Aggregate(j.Topology, "windows", in, m.shape(),
				window.Collect(func(events []event) []int { return sortedIDs(modelWindow{events: events}) }), topology.Tasks(4)))
			j.addLedger()
			r := rig.Start(t, j.Topology, rig.Config{Workers: 3})

			var events []event
			random := rand.New(rand.NewPCG(3, 4))
			for round := range rounds {
				before := len(j.all())
				for range each {
					e := event{len(events), fmt.Sprint(random.IntN(9)), second(len(events)/2 - random.IntN(delay))}
					p.add(e.ID%partitions, e)
					events = append(events, e)
				}
				poll.Until(t, "more windows", func() bool { return len(j.all()) > before })
				r.Kill(round)
				r.Restart(round)
			}
			var want []string
			for _, w := range m.windows(events) {
				want = append(want, w.line(sortedIDs(w)))
			}
			p.setEnded(true)
			poll.Until(t, "the spouts' end", func() bool { return finished(r) == 2 })
			r.Drain()
			j.want(want...)
		})
	}
}

func sortedIDs(w modelWindow) []int {
	return slices.Sorted(slices.Values(w.ids(func(event) bool { return true })))
}

func finished(r *rig.Rig) (spouts int) {
	for _, task := range r.Tasks() {
		if task.Component == "source" && task.Finished {
			spouts++
		}
	}
	return spouts
}
