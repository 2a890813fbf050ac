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

	"github.com/topo/topo/internal/outcome"
	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Rebalance implements topov1.NimbusServer.
func (s *server) Rebalance(ctx context.Context, req *topov1.RebalanceRequest) (*topov1.RebalanceResponse, error) {
	if err := checkWait("the wait", req.GetWait()); err != nil {
		return nil, err
	}
	resp, order := &topov1.RebalanceResponse{}, outcome.Rebalance{Request: req}
	revision, err := s.change(ctx, func(snap *state.Snapshot) (*state.Change, error) {
		t, err := findToChange(snap, req.GetName(), req.GetDeployment())
		if err != nil {
			return nil, err
		}
		present := snap.Assignment(t.GetName())
		if present != nil && present.GetBlueprint().GetRevision() != t.GetRevision() {
			return nil, status.Errorf(codes.FailedPrecondition,
				"%s is changing to revision %d: rebalance it when that is over", t.GetName(), t.GetRevision())
		}
		if t, err = rebalanced(t, present, req); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		order.Workers = t.GetWorkers()
		if order.Plan, err = placeCapped(snap, t, snap.Pins[t.GetName()]); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "%s cannot be placed like that: %v", t.GetName(), err)
		}
		resp.Present, resp.Plan = withoutPrograms(present), withoutPrograms(order.Plan)
		if req.GetDryRun() {
			return nil, nil
		}
		return &state.Change{Name: t.GetName(), Reason: "asked to rebalance", Topology: t}, nil
	})
	switch {
	case err != nil:
		return nil, err
	case req.GetDryRun():
		resp.Outcome = order.Planned()
	case req.GetWait() == nil:
		resp.Outcome = order.Stored()
	default:
		resp.Outcome, resp.Status, err = s.awaitOutcome(ctx, req.GetName(), revision, req.GetWait().AsDuration(), order.Verdict)
	}
	return resp, err
}

// placeCapped returns the epoch that t would get now. If t asks for more workers than it has tasks for, it lowers t's
// number to what it gets, so that no later change of its tasks brings back workers that nobody expects.
func placeCapped(snap *state.Snapshot, t *topov1.Topology, pins *topov1.Pins) (*topov1.Assignment, error) {
	plan, err := scheduler.Preview(snap, t, pins)
	if got := uint32(len(plan.GetHosts())); err == nil && got < t.GetWorkers() {
		t.Workers = got
		return scheduler.Preview(snap, t, pins)
	}
	return plan, err
}

// rebalanced returns a copy of t with the numbers of req.
func rebalanced(t *topov1.Topology, present *topov1.Assignment, req *topov1.RebalanceRequest) (*topov1.Topology, error) {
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
	if present != nil && present.GetBlueprint().GetRebalances() == t.GetRebalances() { // an upgrade may have capped them
		workers = min(workers, uint32(len(present.GetHosts())))
	}
	t = proto.CloneOf(t)
	t.Workers, t.Tasks, t.Rebalances = cmp.Or(req.GetWorkers(), workers), tasks, t.GetRebalances()+1
	return t, checkTopology(t)
}

// maxComponentTasks is the most that the library lets a component declare.
const maxComponentTasks = 4000
