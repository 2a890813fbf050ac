package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/privatepb"
)

func TestGeneratedClientReachesOnlyItsOwnEpoch(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var fenced atomic.Bool
	mesh := New(Config{
		Deployment: "d", Epoch: 7, Peers: make([]Endpoint, 1), Fence: func() { fenced.Store(true) },
		Savepoint: func(context.Context) (string, error) { return "url", nil },
		CheckState: func(context.Context, *privatepb.CheckStateRequest) (*privatepb.CheckStateResponse, error) {
			return nil, errors.New("no store")
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	ctx := t.Context()
	running.Go(func() { _ = mesh.Run(ctx, listener) })
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := privatepb.NewMeshClient(conn)

	_, err = client.Fence(ctx, &privatepb.FenceRequest{Deployment: "d", Epoch: 6})
	if status.Code(err) != codes.NotFound || fenced.Load() {
		t.Errorf("Fence of another epoch: error %v, fenced %t", err, fenced.Load())
	}
	_, err = client.Fence(ctx, &privatepb.FenceRequest{Deployment: "d", Epoch: 7})
	if err != nil || !fenced.Load() {
		t.Errorf("Fence: error %v, fenced %t", err, fenced.Load())
	}
	saved, err := client.TakeSavepoint(ctx, &privatepb.TakeSavepointRequest{Deployment: "d", Epoch: 7})
	if saved.GetUrl() != "url" {
		t.Errorf("TakeSavepoint: %v, %v", saved, err)
	}
	_, err = client.CheckState(ctx, &privatepb.CheckStateRequest{Deployment: "d", Epoch: 7})
	if s := status.Convert(err); s.Code() != codes.Aborted || s.Message() != "no store" {
		t.Errorf("CheckState: %v", err)
	}
}
