package leader

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxTopologyBytes is small enough that a topology, two of its epochs and its history fit in one request to etcd.
const maxTopologyBytes = 256 << 10

// Submit returns the change that stores t, and the epoch that t would get now. With forgetHosts, pinned tasks need not
// return to the hosts of an earlier submission.
func Submit(snap *etcdstate.Snapshot, t *privatepb.Topology, forgetHosts bool) (*etcdstate.Change, *topov1.Assignment, error) {
	switch old := snap.Topologies[t.GetName()]; {
	case old.GetKill() != nil:
		return nil, nil, status.Errorf(codes.AlreadyExists,
			"the topology %s is still draining: `topo kill %[1]s` waits until its name is free", t.GetName())
	case old != nil:
		return nil, nil, status.Errorf(codes.AlreadyExists,
			"the topology %s already exists: end it with `topo kill %[1]s`, or choose another --name", t.GetName())
	}
	t = proto.CloneOf(t)
	change := &etcdstate.Change{Name: t.GetName(), Reason: "submitted", Topology: t}
	pins := snap.Pins[t.GetName()]
	if forgetHosts {
		pins = &privatepb.Pins{Epoch: pins.GetEpoch(), Orphans: pins.GetOrphans()}
		change.Pins = pins
	}
	plan, err := placeCapped(snap, t, pins)
	if err != nil {
		return nil, nil, status.Errorf(codes.FailedPrecondition, "%s cannot be placed: %v", t.GetName(), err)
	}
	return change, plan, nil
}

// placeCapped returns the epoch that t would get now. If t asks for more workers than its tasks can fill, placeCapped
// lowers t.Workers to the number placed. Otherwise a later increase in tasks would add workers that nobody expects.
func placeCapped(snap *etcdstate.Snapshot, t *privatepb.Topology, pins *privatepb.Pins) (*topov1.Assignment, error) {
	plan, err := scheduler.Preview(snap, t, pins)
	if got := uint32(len(plan.GetHosts())); err == nil && got < t.GetWorkers() {
		t.Workers = got
		return scheduler.Preview(snap, t, pins)
	}
	return plan, err
}

// CheckTopology returns why t cannot be stored, or nil. The error is not a gRPC status.
func CheckTopology(t *privatepb.Topology) error {
	if len(t.GetGraph().GetComponents()) == 0 {
		return errors.New("the graph has no components")
	}
	err := cmp.Or(etcdstate.CheckGraph(t.GetGraph()), name.Check("topology", t.GetName()),
		name.Check("deployment", t.GetDeployment()), program.Check(t.GetProgram()))
	if err != nil {
		return err
	}
	if t.GetWorkers() > etcdstate.MaxWorkers {
		return fmt.Errorf("%d workers are too many: the limit is %d", t.GetWorkers(), etcdstate.MaxWorkers)
	}
	if size := proto.Size(t); size > maxTopologyBytes {
		return fmt.Errorf("the graph, arguments and variables take %d bytes and the limit is 256 KiB: "+
			"pass large settings as a --file", size)
	}
	return nil
}
