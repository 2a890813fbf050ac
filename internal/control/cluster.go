package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// PlanSubmission returns where a topology would run, and stores nothing.
func (c *Client) PlanSubmission(ctx context.Context, req *topov1.SubmitRequest) (view.Plan, error) {
	req = proto.CloneOf(req)
	req.DryRun = true
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.api.Submit(ctx, req)
	return view.NewPlan(resp.GetName(), nil, resp.GetPlan()), c.explain(err)
}

// PlanRebalance returns where a topology would run after a rebalance, and stores nothing.
func (c *Client) PlanRebalance(ctx context.Context, req *topov1.RebalanceRequest) (view.Plan, error) {
	req = proto.CloneOf(req)
	req.DryRun = true
	resp, err := c.rebalance(ctx, req)
	return view.NewPlan(req.GetName(), resp.GetPresent(), resp.GetPlan()), err
}

func (c *Client) rebalance(ctx context.Context, req *topov1.RebalanceRequest) (*topov1.RebalanceResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.api.Rebalance(ctx, req)
	return resp, c.explain(err)
}

// Rebalance gives a topology new numbers of workers and tasks, and returns when it runs with them.
func (c *Client) Rebalance(ctx context.Context, req *topov1.RebalanceRequest, timeout time.Duration) (
	*topov1.TopologyStatus, error,
) {
	resp, err := c.rebalance(ctx, req)
	if err != nil {
		return nil, err
	}
	plan := resp.GetPlan()
	var refused error // the rebalance is over, and will not be tried again
	st, err := c.poll(ctx, req.GetName(), timeout, func(st *topov1.TopologyStatus) (bool, error) {
		a := st.GetAssignment()
		switch failure := a.GetFailure(); {
		case st.GetDeployment() != plan.GetDeployment() || st.GetKilling():
			refused = errors.New("it was killed in the meantime")
		case a.GetBlueprint().GetRebalances() >= plan.GetBlueprint().GetRebalances():
			return isWhole(st), nil
		case failure.GetEpoch() >= plan.GetEpoch() && failure.GetRebalances() >= plan.GetBlueprint().GetRebalances():
			refused = fmt.Errorf("%s\nIt runs as before", failure.GetError())
		}
		return refused != nil, nil
	})
	switch {
	case refused != nil:
		return nil, fmt.Errorf("%s was not rebalanced: %w", req.GetName(), refused)
	case err != nil:
		return nil, fmt.Errorf("the rebalance of %s is stored, but it does not run like that yet: %w%s\n"+
			"Follow it with `topo status %[1]s`", req.GetName(), err, standing(st))
	}
	return st, nil
}

// isWhole reports whether every worker runs that can. One with pinned tasks on a lost host cannot, and its peers then
// have that for a problem.
func isWhole(st *topov1.TopologyStatus) bool {
	lost := func(w *topov1.WorkerStatus) bool { return w.GetState() == topov1.WorkerState_WORKER_STATE_LOST }
	crippled := slices.ContainsFunc(st.GetWorkers(), lost)
	for _, w := range st.GetWorkers() {
		running := w.GetReport().GetPhase() == topov1.WorkerPhase_WORKER_PHASE_RUNNING
		if settled := isUp(w) || lost(w) || crippled && running; !settled {
			return false
		}
	}
	return true
}

// Nodes returns the cluster's hosts.
func (c *Client) Nodes(ctx context.Context) (*topov1.NodesResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.api.Nodes(ctx, &topov1.NodesRequest{})
	return resp, c.explain(err)
}

// DrainNode returns when the host has nothing left, however long that takes.
func (c *Client) DrainNode(ctx context.Context, req *topov1.DrainNodeRequest) (*topov1.DrainNodeResponse, error) {
	resp, err := c.api.DrainNode(ctx, req)
	return resp, c.explain(err)
}

// ResumeNode opens a drained host to workers.
func (c *Client) ResumeNode(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.api.ResumeNode(ctx, &topov1.ResumeNodeRequest{Host: host})
	return c.explain(err)
}
