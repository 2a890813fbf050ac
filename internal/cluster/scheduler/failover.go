package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// An orphan is a worker of a past epoch that is not known to have stopped. orphanTrusted is the age at which nimbus
	// leaves an orphan to its supervisor, if that supervisor is live. By then the lease of a supervisor that was dead
	// all along has ended.
	orphanTrusted = time.Minute
	// orphanForgotten is how long nimbus tries to fence an orphan on a host that stays lost.
	orphanForgotten = 7 * 24 * time.Hour
	// maxOrphans bounds the size of a topology's pins in etcd. The oldest orphans are dropped first.
	maxOrphans = 2 * etcdstate.MaxWorkers
)

// lost reports whether a host has been absent for too long. If it is absent but not yet lost, the plan asks to be made
// again when it will be.
func (p *planner) lost(host string) bool {
	return p.absent(host) && p.reached(p.lostAt[host])
}

// inDoubt reports whether one of the assignment's hosts is absent but not yet lost. The topology is left unchanged
// until the host returns or is lost.
func (p *planner) inDoubt(present *topov1.Assignment) (doubt bool) {
	for _, a := range etcdstate.Epochs(present) {
		for _, host := range a.GetHosts() {
			doubt = p.absent(host) && !p.lost(host) || doubt
		}
	}
	return doubt
}

// strandedOn returns the absent hosts on which a has tasks that could run elsewhere.
func (p *planner) strandedOn(a *topov1.Assignment) (hosts []string) {
	if !slices.ContainsFunc(a.GetHosts(), p.absent) {
		return nil
	}
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		if c.GetPlacement() == nil {
			hosts = append(hosts, slices.DeleteFunc(taskHosts(a, c.GetName()), p.present)...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (p *planner) absent(host string) bool  { return p.snap.Hosts[host] == nil }
func (p *planner) present(host string) bool { return p.snap.Hosts[host] != nil }

// failOver replaces an epoch that has tasks on lost hosts, and reports whether it did. There is no drain, which could
// not finish, and no staging, since the stream has stopped already.
func (p *planner) failOver(t *privatepb.Topology, a *topov1.Assignment) bool {
	lost := p.strandedOn(a)
	if len(lost) == 0 {
		return false
	}
	reason, whose := fmt.Sprintf("host %s is lost", lost[0]), "its"
	if len(lost) > 1 {
		reason, whose = fmt.Sprintf("hosts %s are lost", listSome(lost)), "their"
	}
	if component := p.blockingComponent(a); component != "" {
		p.Blocked[t.GetName()] = fmt.Sprintf("%s, but nothing is moved: no tuple could flow without component %s, "+
			"which stays with its files until that supervisor is back", reason, component)
		return false
	}
	next, err := p.nextEpoch(t, request{blueprint: a.GetBlueprint(), previous: a, pins: p.snap.Pins[t.GetName()], failover: true}, reason)
	if err != nil {
		p.Blocked[t.GetName()] = fmt.Sprintf("%s, but %s tasks cannot be placed: %v", reason, whose, err)
		return false
	}
	next.Failure = a.GetFailure()
	c := p.replace(t, a, next, "failed over to "+describe(next), p.failoverEnds(t, a))
	c.AbsentHosts = lost
	p.change(c)
	return true
}

// failoverEnds describes how a's workers end in a failover, where none drains. The workers on lost hosts come first.
func (p *planner) failoverEnds(t *privatepb.Topology, a *topov1.Assignment) []*topov1.WorkerEnd {
	var lost, stopped []*topov1.WorkerEnd
	for i, host := range a.GetHosts() {
		if p.absent(host) {
			lost = append(lost, p.presumedEnd(t, i, host, fmt.Sprintf("host %s is lost", host)))
		} else {
			stopped = append(stopped, p.presumedEnd(t, i, host, stoppedUndrained))
		}
	}
	return append(lost, stopped...)
}

// blockingComponent returns a component that is pinned only to absent hosts, if every spout is or feeds such a
// component. Otherwise it returns "". No tuple could flow after a failover in that case, while the present workers may
// still be running with only their supervisor gone.
func (p *planner) blockingComponent(a *topov1.Assignment) (component string) {
	stuckOn := map[string]string{} // maps a component to the absent component that it is or feeds
	for _, c := range slices.Backward(a.GetBlueprint().GetGraph().GetComponents()) {
		if c.GetPlacement() != nil && !slices.ContainsFunc(taskHosts(a, c.GetName()), p.present) {
			stuckOn[c.GetName()] = c.GetName()
		}
		if component = stuckOn[c.GetName()]; component == "" && len(c.GetInputs()) == 0 {
			return ""
		}
		for _, in := range c.GetInputs() {
			stuckOn[in.GetComponent()] = cmp.Or(component, stuckOn[in.GetComponent()])
		}
	}
	return component
}

// pinsAfter returns a copy of a topology's pins as they should be once next, which may be nil, has replaced its
// assignment. The workers of the epochs that end become orphans, unless they are known to have stopped.
func (p *planner) pinsAfter(name string, next *topov1.Assignment) *privatepb.Pins {
	pins := &privatepb.Pins{}
	proto.Merge(pins, p.snap.Pins[name])
	for _, a := range etcdstate.Epochs(p.snap.Assignment(name)) {
		if a.GetEpoch() == next.GetEpoch() || a.GetEpoch() == next.GetNext().GetEpoch() {
			continue
		}
		for i, host := range a.GetHosts() {
			if n := p.snap.NoticeIn(name, a, i); n.GetAddress() != "" && n.GetEnd() == nil {
				pins.Orphans = append(pins.Orphans, &privatepb.Orphan{
					Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Host: host, Address: n.GetAddress(),
					Since: timestamppb.New(p.now),
				})
			}
		}
	}
	pins.Orphans = pins.GetOrphans()[max(0, len(pins.GetOrphans())-maxOrphans):]
	return pins
}

func (p *planner) forgetOrphans(name string) {
	old := p.snap.Pins[name]
	orphans := slices.DeleteFunc(slices.Clone(old.GetOrphans()), func(o *privatepb.Orphan) bool {
		keep := orphanForgotten
		if p.present(o.GetHost()) {
			keep = orphanTrusted
		}
		return p.reached(o.GetSince().AsTime().Add(keep))
	})
	if len(orphans) < len(old.GetOrphans()) {
		pins := proto.CloneOf(old)
		pins.Orphans = orphans
		p.change(etcdstate.Change{Name: name, Reason: "forgot workers of past epochs", Pins: pins})
	}
}
