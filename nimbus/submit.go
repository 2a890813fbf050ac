package nimbus

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Submit implements topov1.NimbusServer.
func (s *server) Submit(ctx context.Context, req *topov1.SubmitRequest) (*topov1.SubmitResponse, error) {
	t := &privatepb.Topology{
		Name:       cmp.Or(req.GetName(), req.GetGraph().GetName()),
		Deployment: cmp.Or(req.GetDeployment(), etcdstate.NewID()),
		Graph:      req.GetGraph(),
		Program:    req.GetProgram(),
		Workers:    cmp.Or(req.GetWorkers(), req.GetGraph().GetWorkers(), 1),
		Revision:   1,
		Submitted:  timestamppb.Now(),
		Submitter:  endpoint.Caller(ctx).Name,
		Savepoint:  req.GetSavepoint(),
	}
	if err := cmp.Or(leader.CheckTopology(t), checkSavepoint(t)); err != nil {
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
	_, err = s.changeName(ctx, t.GetName(), func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		if snap.Topologies[t.GetName()].GetDeployment() == t.GetDeployment() && !req.GetDryRun() {
			plan = snap.Assignment(t.GetName())
			return nil, nil // the call is being repeated
		}
		change, placed, err := leader.Submit(snap, t, req.GetForgetHosts())
		plan = placed
		if req.GetDryRun() {
			return nil, err
		}
		return change, err
	})
	if err != nil {
		return nil, err
	}
	resp := &topov1.SubmitResponse{Name: t.GetName(), Notes: outcome.Workers(t.GetWorkers(), plan)}
	if req.GetDryRun() {
		resp.Missing, resp.Plan = missing, leader.WithoutPrograms(plan)
	} else {
		resp.Deployment = t.GetDeployment()
	}
	return resp, nil
}
