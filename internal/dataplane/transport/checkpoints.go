package transport

// These are the methods of privatepb.MeshServer that concern checkpoints. They are served by hand, as serveFence is.

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	savepointName  = "TakeSavepoint"
	checkStateName = "CheckState"
)

func (m *Mesh) serveSavepoint(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	if err := m.receiveRequest(receive, new(privatepb.TakeSavepointRequest)); err != nil {
		return nil, err
	}
	if m.cfg.Savepoint == nil {
		return nil, status.Error(codes.FailedPrecondition, "this worker has no state")
	}
	url, err := m.cfg.Savepoint(ctx)
	return reply(&topov1.SavepointResponse{Url: url}, err)
}

func (m *Mesh) serveCheckState(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	req := new(privatepb.CheckStateRequest)
	if err := m.receiveRequest(receive, req); err != nil {
		return nil, err
	}
	return reply(m.cfg.CheckState(ctx, req))
}

func reply(resp proto.Message, err error) (any, error) {
	if err != nil {
		return nil, status.Error(codes.Aborted, strings.ToValidUTF8(err.Error(), "?"))
	}
	data, err := proto.Marshal(resp)
	return &data, err
}
