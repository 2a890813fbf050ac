package scheduler

import (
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
	// An orphan is left to its own supervisor if that is live when it is this old: long enough for the lease of one
	// that was dead all along to have ended.
	orphanTrusted = time.Minute
	// orphanForgotten is how long an orphan is hunted on a host that stays lost.
	orphanForgotten = 7 * 24 * time.Hour
	// maxOrphans bounds a name's value in etcd. The oldest go first.
	maxOrphans = 2 * etcdstate.MaxWorkers
)

// lost reports whether a host has been absent for too long, and asks to be woken when it will have been.
func (p *planner) lost(host string) bool {
	return p.absent(host) && p.reached(p.lostAt[host])
}

// inDoubt reports whether one of a's hosts is absent but not yet lost. Until that is settled nothing is decided.
func (p *planner) inDoubt(present *topov1.Assignment) (doubt bool) {
	for _, a := range etcdstate.Epochs(present) {
		for _, host := range a.GetHosts() {
			doubt = p.absent(host) && !p.lost(host) || doubt
		}
	}
	return doubt
}

// strands returns the absent hosts on which a has tasks that could run elsewhere.
func (p *planner) strands(a *topov1.Assignment) (hosts []string) {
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
	lost := p.strands(a)
	if len(lost) == 0 {
		return false
	}
	reason, whose := fmt.Sprintf("host %s is lost", lost[0]), "its"
	if len(lost) > 1 {
		reason, whose = fmt.Sprintf("hosts %s are lost", some(lost)), "their"
	}
	if component := p.indispensable(a); component != "" {
		p.Blocked[t.GetName()] = fmt.Sprintf("%s, but nothing is moved: no tuple could flow without component %s, "+
			"which stays with its files until that supervisor is back", reason, component)
		return false
	}
	next, err := p.draft(t, request{blueprint: a.GetBlueprint(), previous: a, pins: p.snap.Pins[t.GetName()]}, reason)
	if err != nil {
		p.Blocked[t.GetName()] = fmt.Sprintf("%s, but %s tasks cannot be placed: %v", reason, whose, err)
		return false
	}
	next.Failure = a.GetFailure()
	c := p.replace(t, a, next, "failed over to "+describe(next), p.failoverEnds(t, a))
	c.Presumes = lost
	p.change(c)
	return true
}

// failoverEnds returns the ends of a's workers, none of which drains in a failover. Those on lost hosts come first.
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

// indispensable returns a component that is pinned to absent hosts alone, if every spout is or feeds such a one. A
// failover could then do only harm: the workers there may be well, with just their supervisor gone.
func (p *planner) indispensable(a *topov1.Assignment) (component string) {
	stuckOn := map[string]string{} // by component, the absent one that it is or feeds
	for _, c := range slices.Backward(a.GetBlueprint().GetGraph().GetComponents()) {
		if c.GetPlacement() != nil && !slices.ContainsFunc(taskHosts(a, c.GetName()), p.present) {
			stuckOn[c.GetName()] = c.GetName()
		}
		if component = stuckOn[c.GetName()]; component == "" && len(c.GetInputs()) == 0 {
			return ""
		}
		for _, in := range c.GetInputs() {
			if component != "" {
				stuckOn[in.GetComponent()] = component
			}
		}
	}
	return component
}

// pinsAfter returns a copy of a name's pins for when next, which may be nil, has replaced its assignment. The workers
// of the epochs that end with that are orphans, unless they are known to have stopped.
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
