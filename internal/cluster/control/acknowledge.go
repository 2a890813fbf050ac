package control

import (
	"context"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Acknowledge ends a topology's findings that stand until an operator has seen them, and returns them.
func (c *Client) Acknowledge(ctx context.Context, name string) ([]*topov1.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.api.Acknowledge(ctx, &topov1.AcknowledgeRequest{Name: name})
	return resp.GetFindings(), c.explain(err)
}
