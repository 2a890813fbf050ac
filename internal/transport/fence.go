package transport

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const fenceName = "Fence"

// serveFence is topov1.MeshServer's Fence, by hand because this server's messages are raw bytes. Whatever else may have
// come to listen at an orphan's address is left alone.
func (m *Mesh) serveFence(_ any, _ context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var data []byte
	if err := receive(&data); err != nil {
		return nil, err
	}
	var req topov1.FenceRequest
	if proto.Unmarshal(data, &req) != nil || req.GetDeployment() != m.cfg.Deployment || req.GetEpoch() != m.cfg.Epoch {
		return nil, status.Error(codes.NotFound, "this worker is of another epoch")
	}
	m.cfg.Fence()
	return new([]byte), nil
}
