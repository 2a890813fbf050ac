package nimbus

import (
	"context"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/outcome"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
