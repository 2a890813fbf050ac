package control

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Savepoint makes a topology take a savepoint, and returns its URL.
func (c *Client) Savepoint(ctx context.Context, name string, timeout time.Duration) (string, error) {
	call, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resp, err := c.api.Savepoint(call, &topov1.SavepointRequest{Name: name})
	if status.Code(err) == codes.DeadlineExceeded {
		return "", fmt.Errorf("%s has taken no savepoint within the --timeout of %v%s", name, timeout, c.ProblemLines(ctx, name))
	}
	return resp.GetUrl(), c.explain(err)
}
