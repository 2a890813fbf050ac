package nimbus

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file serves the commands that start, pause, resize and end a topology.

// Submit implements topov1.NimbusServer.
func (s *server) Submit(ctx context.Context, req *topov1.SubmitRequest) (*topov1.SubmitResponse, error) {
	t := &privatepb.Topology{
		Name:        cmp.Or(req.GetName(), req.GetGraph().GetName()),
		Deployment:  cmp.Or(req.GetDeployment(), etcdstate.NewID()),
		Graph:       req.GetGraph(),
		Program:     req.GetProgram(),
		Workers:     cmp.Or(req.GetWorkers(), req.GetGraph().GetWorkers(), 1),
		Revision:    1,
		Submitted:   timestamppb.Now(),
		Submitter:   endpoint.Caller(ctx).Name,
		Savepoint:   req.GetSavepoint(),
		ForgetHosts: req.GetForgetHosts(),
	}
	if err := cmp.Or(leader.CheckTopology(t), checkSavepoint(t)); err != nil {
		return nil, advice.Statusf(codes.InvalidArgument, "%v", err)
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

// SetActive implements topov1.NimbusServer.
func (s *server) SetActive(ctx context.Context, req *topov1.SetActiveRequest) (*topov1.SetActiveResponse, error) {
	if err := checkWait("the wait", req.GetWait()); err != nil {
		return nil, err
	}
	order := outcome.Activation{Name: req.GetName(), Active: req.GetActive()}
	revision, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		t, err := leader.FindToChange(snap, req.GetName(), req.GetDeployment())
		if err != nil {
			return nil, err
		}
		order.Deployment = t.GetDeployment()
		t = proto.CloneOf(t)
		t.Inactive = !req.GetActive()
		change := &etcdstate.Change{Name: t.GetName(), Reason: "activated", Topology: t}
		if t.GetInactive() {
			change.Reason = "deactivated"
		}
		return change, nil
	})
	if err != nil {
		return nil, err
	}
	resp := &topov1.SetActiveResponse{Outcome: order.Stored()}
	if req.GetWait() != nil {
		resp.Outcome, resp.Status, err = s.awaitOutcome(ctx, req.GetName(), revision, req.GetWait().AsDuration(), order.Verdict)
	}
	return resp, err
}

// Rebalance implements topov1.NimbusServer.
func (s *server) Rebalance(ctx context.Context, req *topov1.RebalanceRequest) (*topov1.RebalanceResponse, error) {
	if err := checkWait("the wait", req.GetWait()); err != nil {
		return nil, err
	}
	resp, order := &topov1.RebalanceResponse{}, outcome.Rebalance{Request: req}
	revision, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		r, err := leader.Rebalance(snap, req)
		if err != nil {
			return nil, err
		}
		order.Workers, order.Plan = r.Asked, r.Plan
		resp.Present, resp.Plan = leader.WithoutPrograms(snap.Assignment(req.GetName())), leader.WithoutPrograms(r.Plan)
		if req.GetDryRun() {
			return nil, nil
		}
		return r.Change, nil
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

// Kill implements topov1.NimbusServer. It only stores the order and waits. The supervisors drain the workers, and the
// scheduler then removes the topology.
func (s *server) Kill(ctx context.Context, req *topov1.KillRequest) (*topov1.KillOutcome, error) {
	if err := checkWait("the timeout of a kill", req.GetTimeout()); err != nil {
		return nil, err
	}
	var dying *privatepb.Topology
	var repeated *topov1.KillOutcome // the outcome of an earlier kill of the same submission
	revision, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		past := snap.Kills[req.GetName()]
		if req.GetDeployment() != "" && past.GetDeployment() == req.GetDeployment() && !req.GetRefuseIfGone() {
			repeated = past
			return nil, nil
		}
		change, err := leader.Kill(snap, req)
		dying = snap.Topologies[req.GetName()]
		if change != nil {
			dying = change.Topology
		}
		return change, err
	})
	if status.Code(err) == codes.ResourceExhausted {
		return s.removeAtOnce(ctx, req, err)
	}
	if err != nil {
		return nil, err
	}
	if repeated != nil {
		return outcome.Kill(req.GetName(), repeated), nil
	}

	const lastCommit = 15 * time.Second
	ctx, cancel := context.WithDeadline(ctx, scheduler.Deadline(dying.GetKill()).Add(scheduler.DrainGrace+lastCommit))
	defer cancel()
	snap, err := s.mirror.Await(ctx, func(snap *etcdstate.Snapshot) bool {
		return snap.Revision >= revision && snap.Topologies[dying.GetName()].GetDeployment() != dying.GetDeployment()
	})
	if err != nil {
		return nil, advice.Statusf(codes.Aborted, "the kill of %s is stored but has not finished: check etcd, and follow it with %s",
			dying.GetName(), advice.Command("status", dying.GetName()))
	}
	if killed := snap.Kills[dying.GetName()]; killed.GetDeployment() == dying.GetDeployment() {
		return outcome.Kill(dying.GetName(), killed), nil
	}
	return nil, status.Errorf(codes.Aborted, "%s is gone, but how its drain went is no longer known", dying.GetName())
}
