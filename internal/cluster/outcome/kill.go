package outcome

import (
	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Kill returns a copy of a stored outcome with the totals and the summary filled in. If no worker could count its
// unacked records, Unacked is nil rather than 0.
func Kill(name string, stored *topov1.KillOutcome) *topov1.KillOutcome {
	k := proto.CloneOf(stored)
	for _, w := range k.GetWorkers() {
		w.Exact = w.GetExact() || w.GetDrained()
	}
	d := sumDrain(k.GetWorkers())
	k.Drained, k.Exact, k.Unacked, k.Lost, k.Notes = len(d.notes) == 0, d.exact, nil, d.lost, d.notes
	if d.exact || d.unacked > 0 {
		k.Unacked = &d.unacked
	}
	k.Summary = name + " killed before it had drained; " + d.left()
	if k.GetDrained() {
		k.Summary = name + " killed: it drained, and left nothing unacked"
	}
	return k
}
