package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Rebalance implements topov1.NimbusServer.
func (s *server) Rebalance(ctx context.Context, req *topov1.RebalanceRequest) (*topov1.RebalanceResponse, error) {
	resp := &topov1.RebalanceResponse{}
	_, err := s.change(ctx, func(snap *state.Snapshot) (*state.Change, error) {
		t, err := find(snap, req.GetName())
		if err != nil {
			return nil, err
		}
		present := snap.Assignment(t.GetName())
		switch {
		case t.GetKill() != nil:
			return nil, status.Errorf(codes.FailedPrecondition, "the topology %s is being killed", t.GetName())
		case present != nil && present.GetBlueprint().GetRevision() != t.GetRevision():
			return nil, status.Errorf(codes.FailedPrecondition,
				"%s is changing to revision %d: rebalance it when that is over", t.GetName(), t.GetRevision())
		}
		if t, err = rebalanced(t, req); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		plan, err := scheduler.Preview(snap, t, snap.Pins[t.GetName()])
		if err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "%s cannot be placed like that: %v", t.GetName(), err)
		}
		if resp.Present, resp.Plan = withoutPrograms(present), withoutPrograms(plan); req.GetDryRun() {
			return nil, nil
		}
		return &state.Change{Name: t.GetName(), Reason: "asked to rebalance", Topology: t}, nil
	})
	return resp, err
}

// rebalanced returns a copy of t with the numbers of req.
func rebalanced(t *topov1.Topology, req *topov1.RebalanceRequest) (*topov1.Topology, error) {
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
	t = proto.CloneOf(t)
	t.Workers, t.Tasks, t.Rebalances = cmp.Or(req.GetWorkers(), t.GetWorkers()), tasks, t.GetRebalances()+1
	return t, checkTopology(t)
}

// maxComponentTasks is the most that the library lets a component declare.
const maxComponentTasks = 4000
