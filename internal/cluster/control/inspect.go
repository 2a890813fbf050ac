package control

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Tap calls take with samples of a stream, until ctx ends, take fails or the topology has gone.
func (c *Client) Tap(ctx context.Context, req *topov1.TapRequest, take func(*topov1.TapPart) error) error {
	parts, err := topov1.NewInspectClient(c.conn).Tap(ctx, req)
	return c.explain(inspect.Each(parts, err, take))
}

// Logs calls take with the output of a topology's workers. If nimbus is lost while Logs is following that output, it
// resumes from its cursor on another nimbus.
func (c *Client) Logs(ctx context.Context, req *topov1.LogsRequest, take func(*topov1.LogsPart) error) error {
	req = proto.CloneOf(req)
	for {
		resumable := false
		parts, err := topov1.NewInspectClient(c.conn).Logs(ctx, req)
		err = inspect.Each(parts, err, func(part *topov1.LogsPart) error {
			if len(part.GetCursor()) > 0 {
				req.Cursor, resumable = part.GetCursor(), true
			}
			return take(part)
		})
		if !resumable || status.Code(err) != codes.Unavailable {
			return c.explain(err)
		}
	}
}

// SetLogLevel returns when every worker either has the level or has proved unreachable.
func (c *Client) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	return unary(ctx, c, topov1.NewInspectClient(c.conn).SetLogLevel, req)
}

// Profiles returns the profiles that arrived complete, and the reasons why others did not.
func (c *Client) Profiles(ctx context.Context, req *topov1.ProfileRequest) (complete [][]byte, problems []string, _ error) {
	received := map[uint32][]byte{}
	parts, err := topov1.NewInspectClient(c.conn).Profile(ctx, req)
	err = inspect.Each(parts, err, func(part *topov1.ProfilePart) error {
		switch worker := part.GetWorker(); {
		case part.GetProblem() != "":
			problems = append(problems, part.GetProblem())
		case part.GetLast():
			complete = append(complete, received[worker])
		default:
			received[worker] = append(received[worker], part.GetData()...)
		}
		return nil
	})
	return complete, problems, c.explain(err)
}
