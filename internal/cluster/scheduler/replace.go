package scheduler

// When one epoch replaces another, the old workers' notices are deleted. This file copies the facts that must outlive
// them.

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// keptDrains and keptEnds bound an assignment's list of incomplete drains, and the workers listed for each. An upgrade
// that is undone can add two drains.
const (
	keptDrains = 4
	keptEnds   = 8
)

// stoppedUndrained describes the end of a healthy worker that had no chance to drain.
const stoppedUndrained = "it was stopped, since a drain needs every worker"

// replace returns the change that puts next in the place of a. undrained lists the workers that did not finish a drain
// or never began one. replace records them in next, for any command that is waiting for the switch.
//
// A worker of a that is still running can no longer report what it loses. So the change also records a loss for each of
// its spouts that cannot replay.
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

// presumedEnd describes the end of a worker whose supervisor has not reported one.
func (p *planner) presumedEnd(t *privatepb.Topology, worker int, host, detail string) *topov1.WorkerEnd {
	return &topov1.WorkerEnd{
		Index: uint32(worker), Host: host, Detail: detail, CannotReplay: len(p.snap.Notice(t.GetName(), worker).GetCannotReplay()) > 0,
	}
}

// abridge returns the first few ends, followed by one entry that sums up the rest.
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
