package nimbus

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/outcome"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
