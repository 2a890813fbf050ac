package nimbus

// While etcd is full, nimbus can still answer queries, explain why other commands fail, and kill topologies.

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/outcome"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// checkElectable returns an error that wraps etcdstate.ErrFull if there is no leader and etcd has no space to elect
// one.
func (s *server) checkElectable(ctx context.Context, snap *etcdstate.Snapshot) error {
	if s.hasLeader(snap) {
		return nil
	}
	if err := s.store.CheckSpace(ctx); errors.Is(err, etcdstate.ErrFull) {
		return err
	}
	return nil
}

// removeAtOnce kills a topology when etcd is too full to store the order to drain. The supervisors fence its workers,
// and the sources replay what was in flight.
func (s *server) removeAtOnce(ctx context.Context, req *topov1.KillRequest, full error) (*topov1.KillOutcome, error) {
	snap, t, err := s.readTopology(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	if req.GetDeployment() != "" && req.GetDeployment() != t.GetDeployment() {
		return nil, full
	}
	if _, err := s.store.Remove(ctx, snap, t.GetName()); err != nil {
		return nil, status.Errorf(codes.Aborted, "%s may not have been removed: %v", t.GetName(), err)
	}
	s.log.Warn("killed without a drain, because etcd is full", "topology", t.GetName())

	killed := &topov1.KillOutcome{Deployment: t.GetDeployment(), Time: timestamppb.Now()}
	why := fmt.Sprintf("it is stopped without a drain, because %s", status.Convert(full).Message())
	for i, host := range snap.Assignment(t.GetName()).GetHosts() {
		killed.Workers = append(killed.Workers, &topov1.WorkerEnd{Index: uint32(i), Host: host, Detail: why})
		why = "it is stopped without a drain, because etcd is full"
	}
	return outcome.Kill(t.GetName(), killed), nil
}

// removeKilled finishes the kills that were in progress when etcd filled up. It returns the revision of its last write.
func (s *server) removeKilled(ctx context.Context, snap *etcdstate.Snapshot, changes []etcdstate.Change) (written int64) {
	for _, change := range changes {
		if change.Killed == nil {
			continue
		}
		if revision, err := s.store.Remove(ctx, snap, change.Name); err == nil { // after an error, the next plan retries
			written = revision
			s.logChange(change)
		}
	}
	return written
}
