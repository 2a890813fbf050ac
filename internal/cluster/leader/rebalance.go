package leader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
		return Rebalancing{}, status.Errorf(codes.FailedPrecondition, "%s cannot be placed like that: %v", t.GetName(), err)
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
