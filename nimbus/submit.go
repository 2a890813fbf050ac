package nimbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/endpoint"
	"github.com/topo/topo/internal/name"
	"github.com/topo/topo/internal/outcome"
	"github.com/topo/topo/internal/program"
	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxTopologyBytes keeps within etcd's limit a request that holds a topology, two epochs of it and its history.
const maxTopologyBytes = 256 << 10

// Submit implements topov1.NimbusServer.
func (s *server) Submit(ctx context.Context, req *topov1.SubmitRequest) (*topov1.SubmitResponse, error) {
	t := &topov1.Topology{
		Name:       cmp.Or(req.GetName(), req.GetGraph().GetName()),
		Deployment: cmp.Or(req.GetDeployment(), state.NewID()),
		Graph:      req.GetGraph(),
		Program:    req.GetProgram(),
		Workers:    cmp.Or(req.GetWorkers(), req.GetGraph().GetWorkers(), 1),
		Revision:   1,
		Submitted:  timestamppb.Now(),
		Submitter:  endpoint.Caller(ctx).Name,
		Savepoint:  req.GetSavepoint(),
	}
	if err := cmp.Or(checkTopology(t), checkSavepoint(t)); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	missing, err := s.missing(t.GetProgram())
	if err != nil {
		return nil, err
	}
	if !req.GetDryRun() {
		if err := s.replicate(ctx, t.GetProgram()); err != nil {
			return nil, err
		}
	}

	var plan *topov1.Assignment
	asked := t.GetWorkers()
	_, err = s.changeName(ctx, t.GetName(), func(snap *state.Snapshot) (*state.Change, error) {
		if snap.Topologies[t.GetName()].GetDeployment() == t.GetDeployment() && !req.GetDryRun() {
			plan = snap.Assignment(t.GetName())
			return nil, nil // the call is being repeated
		}
		if err := checkFree(snap, t.GetName()); err != nil {
			return nil, err
		}
		change := &state.Change{Name: t.GetName(), Reason: "submitted", Topology: t}
		pins := snap.Pins[t.GetName()]
		if req.GetForgetHosts() {
			pins = &topov1.Pins{Epoch: pins.GetEpoch(), Orphans: pins.GetOrphans()}
			change.Pins = pins
		}
		var err error
		t.Workers = asked
		if plan, err = placeCapped(snap, t, pins); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "%s cannot be placed: %v", t.GetName(), err)
		}
		if req.GetDryRun() {
			return nil, nil
		}
		return change, nil
	})
	if err != nil {
		return nil, err
	}
	resp := &topov1.SubmitResponse{Name: t.GetName(), Notes: outcome.Workers(asked, plan)}
	if req.GetDryRun() {
		resp.Missing, resp.Plan = missing, withoutPrograms(plan)
	} else {
		resp.Deployment = t.GetDeployment()
	}
	return resp, nil
}

func checkFree(snap *state.Snapshot, name string) error {
	switch t := snap.Topologies[name]; {
	case t == nil:
		return nil
	case t.GetKill() != nil:
		return status.Errorf(codes.AlreadyExists,
			"the topology %s is still draining: `topo kill %[1]s` waits until its name is free", name)
	default:
		return status.Errorf(codes.AlreadyExists,
			"the topology %s already exists: end it with `topo kill %[1]s`, or choose another --name", name)
	}
}

func checkTopology(t *topov1.Topology) error {
	err := cmp.Or(checkGraph(t.GetGraph()), name.Check("topology", t.GetName()),
		name.Check("deployment", t.GetDeployment()), program.Check(t.GetProgram()))
	if err != nil {
		return err
	}
	if t.GetWorkers() > scheduler.MaxWorkers {
		return fmt.Errorf("%d workers are too many: the limit is %d", t.GetWorkers(), scheduler.MaxWorkers)
	}
	if size := proto.Size(t); size > maxTopologyBytes {
		return fmt.Errorf("the graph, arguments and variables take %d bytes and the limit is 256 KiB: "+
			"pass large settings as a --file", size)
	}
	return nil
}

func checkGraph(g *topov1.Graph) error {
	if len(g.GetComponents()) == 0 {
		return errors.New("the graph has no components")
	}
	return state.CheckGraph(g)
}
