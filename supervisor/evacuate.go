package supervisor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Evacuate implements privatepb.SupervisorServer.
func (s *supervisor) Evacuate(ctx context.Context, req *privatepb.EvacuateRequest) (*privatepb.EvacuateResponse, error) {
	snap, err := s.mirror.Current(ctx)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if err := s.awaitNoWorkers(ctx, snap); err != nil {
		return nil, err
	}
	recipient := snap.Hosts[req.GetHeir()]
	if recipient.GetId() == s.host.GetId() {
		recipient = nil
	}
	topologies, err := os.ReadDir(s.dataDir(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.Internal, err.Error())
	}
	resp := &privatepb.EvacuateResponse{}
	for _, dir := range topologies {
		if !dir.IsDir() || name.Check("topology", dir.Name()) != nil {
			continue
		}
		moved, err := s.evacuate(ctx, dir.Name(), recipient)
		resp.DeadLetters += uint64(moved)
		if err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "those of %s: %s", dir.Name(), status.Convert(err).Message())
		}
	}
	return resp, nil
}

// awaitNoWorkers waits until the host's last worker has gone, because a worker may write dead letters until then.
func (s *supervisor) awaitNoWorkers(ctx context.Context, snap *etcdstate.Snapshot) error {
	if len(assigned(snap, s.host.GetId())) > 0 {
		return status.Error(codes.FailedPrecondition, "the host still has workers")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range slices.Collect(maps.Values(s.workers)) {
		s.await(ctx, w, func() bool { return s.workers[w.id] != w })
	}
	return status.FromContextError(ctx.Err()).Err()
}

// evacuate sends a topology's dead letters to recipient, and returns how many it sent. recipient is nil if no host can
// take them.
func (s *supervisor) evacuate(ctx context.Context, topology string, recipient *topov1.Host) (moved int, err error) {
	by := func(call transferCall) func(string, io.Reader) error {
		return func(segment string, content io.Reader) error {
			if recipient == nil {
				return errors.New("no other host is open to take them")
			}
			return s.handOver(ctx, recipient, call, &privatepb.HandOverRequest{Topology: topology, Segment: segment}, content)
		}
	}
	dir := s.dataDir(topology)
	if err := s.users.of(topology).own(dir); err != nil || deadletter.IsEmpty(deadletter.Dir(dir)) {
		return 0, err
	}
	err = s.withBackup(ctx, topology, func() (err error) {
		moved, err = deadletter.Evacuate(ctx, deadletter.Dir(dir),
			by(privatepb.SupervisorClient.Shelter), by(privatepb.SupervisorClient.HandOver))
		return err
	})
	return moved, err
}

// Shelter implements privatepb.SupervisorServer.
func (s *supervisor) Shelter(stream privatepb.Supervisor_ShelterServer) error {
	return s.receive(stream, func(store string) string { return store })
}
