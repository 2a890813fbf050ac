package transport

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// service answers the calls of the cluster's leader.
type service struct {
	privatepb.UnimplementedMeshServer
	cfg *Config
}

// register adds the Mesh service to server. Its stream between peers carries raw bytes, so the .proto file cannot
// declare it, and it is added to the generated methods here.
func (m *Mesh) register(server *grpc.Server) {
	desc := privatepb.Mesh_ServiceDesc
	desc.Streams = []grpc.StreamDesc{{
		StreamName: streamName, ClientStreams: true, ServerStreams: true,
		Handler: func(_ any, s grpc.ServerStream) error { return m.accept(s) },
	}}
	server.RegisterService(&desc, service{cfg: &m.cfg})
}

// checkEpoch refuses a request that is meant for another worker, which listened at this address before.
func (s service) checkEpoch(deployment string, epoch uint64) error {
	if deployment != s.cfg.Deployment || epoch != s.cfg.Epoch {
		return status.Error(codes.NotFound, "this worker is of another epoch")
	}
	return nil
}

func (s service) Fence(_ context.Context, req *privatepb.FenceRequest) (*privatepb.FenceResponse, error) {
	if err := s.checkEpoch(req.GetDeployment(), req.GetEpoch()); err != nil {
		return nil, err
	}
	s.cfg.Fence()
	return new(privatepb.FenceResponse), nil
}

func (s service) TakeSavepoint(ctx context.Context, req *privatepb.TakeSavepointRequest) (*topov1.SavepointResponse, error) {
	if err := s.checkEpoch(req.GetDeployment(), req.GetEpoch()); err != nil {
		return nil, err
	}
	if s.cfg.Savepoint == nil {
		return nil, status.Error(codes.FailedPrecondition, "this worker has no state")
	}
	url, err := s.cfg.Savepoint(ctx)
	return &topov1.SavepointResponse{Url: url}, aborted(err)
}

func (s service) CheckState(ctx context.Context, req *privatepb.CheckStateRequest) (*privatepb.CheckStateResponse, error) {
	if err := s.checkEpoch(req.GetDeployment(), req.GetEpoch()); err != nil {
		return nil, err
	}
	resp, err := s.cfg.CheckState(ctx, req)
	return resp, aborted(err)
}

func aborted(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Aborted, strings.ToValidUTF8(err.Error(), "?"))
}
