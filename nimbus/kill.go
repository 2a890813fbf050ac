package nimbus

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
		return nil, status.Errorf(codes.Aborted, "the kill of %s is stored but has not finished: "+
			"check etcd, and follow it with `topo status %[1]s`", dying.GetName())
	}
	if killed := snap.Kills[dying.GetName()]; killed.GetDeployment() == dying.GetDeployment() {
		return outcome.Kill(dying.GetName(), killed), nil
	}
	return nil, status.Errorf(codes.Aborted, "%s is gone, but how its drain went is no longer known", dying.GetName())
}
