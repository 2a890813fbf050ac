// Package scheduler decides where topologies run. It is pure: a snapshot and the time go in, and changes come out,
// each with its reason. Equal inputs give equal plans.
//
// When a topology gets a new epoch is in plan.go, switch.go, failover.go and trouble.go. Where that epoch's tasks go
// is in place.go and the files that it uses.
package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// DrainGrace is how long past a drain's deadline a live supervisor has to stop its workers and say so.
	DrainGrace = 20 * time.Second

	defaultDrainTimeout = 30 * time.Second
)

// Plan is the next step towards what the topologies' owners want.
type Plan struct {
	// Changes holds at most one change for each topology.
	Changes []etcdstate.Change
	// Blocked says, by topology, why it is not placed as it asks.
	Blocked map[string]string
	// Wake is when to plan again if nothing changes before; zero for never.
	Wake time.Time
}

// Next plans from snap. lostAt comes from an Attendance; a host that is in neither is lost already.
//
// A placed topology is left alone until it is killed, its blueprint changes, or a host is lost, is closed, has a
// problem or joins for a once-per-host component.
func Next(snap *etcdstate.Snapshot, now time.Time, lostAt map[string]time.Time) Plan {
	p := newPlanner(snap, now, lostAt)
	for _, name := range slices.Sorted(maps.Keys(snap.Topologies)) {
		switch t, a := snap.Topologies[name], snap.Assignment(name); {
		case t.GetKill() != nil:
			p.kill(t, a)
		case snap.Frozen(name):
			p.Blocked[name] = snap.CheckReadable(name).Error()
		case a == nil:
			p.start(t)
		case snap.Pins[name] == nil:
			p.change(p.assign(t, a, "rebuilt its deleted pins"))
		case a.GetRetire() != nil:
			p.awaitDrain(t, a)
		case p.inDoubt(a), p.failOver(t, a), p.replaceUnstartable(t, a):
		case a.GetNext() != nil:
			p.awaitStaging(t, a)
		default:
			p.stage(t, a)
		}
	}
	p.tidy()
	return p.Plan
}

// DrainTimeout returns how long a drain of the graph may take unless its order says otherwise.
func DrainTimeout(g *topov1.Graph) time.Duration {
	if g.GetDrainTimeout() == nil {
		return defaultDrainTimeout
	}
	return g.GetDrainTimeout().AsDuration()
}

// NewDrain returns an order, given now, to drain within timeout.
func NewDrain(now time.Time, timeout time.Duration) *topov1.Drain {
	return &topov1.Drain{Since: timestamppb.New(now), Timeout: durationpb.New(timeout)}
}

// Deadline returns when a drain's time is up.
func Deadline(d *topov1.Drain) time.Time {
	return d.GetSince().AsTime().Add(d.GetTimeout().AsDuration())
}

type planner struct {
	Plan
	snap    *etcdstate.Snapshot
	now     time.Time
	lostAt  map[string]time.Time
	fleet   func() *fleet // most plans place nothing, and so never need it
	changed map[string]bool
}

func newPlanner(snap *etcdstate.Snapshot, now time.Time, lostAt map[string]time.Time) *planner {
	return &planner{
		Plan: Plan{Blocked: map[string]string{}}, snap: snap, now: now, lostAt: lostAt, changed: map[string]bool{},
		fleet: sync.OnceValue(func() *fleet { return newFleet(snap) }),
	}
}

// reached reports whether the time has come, and if it has not, asks to be woken then.
func (p *planner) reached(t time.Time) bool {
	if !p.now.Before(t) {
		return true
	}
	if p.Wake.IsZero() || t.Before(p.Wake) {
		p.Wake = t
	}
	return false
}

// change adds c to the plan, unless its topology has a change already.
//
// The room that c takes is booked at once. What it frees is not, since c may turn out to be stale.
func (p *planner) change(c etcdstate.Change) {
	if p.changed[c.Name] {
		return
	}
	p.changed[c.Name], p.Changes = true, append(p.Changes, c)
	if c.Assignment != nil {
		p.fleet().rebook(p.snap.Assignment(c.Name), c.Assignment)
	}
}

// draft places b as the next epoch of t.
func (p *planner) draft(t *privatepb.Topology, r request, reason string) (*topov1.Assignment, error) {
	a, err := p.fleet().place(r)
	if err != nil {
		return nil, err
	}
	a.Deployment, a.Since, a.Reason = t.GetDeployment(), timestamppb.New(p.now), reason
	// etcd's revision goes on growing even where the pins do not: after a restore from a backup that bumps it.
	a.Epoch = max(r.pins.GetEpoch()+1, uint64(p.snap.Revision))
	return a, nil
}

func (p *planner) start(t *privatepb.Topology) {
	a, err := p.draft(t, request{blueprint: etcdstate.BlueprintOf(t), pins: p.snap.Pins[t.GetName()]}, "it was submitted")
	if err != nil {
		p.Blocked[t.GetName()] = "cannot be placed: " + err.Error()
		return
	}
	p.change(p.assign(t, a, "placed "+describe(a)))
}

// assign returns the change that replaces t's assignment with a, and keeps its pins in step.
func (p *planner) assign(t *privatepb.Topology, a *topov1.Assignment, reason string) etcdstate.Change {
	pins := p.pinsAfter(t.GetName(), a)
	pins.Epoch = max(pins.GetEpoch(), a.GetEpoch(), a.GetNext().GetEpoch())
	pins.Components = remember(pins.GetComponents(), a)
	pins.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pins.GetHosts(), a.GetHosts()))))
	return etcdstate.Change{Name: t.GetName(), Reason: reason, Assignment: a, Pins: pins}
}

func describe(a *topov1.Assignment) string {
	return fmt.Sprintf("epoch %d on %s, because %s", a.GetEpoch(), some(a.GetHosts()), a.GetReason())
}

// kill removes t once there is no worker left to wait for.
func (p *planner) kill(t *privatepb.Topology, a *topov1.Assignment) {
	ends := make([]*topov1.WorkerEnd, len(a.GetHosts()))
	for i, host := range a.GetHosts() {
		if ends[i] = p.snap.Notice(t.GetName(), i).GetEnd(); ends[i] != nil {
			continue
		}
		giveUp, why := Deadline(t.GetKill()).Add(DrainGrace), "did not answer"
		if p.snap.Hosts[host] == nil {
			giveUp, why = Deadline(t.GetKill()), "is lost"
		}
		if !p.reached(giveUp) {
			return
		}
		ends[i] = p.presumedEnd(t, i, host, "its supervisor "+why+"; if it still runs, it is stopped as soon as it can be reached")
	}
	if p.snap.AssignmentIsLost(t.GetName()) {
		ends = []*topov1.WorkerEnd{{Detail: "its assignment could not be read, so no worker was waited for"}}
	}
	outcome := &topov1.KillOutcome{Deployment: t.GetDeployment(), Time: timestamppb.New(p.now), Workers: ends}
	pins := p.pinsAfter(t.GetName(), nil)
	pins.Components = remember(pins.GetComponents(), a) // the stored ones may have been unreadable
	p.change(etcdstate.Change{Name: t.GetName(), Reason: "killed", Killed: outcome, Pins: pins})
}
