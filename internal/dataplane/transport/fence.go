package transport

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
)

const fenceName = "Fence"

// serveFence is privatepb.MeshServer's Fence, by hand because this server's messages are raw bytes. Whatever else may have
// come to listen at an orphan's address is left alone.
func (m *Mesh) serveFence(_ any, _ context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	if err := m.receiveRequest(receive, new(privatepb.FenceRequest)); err != nil {
		return nil, err
	}
	m.cfg.Fence()
	return new([]byte), nil
}

// request is a message for the workers of one epoch.
type request interface {
	proto.Message
	GetDeployment() string
	GetEpoch() uint64
}

// receiveRequest fills in req, and refuses it unless it is for this worker's epoch.
func (m *Mesh) receiveRequest(receive func(any) error, req request) error {
	var data []byte
	if err := receive(&data); err != nil {
		return err
	}
	if proto.Unmarshal(data, req) != nil || req.GetDeployment() != m.cfg.Deployment || req.GetEpoch() != m.cfg.Epoch {
		return status.Error(codes.NotFound, "this worker is of another epoch")
	}
	return nil
}
