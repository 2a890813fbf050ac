package nimbus

// What nimbus still does while etcd is full: it reads, it says why nothing else works, and it kills.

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

// checkElectable returns state.ErrFull if there is no leader, and etcd has no space to elect one.
func (s *server) checkElectable(ctx context.Context, snap *etcdstate.Snapshot) error {
	if s.hasLeader(snap) {
		return nil
	}
	if err := s.store.CheckSpace(ctx); errors.Is(err, etcdstate.ErrFull) {
		return err
	}
	return nil
}

// removeAtOnce is a kill for which etcd cannot store the order to drain. The workers are stopped as those of a past epoch
// are, and the sources replay what they had in hand.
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

// removeKilled ends the kills that were under way when etcd filled up. It returns the revision of its last write.
func (s *server) removeKilled(ctx context.Context, snap *etcdstate.Snapshot, changes []etcdstate.Change) (written int64) {
	for _, change := range changes {
		if change.Killed == nil {
			continue
		}
		if revision, err := s.store.Remove(ctx, snap, change.Name); err == nil { // or the next plan has it again
			written = revision
			s.logChange(change)
		}
	}
	return written
}
