package control

import (
	"context"

	"github.com/topo/topo/internal/deadletter/admin"
)

// Letters returns the dead letters of the whole cluster.
func (c *Client) Letters() admin.Store { return admin.Remote(c.conn, c.explain) }

// Idle returns what tells a replay that the topology's workers will not take letters for now.
func (c *Client) Idle(name string) admin.Idle {
	return func(ctx context.Context) (string, error) {
		st, err := c.Status(ctx, name)
		if err != nil && !isNotFound(err) {
			return "", err
		}
		return admin.IdleIn(name, st), nil
	}
}

// Standing lists what holds a topology up, each on a line of its own after a line break. It is empty if that cannot be
// found out.
func (c *Client) Standing(ctx context.Context, name string) string {
	st, _ := c.Status(ctx, name)
	return standing(st)
}
