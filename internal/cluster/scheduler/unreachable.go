package scheduler

// A host that holds its lease but does not answer nimbus can start workers, but nobody could see how they fare, and
// other workers probably cannot reach them. So a new epoch avoids the host, except for the tasks that are pinned there.
// An epoch is never replaced for this reason alone, because the fault may be on nimbus's side.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// place is pack, with an error that names the unreachable hosts if they are why the topology does not fit. A failover
// that fits nowhere else stays on the unreachable hosts that the topology has already, so that the stream resumes.
func (f *fleet) place(r request) (*topov1.Assignment, error) {
	a, err := f.pack(r)
	if err == nil || len(f.unreachable) == 0 {
		return a, err
	}
	relaxed := *f
	relaxed.unreachable = maps.Clone(f.unreachable)
	if r.failover {
		maps.DeleteFunc(relaxed.unreachable, func(id string, _ bool) bool { return slices.Contains(r.previous.GetHosts(), id) })
		if a, err := relaxed.pack(r); err == nil {
			return a, nil
		}
	}
	relaxed.unreachable = nil
	a, err = relaxed.pack(r)
	if err != nil {
		return nil, err
	}
	if err := f.checkReachable(a); err != nil {
		return nil, fmt.Errorf("%w, or add a host", err)
	}
	return a, nil // pack is greedy, and has found by chance what it missed at first
}

// CheckReachable returns an error if an epoch has workers on a host that does not answer nimbus, as it does if tasks are
// pinned there.
func CheckReachable(snap *etcdstate.Snapshot, a *topov1.Assignment) error {
	return newFleet(snap).checkReachable(a)
}

func (f *fleet) checkReachable(a *topov1.Assignment) error {
	var needed []string
	for _, h := range f.live {
		if f.unreachable[h.GetId()] && slices.Contains(a.GetHosts(), h.GetId()) {
			needed = append(needed, h.GetId()+" at "+h.GetAddress())
		}
	}
	if needed == nil {
		return nil
	}
	return advice.Errorf("it needs a host that does not answer nimbus (%s); check that supervisor's %s and the firewall",
		listSome(needed), advice.Remedy(advice.Advertise))
}

// NextAmid is [Next] for a cluster in which some hosts are so new that nimbus does not know yet whether they answer. A
// failover avoids them. Any other placement waits, so that it can spread over those that do answer. The caller must
// plan again when it knows more.
func NextAmid(snap *etcdstate.Snapshot, now time.Time, lostAt map[string]time.Time, untried []string) Plan {
	if len(untried) == 0 {
		return Next(snap, now, lostAt)
	}
	avoid := func(host string) bool { return snap.Unreachable(host) || slices.Contains(untried, host) }
	plan := Next(snap.WithUnreachable(avoid), now, lostAt)
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c etcdstate.Change) bool {
		old := snap.Assignment(c.Name)
		underWay := old.GetNext() != nil || len(c.AbsentHosts) > 0 // a switch that is placed already, or a failover
		return c.Assignment != nil && !underWay
	})
	return plan
}
