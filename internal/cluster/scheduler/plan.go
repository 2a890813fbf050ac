// Package scheduler decides where topologies run. It does no I/O: it takes a snapshot of the cluster and the time, and
// returns changes, each with a reason. Equal inputs give equal plans.
//
// plan.go, switch.go, failover.go and hostproblems.go decide when a topology gets a new epoch, which is one placement
// of its tasks. place.go decides where the tasks go, with the help of fleet.go, unreachable.go, pin.go, layout.go and
// locality.go.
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
	// DrainGrace is how long after a drain's deadline a live supervisor has to stop its workers and report that.
	DrainGrace = 20 * time.Second

	defaultDrainTimeout = 30 * time.Second
)

// Plan is the next step towards the state that the topologies' owners have asked for.
type Plan struct {
	// Changes holds at most one change for each topology.
	Changes []etcdstate.Change
	// Blocked maps a topology's name to the reason why it is not placed as requested.
	Blocked map[string]string
	// Wake is when to plan again if the cluster has not changed by then. Zero means never.
	Wake time.Time
}

// Next returns the plan for snap. lostAt comes from [HostTracker.Observe]. A host that is in neither snap nor lostAt
// counts as lost.
//
// A placed topology is left alone until it is killed, its blueprint changes, or one of its hosts is lost, is cordoned
// or has a problem. A new host also moves a topology that has a once-per-host component.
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
	p.cleanUp()
	return p.Plan
}

// DrainTimeout returns how long a drain of the graph may take, unless the order to drain has a timeout of its own.
func DrainTimeout(g *topov1.Graph) time.Duration {
	if g.GetDrainTimeout() == nil {
		return defaultDrainTimeout
	}
	return g.GetDrainTimeout().AsDuration()
}

// NewDrain returns an order to drain within timeout from now.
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
	fleet   func() *fleet // built lazily, because most plans place nothing
	changed map[string]bool
}

func newPlanner(snap *etcdstate.Snapshot, now time.Time, lostAt map[string]time.Time) *planner {
	return &planner{
		Plan: Plan{Blocked: map[string]string{}}, snap: snap, now: now, lostAt: lostAt, changed: map[string]bool{},
		fleet: sync.OnceValue(func() *fleet { return newFleet(snap) }),
	}
}

// reached reports whether time t has come. If it has not, the plan asks to be made again at t.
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
// The resources that c needs are booked at once. The resources that it frees are not released, because the commit of c
// may fail as stale while the plan's other changes succeed.
func (p *planner) change(c etcdstate.Change) {
	if p.changed[c.Name] {
		return
	}
	p.changed[c.Name], p.Changes = true, append(p.Changes, c)
	if c.Assignment != nil {
		p.fleet().rebook(p.snap.Assignment(c.Name), c.Assignment)
	}
}

// nextEpoch places r's blueprint, and returns the result as the next epoch of t.
func (p *planner) nextEpoch(t *privatepb.Topology, r request, reason string) (*topov1.Assignment, error) {
	a, err := p.fleet().place(r)
	if err != nil {
		return nil, err
	}
	a.Deployment, a.Since, a.Reason = t.GetDeployment(), timestamppb.New(p.now), reason
	// Epochs must only grow. A restore of etcd from a backup takes the pins back in time, but can bump etcd's revision,
	// so the revision is a second lower bound.
	a.Epoch = max(r.pins.GetEpoch()+1, uint64(p.snap.Revision))
	return a, nil
}

func (p *planner) start(t *privatepb.Topology) {
	a, err := p.nextEpoch(t, request{blueprint: etcdstate.BlueprintOf(t), pins: p.snap.Pins[t.GetName()]}, "it was submitted")
	if err != nil {
		p.Blocked[t.GetName()] = "cannot be placed: " + err.Error()
		return
	}
	p.change(p.assign(t, a, "placed "+describe(a)))
}

// assign returns the change that replaces t's assignment with a, and updates t's pins to match.
func (p *planner) assign(t *privatepb.Topology, a *topov1.Assignment, reason string) etcdstate.Change {
	pins := p.pinsAfter(t.GetName(), a)
	pins.Epoch = max(pins.GetEpoch(), a.GetEpoch(), a.GetNext().GetEpoch())
	pins.Components = updatePins(pins.GetComponents(), a)
	pins.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pins.GetHosts(), a.GetHosts()))))
	return etcdstate.Change{Name: t.GetName(), Reason: reason, Assignment: a, Pins: pins}
}

func describe(a *topov1.Assignment) string {
	return fmt.Sprintf("epoch %d on %s, because %s", a.GetEpoch(), listSome(a.GetHosts()), a.GetReason())
}

// kill removes t once every worker has ended or is no longer worth waiting for.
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
	pins.Components = updatePins(pins.GetComponents(), a) // the stored pins may have been unreadable
	p.change(etcdstate.Change{Name: t.GetName(), Reason: "killed", Killed: outcome, Pins: pins})
}
