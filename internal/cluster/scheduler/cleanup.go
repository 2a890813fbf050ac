package scheduler

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	keepKillOutcomes = time.Hour
	// maxRetirements bounds how many names one plan retires, so that a failover never waits behind thousands of writes.
	maxRetirements = 64
)

// cleanUp removes the keys that ended topologies leave behind.
func (p *planner) cleanUp() {
	for _, name := range namesIf(p.snap.Assignments, p.ended) { // the topology's own key was deleted by hand
		outcome := &topov1.KillOutcome{Deployment: p.snap.Assignments[name].GetDeployment(), Time: timestamppb.New(p.now)}
		p.change(etcdstate.Change{Name: name, Reason: "removed what was left of a deleted topology", Killed: outcome})
	}
	hasOrphans := func(name string) bool { return len(p.snap.Pins[name].GetOrphans()) > 0 }
	for _, name := range namesIf(p.snap.Pins, hasOrphans) {
		if p.snap.CheckReadable(name) == nil {
			p.forgetOrphans(name)
		}
	}
	for _, name := range namesIf(p.snap.Kills, p.ended) {
		if p.reached(p.snap.Kills[name].GetTime().AsTime().Add(keepKillOutcomes)) {
			p.change(etcdstate.Change{Name: name, Reason: "forgot an old kill", ForgetKill: true})
		}
	}
	unused := namesIf(p.snap.Pins, func(name string) bool { return p.ended(name) && p.snap.Kills[name] == nil && !hasOrphans(name) })
	for _, name := range unused[:min(len(unused), maxRetirements)] {
		p.change(etcdstate.Change{Name: name, Reason: "retired the pins of a killed topology", Retire: true})
	}
}

func (p *planner) ended(name string) bool { return p.snap.Topologies[name] == nil }

// namesIf returns the keys of m that pass the test, sorted.
func namesIf[V any](m map[string]V, test func(name string) bool) (names []string) {
	for name := range m {
		if test(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
