package control

import (
	"context"

	"github.com/topo/topo/internal/deadletter/admin"
)

// Letters returns the dead letters of the whole cluster.
func (c *Client) Letters() admin.Store { return admin.Remote(c.conn, c.explain) }

// Idle returns the check by which a replay learns that the topology's workers are not taking dead letters at present.
func (c *Client) Idle(name string) admin.Idle {
	return func(ctx context.Context) (string, error) {
		st, err := c.Status(ctx, name)
		if err != nil && !isNotFound(err) {
			return "", err
		}
		return admin.IdleIn(name, st), nil
	}
}

// ProblemLines lists a topology's problems for the end of an error message, each after a line break. The result is
// empty if the status cannot be fetched.
func (c *Client) ProblemLines(ctx context.Context, name string) string {
	st, _ := c.Status(ctx, name)
	return problemLines(st)
}
