package supervisor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// assigned returns the workers that snap gives to the host, in present and in staged epochs. It leaves out the
// topologies that are frozen.
func assigned(snap *etcdstate.Snapshot, host string) map[workerID]*privatepb.WorkerSpec {
	specs := map[workerID]*privatepb.WorkerSpec{}
	for name, t := range snap.Topologies {
		present := snap.Assignment(name)
		if snap.Frozen(name) {
			continue
		}
		for _, a := range etcdstate.Epochs(present) {
			staged := a != present
			if staged && t.GetKill() != nil {
				continue
			}
			for i, h := range a.GetHosts() {
				if h == host {
					spec := specOf(snap, t, a, i)
					spec.Staged, specs[idOf(spec)] = staged, spec
				}
			}
		}
	}
	return specs
}

// frozen reports whether a worker must be left as it is because one of its topology's keys cannot be read. A worker
// whose epoch is known to be over is stopped regardless.
func frozen(snap *etcdstate.Snapshot, id workerID) bool {
	return snap.Frozen(id.topology) && id.epoch >= snap.Assignment(id.topology).GetEpoch()
}

// specOf describes one worker of an epoch of t.
func specOf(snap *etcdstate.Snapshot, t *privatepb.Topology, a *topov1.Assignment, index int) *privatepb.WorkerSpec {
	graph := a.GetBlueprint().GetGraph()
	spec := &privatepb.WorkerSpec{
		Orders: &privatepb.Orders{
			Topology: t.GetName(), Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Worker: uint32(index),
			Fingerprint: graph.GetFingerprint(), ClusterId: snap.Cluster.GetId(),
			Tasks: a.GetTasks(), Activity: topov1.Activity_ACTIVITY_ACTIVE,
			Checkpoints: release.CheckpointOrders(t, snap.Histories[t.GetName()], a.GetBlueprint()),
		},
		Program:      a.GetBlueprint().GetProgram(),
		DrainTimeout: durationpb.New(scheduler.DrainTimeout(graph)),
		Drain:        cmp.Or(t.GetKill(), a.GetRetire()),
		AllLocal:     !slices.ContainsFunc(a.GetHosts(), func(h string) bool { return h != a.GetHosts()[index] }),
	}
	if graph.GetCheckpointed() {
		spec.Orders.Checkpoints.Hosts = a.GetHosts()
	}
	if t.GetInactive() {
		spec.Orders.Activity = topov1.Activity_ACTIVITY_INACTIVE
	}
	for i := range a.GetHosts() {
		spec.Orders.Workers = append(spec.Orders.Workers, snap.NoticeIn(t.GetName(), a, i).GetAddress())
	}
	for _, c := range graph.GetComponents() {
		if len(c.GetInputs()) == 0 {
			spec.Spouts = append(spec.Spouts, c.GetName())
		}
	}
	return spec
}

// successors returns the number of tasks of each component in the epoch that replaces a worker's epoch, or nil if no
// epoch does.
func successors(snap *etcdstate.Snapshot, id workerID) map[string]uint32 {
	a := snap.Assignment(id.topology)
	if a.GetRetire() != nil {
		if a.GetBlueprint().GetGraph().GetCheckpointed() != a.GetNext().GetBlueprint().GetGraph().GetCheckpointed() {
			// A spout with state does not join a consumer group, and a membership that was kept for it would block its
			// commits.
			return nil
		}
		a = a.GetNext()
	}
	if a.GetEpoch() <= id.epoch || snap.Topologies[id.topology].GetKill() != nil {
		return nil
	}
	counts := map[string]uint32{}
	for component, tasks := range a.GetTasks() {
		counts[component] = uint32(len(tasks.GetWorkers()))
	}
	return counts
}

// confirmDisplaced handles displaced workers, which stopped because they found another process in their place. Such a
// worker may restart once a fresh quorum read of etcd shows that it is still assigned here. The mirror is not enough:
// on a host that is cut off, the stale mirror is what started the worker wrongly.
func (s *supervisor) confirmDisplaced(ctx context.Context) {
	s.mirror.Loop(ctx, s.confirm, func(*etcdstate.Snapshot) time.Duration {
		s.mu.Lock()
		displaced := slices.Collect(maps.Values(s.workers))
		displaced = slices.DeleteFunc(displaced, func(w *worker) bool { return !w.record.GetDisplaced() })
		s.mu.Unlock()
		if len(displaced) == 0 {
			return 0
		}
		if snap, err := s.mirror.Current(ctx); err == nil { // the mirror logs an outage
			specs := assigned(snap, s.host.GetId())
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, w := range displaced {
				if specs[w.id] != nil {
					w.record.Displaced = false // the worker's next start saves this
					wait.Wake(s.reconcile)
				}
			}
		}
		return time.Second
	})
}
