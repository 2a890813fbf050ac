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

// Logs calls take with what a topology's workers have printed. If nimbus is lost while it follows them, it goes on from its
// cursor with the next one.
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

// SetLogLevel returns when every worker has the level, or cannot be told.
func (c *Client) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := topov1.NewInspectClient(c.conn).SetLogLevel(ctx, req)
	return resp, c.explain(err)
}

// Profiles returns the profiles that came whole, and why others did not.
func (c *Client) Profiles(ctx context.Context, req *topov1.ProfileRequest) (whole [][]byte, problems []string, _ error) {
	begun := map[uint32][]byte{}
	parts, err := topov1.NewInspectClient(c.conn).Profile(ctx, req)
	err = inspect.Each(parts, err, func(part *topov1.ProfilePart) error {
		switch worker := part.GetWorker(); {
		case part.GetProblem() != "":
			problems = append(problems, part.GetProblem())
		case part.GetLast():
			whole = append(whole, begun[worker])
		default:
			begun[worker] = append(begun[worker], part.GetData()...)
		}
		return nil
	})
	return whole, problems, c.explain(err)
}
