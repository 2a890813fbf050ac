package scheduler

// Queries that nimbus makes before it stores a request, and to list the cluster's hosts. They change nothing.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Preview returns the epoch that t would get now with the given pins, or an error that says why it cannot be placed. t
// may be new, or a running topology with a changed blueprint.
func Preview(snap *etcdstate.Snapshot, t *privatepb.Topology, pins *privatepb.Pins) (*topov1.Assignment, error) {
	if err := snap.CheckReadable(t.GetName()); err != nil {
		return nil, err
	}
	r := request{blueprint: etcdstate.BlueprintOf(t), pins: pins}
	if a := snap.Assignment(t.GetName()); a.GetDeployment() == t.GetDeployment() {
		r.previous = a
	}
	return newPlanner(snap, time.Time{}, nil).nextEpoch(t, r, "")
}

// CheckDrain returns an error if some topology could not be moved off the host now.
func CheckDrain(snap *etcdstate.Snapshot, host string) error {
	f := newFleet(snap)
	if !f.closed[host] {
		f.closed[host], f.closing = true, host
	}
	for _, name := range TopologiesOn(snap, host) {
		a := snap.Assignment(name)
		if snap.Topologies[name].GetKill() != nil {
			continue
		}
		if err := snap.CheckReadable(name); err != nil {
			return err
		}
		for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
			if want := c.GetPlacement(); want != nil && !want.GetEachHost() && slices.Contains(taskHosts(a, c.GetName()), host) {
				return fmt.Errorf("component %s of %s is pinned there, with its files; kill that topology first, "+
					"and submit it with --forget-hosts to start over on another host", c.GetName(), name)
			}
		}
		next, err := f.place(request{blueprint: a.GetBlueprint(), previous: a, pins: snap.Pins[name]})
		if err != nil {
			return fmt.Errorf("%s cannot be placed without it: %w", name, err)
		}
		f.rebook(a, next)
	}
	return nil
}

// TopologiesOn returns the sorted names of the topologies that have running or staged workers on the host.
func TopologiesOn(snap *etcdstate.Snapshot, host string) []string {
	return namesIf(snap.Topologies, func(name string) bool {
		a := snap.Assignment(name)
		return slices.Contains(a.GetHosts(), host) || slices.Contains(a.GetNext().GetHosts(), host)
	})
}

// Nodes describes every host that is live, is cordoned or has workers, and every host that has had a worker and so may
// hold dead letters. The result is sorted by id.
func Nodes(snap *etcdstate.Snapshot) []*topov1.Node {
	nodes := map[string]*topov1.Node{}
	node := func(id string) *topov1.Node {
		if nodes[id] == nil {
			nodes[id] = &topov1.Node{Host: &topov1.Host{Id: id}, Claimed: &topov1.Resources{}}
		}
		return nodes[id]
	}
	for id, h := range snap.Hosts {
		node(id).Host, node(id).Live, node(id).Unreachable = h, true, snap.Unreachable(id)
	}
	for id, cordon := range snap.Cordons {
		node(id).Cordon = cordon
	}
	for _, pins := range snap.Pins {
		for _, id := range pins.GetHosts() {
			node(id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snap.Topologies)) {
		for id, u := range usage(etcdstate.Epochs(snap.Assignment(name))...) {
			n := node(id)
			n.Topologies = append(n.Topologies, name)
			n.Workers += uint32(u.workers)
			n.Tasks += uint32(u.tasks)
			n.Claimed.CpuMillis += uint64(u.claimed.cpu)
			n.Claimed.MemoryBytes += uint64(u.claimed.memory)
		}
	}
	return slices.SortedFunc(maps.Values(nodes), func(a, b *topov1.Node) int {
		return cmp.Compare(a.GetHost().GetId(), b.GetHost().GetId())
	})
}
