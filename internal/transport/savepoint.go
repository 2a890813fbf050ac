package transport

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const savepointName = "TakeSavepoint"

// serveSavepoint is topov1.MeshServer's TakeSavepoint, by hand as serveFence is.
func (m *Mesh) serveSavepoint(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var data []byte
	if err := receive(&data); err != nil {
		return nil, err
	}
	var req topov1.TakeSavepointRequest
	if proto.Unmarshal(data, &req) != nil || req.GetDeployment() != m.cfg.Deployment || req.GetEpoch() != m.cfg.Epoch {
		return nil, status.Error(codes.NotFound, "this worker is of another epoch")
	}
	if m.cfg.Savepoint == nil {
		return nil, status.Error(codes.FailedPrecondition, "this worker has no state")
	}
	url, err := m.cfg.Savepoint(ctx)
	if err != nil {
		return nil, status.Error(codes.Aborted, strings.ToValidUTF8(err.Error(), "?"))
	}
	reply, err := proto.Marshal(&topov1.SavepointResponse{Url: url})
	return &reply, err
}
