package leader

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file decides on the commands that start, resize and end a topology.

// maxTopologyBytes is small enough that a topology, two of its epochs and its history fit in one request to etcd.
const maxTopologyBytes = 256 << 10

// Submit returns the change that stores t, and the epoch that t would get now. With forgetHosts, pinned tasks need not
// return to the hosts of an earlier submission.
func Submit(snap *etcdstate.Snapshot, t *privatepb.Topology, forgetHosts bool) (*etcdstate.Change, *topov1.Assignment, error) {
	switch old := snap.Topologies[t.GetName()]; {
	case old.GetKill() != nil:
		return nil, nil, advice.Statusf(codes.AlreadyExists, "the topology %s is still draining: %s waits until its name is free",
			t.GetName(), advice.Command("kill", t.GetName()))
	case old != nil:
		return nil, nil, advice.Statusf(codes.AlreadyExists, "the topology %s already exists: end it with %s, or choose another %s",
			t.GetName(), advice.Command("kill", t.GetName()), advice.Remedy{CLI: "--name", Go: "Submission.Name"})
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
		return nil, nil, advice.Statusf(codes.FailedPrecondition, "%s cannot be placed: %v", t.GetName(), err)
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
		return advice.Errorf("the graph, arguments and variables take %d bytes and the limit is 256 KiB: pass large settings as %s",
			size, advice.InAFile)
	}
	return nil
}

// maxComponentTasks is the most tasks that package topology lets a component declare.
const maxComponentTasks = 4000

// Rebalancing is the result of a request to rebalance.
type Rebalancing struct {
	Change *etcdstate.Change
	// Plan is the epoch that the topology would get now.
	Plan *topov1.Assignment
	// Asked is the number of workers before it was capped.
	Asked uint32
}

// Rebalance evaluates a request for new numbers of workers or tasks.
func Rebalance(snap *etcdstate.Snapshot, req *topov1.RebalanceRequest) (Rebalancing, error) {
	t, err := FindToChange(snap, req.GetName(), req.GetDeployment())
	if err != nil {
		return Rebalancing{}, err
	}
	present := snap.Assignment(t.GetName())
	if present != nil && present.GetBlueprint().GetRevision() != t.GetRevision() {
		return Rebalancing{}, status.Errorf(codes.FailedPrecondition,
			"%s is changing to revision %d: rebalance it when that is over", t.GetName(), t.GetRevision())
	}
	if t, err = rebalanced(t, present, req); err != nil {
		return Rebalancing{}, status.Error(codes.InvalidArgument, err.Error())
	}
	r := Rebalancing{Asked: t.GetWorkers(), Change: &etcdstate.Change{Name: t.GetName(), Reason: "asked to rebalance", Topology: t}}
	if r.Plan, err = placeCapped(snap, t, snap.Pins[t.GetName()]); err != nil {
		return Rebalancing{}, advice.Statusf(codes.FailedPrecondition, "%s cannot be placed like that: %v", t.GetName(), err)
	}
	return r, nil
}

// rebalanced returns a copy of t with the numbers of req.
func rebalanced(t *privatepb.Topology, present *topov1.Assignment, req *topov1.RebalanceRequest) (*privatepb.Topology, error) {
	var components []string
	for _, c := range t.GetGraph().GetComponents() {
		components = append(components, c.GetName())
	}
	tasks := map[string]uint32{}
	maps.Copy(tasks, t.GetTasks())
	for _, component := range slices.Sorted(maps.Keys(req.GetTasks())) {
		if !slices.Contains(components, component) {
			return nil, fmt.Errorf("%s has no component %.80q: it has %.500s", t.GetName(), component, strings.Join(components, ", "))
		}
		if tasks[component] = req.GetTasks()[component]; tasks[component] < 1 || tasks[component] > maxComponentTasks {
			return nil, fmt.Errorf("component %s cannot have %d tasks: give 1 to %d", component, tasks[component], maxComponentTasks)
		}
	}
	workers := t.GetWorkers()
	// An upgrade may have capped the number of workers.
	if present != nil && present.GetBlueprint().GetRebalances() == t.GetRebalances() {
		workers = min(workers, uint32(len(present.GetHosts())))
	}
	t = proto.CloneOf(t)
	t.Workers, t.Tasks, t.Rebalances = cmp.Or(req.GetWorkers(), workers), tasks, t.GetRebalances()+1
	return t, CheckTopology(t)
}

// Kill returns the change that tells a topology to drain, after which the scheduler removes it. The change is nil if an
// earlier kill already has the same or an earlier deadline.
func Kill(snap *etcdstate.Snapshot, req *topov1.KillRequest) (*etcdstate.Change, error) {
	t, err := Find(snap, req.GetName())
	if err != nil {
		return nil, err
	}
	if req.GetDeployment() != "" && req.GetDeployment() != t.GetDeployment() {
		return nil, status.Errorf(codes.NotFound, "the topology %s has been submitted again, so nothing was killed", t.GetName())
	}
	timeout := scheduler.DrainTimeout(t.GetGraph())
	if req.GetTimeout() != nil {
		timeout = req.GetTimeout().AsDuration()
	}
	drain := scheduler.NewDrain(time.Now(), timeout)
	if t.GetKill() != nil && !scheduler.Deadline(drain).Before(scheduler.Deadline(t.GetKill())) {
		return nil, nil
	}
	t = proto.CloneOf(t)
	t.Kill = drain
	return &etcdstate.Change{Name: t.GetName(), Reason: "draining, to be killed", Topology: t}, nil
}
