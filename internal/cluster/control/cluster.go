package control

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// PlanSubmission returns where a topology would run, and stores nothing.
func (c *Client) PlanSubmission(ctx context.Context, req *topov1.SubmitRequest) (view.Plan, error) {
	req = proto.CloneOf(req)
	req.DryRun = true
	resp, err := unary(ctx, c, c.api.Submit, req)
	return view.NewPlan(resp.GetName(), nil, resp.GetPlan(), resp.GetNotes()), err
}

// PlanRebalance returns where a topology would run after a rebalance, and stores nothing.
func (c *Client) PlanRebalance(ctx context.Context, req *topov1.RebalanceRequest) (view.Plan, error) {
	req = proto.CloneOf(req)
	req.DryRun = true
	resp, err := unary(ctx, c, c.api.Rebalance, req)
	return view.NewPlan(req.GetName(), resp.GetPresent(), resp.GetPlan(), resp.GetOutcome().GetNotes()), err
}

// Rebalance changes a topology's numbers of workers and tasks, and returns when the outcome is known or the time is up.
func (c *Client) Rebalance(ctx context.Context, req *topov1.RebalanceRequest, timeout time.Duration) (Result, error) {
	req = proto.CloneOf(req)
	return c.command(ctx, req.GetName(), timeout, func(ctx context.Context, deployment string) (outcomeReply, error) {
		req.Wait, req.Deployment = durationpb.New(timeout), deployment
		return c.api.Rebalance(ctx, req)
	})
}

// Nodes returns the cluster's hosts.
func (c *Client) Nodes(ctx context.Context) (*topov1.NodesResponse, error) {
	return unary(ctx, c, c.api.Nodes, &topov1.NodesRequest{})
}

// DrainNode returns when the host has nothing left, however long that takes.
func (c *Client) DrainNode(ctx context.Context, req *topov1.DrainNodeRequest) (*topov1.DrainNodeResponse, error) {
	resp, err := c.api.DrainNode(ctx, req)
	return resp, c.explain(err)
}

// ResumeNode opens a drained host to workers.
func (c *Client) ResumeNode(ctx context.Context, host string) error {
	_, err := unary(ctx, c, c.api.ResumeNode, &topov1.ResumeNodeRequest{Host: host})
	return err
}
