package scheduler

// What is kept of an epoch when another replaces it, and its workers' notices are deleted.

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These bound an assignment's record of incomplete drains. An upgrade that is undone has two.
const (
	keptDrains = 4
	keptEnds   = 8
)

// stoppedUndrained is the detail of the end of a worker that was well.
const stoppedUndrained = "it was stopped, since a drain needs every worker"

// replace returns the change that puts next, which it completes, in the place of a. undrained has the workers that did
// not finish a drain, or had none. They go on record for any command that is waiting for a switch.
//
// A worker of a that has not ended can no longer report what it loses, so its spouts that cannot replay go on record here.
func (p *planner) replace(t *privatepb.Topology, a, next *topov1.Assignment, reason string, undrained []*topov1.WorkerEnd) etcdstate.Change {
	drains := slices.Clone(a.GetIncompleteDrains())
	if len(undrained) > 0 {
		drains = append(drains, &topov1.IncompleteDrain{
			NextEpoch: next.GetEpoch(), Revision: a.GetBlueprint().GetRevision(), NextRevision: next.GetBlueprint().GetRevision(),
			Workers: abridge(undrained),
		})
	}
	next.IncompleteDrains = drains[max(0, len(drains)-keptDrains):]
	c := p.assign(t, next, reason)

	var lost []*topov1.Loss
	for i := range a.GetHosts() {
		lost = losses.AtExit(lost, a.GetEpoch(), p.snap.Notice(t.GetName(), i).GetCannotReplay(), nil, timestamppb.New(p.now))
	}
	c.Topology = losses.Record(t, lost)
	return c
}

// presumedEnd returns the end of a worker whose supervisor has given none.
func (p *planner) presumedEnd(t *privatepb.Topology, worker int, host, detail string) *topov1.WorkerEnd {
	return &topov1.WorkerEnd{
		Index: uint32(worker), Host: host, Detail: detail, CannotReplay: len(p.snap.Notice(t.GetName(), worker).GetCannotReplay()) > 0,
	}
}

// abridge returns the first few ends, and one that adds up the rest.
func abridge(ends []*topov1.WorkerEnd) []*topov1.WorkerEnd {
	if len(ends) <= keptEnds+1 {
		return ends
	}
	rest := &topov1.WorkerEnd{Exact: true, Detail: fmt.Sprintf("%d more workers did not drain", len(ends)-keptEnds)}
	for _, end := range ends[keptEnds:] {
		rest.Unacked += end.GetUnacked()
		rest.Lost += end.GetLost()
		rest.Exact, rest.CannotReplay = rest.GetExact() && end.GetExact(), rest.GetCannotReplay() || end.GetCannotReplay()
	}
	return append(ends[:keptEnds:keptEnds], rest)
}
