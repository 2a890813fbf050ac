package nimbus

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// firstCheckpoints returns the changes that record which topologies have taken a checkpoint. If such a topology later
// finds no checkpoint in its store, it refuses to start rather than start empty. The checkpoints of a revision on trial
// do not count, because they may be undone.
func firstCheckpoints(snap *etcdstate.Snapshot) (changes []etcdstate.Change) {
	for name, t := range snap.Topologies {
		if t.GetCheckpointed() || t.GetKill() != nil || !snap.Notice(name, 0).GetCheckpointed() ||
			snap.Assignment(name).GetBlueprint().GetRevision() > release.Accepted(t, snap.Histories[name]) {
			continue
		}
		t = proto.CloneOf(t)
		t.Checkpointed = true
		changes = append(changes, etcdstate.Change{Name: name, Reason: "has its first checkpoint", Topology: t})
	}
	return changes
}

// Savepoint implements topov1.NimbusServer. Worker 0 does the work, because nimbus has no access to the checkpoint
// store.
func (s *server) Savepoint(ctx context.Context, req *topov1.SavepointRequest) (*topov1.SavepointResponse, error) {
	snap, t, err := s.readTopology(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	a := snap.Assignment(t.GetName())
	address := snap.NoticeIn(t.GetName(), a, 0).GetAddress()
	switch {
	case !a.GetBlueprint().GetGraph().GetCheckpointed() && !t.GetGraph().GetCheckpointed():
		return nil, status.Errorf(codes.FailedPrecondition, "%s has no state, so there is nothing to save: "+
			"its sources keep their own positions", t.GetName())
	case address == "":
		return nil, advice.Statusf(codes.FailedPrecondition, "%s is not running yet: see %s",
			t.GetName(), advice.Command("status", t.GetName()))
	}

	resp, err := s.worker(address).TakeSavepoint(ctx, &privatepb.TakeSavepointRequest{Deployment: a.GetDeployment(), Epoch: a.GetEpoch()})
	if err != nil && status.Code(err) != codes.DeadlineExceeded { // clients take Unavailable to be about nimbus
		err = advice.Statusf(codes.Aborted, "worker 0 of %s on %s took no savepoint: %s\nSee %s, and try again",
			t.GetName(), a.GetHosts()[0], status.Convert(err).Message(), advice.Command("status", t.GetName()))
	}
	return resp, err
}

// checkSavepoint checks the savepoint that a submission is to start from, as far as that is possible without reading
// it.
func checkSavepoint(t *privatepb.Topology) error {
	if t.GetSavepoint() == "" {
		return nil
	}
	if !t.GetGraph().GetCheckpointed() {
		return advice.Errorf("the topology has no state, so it cannot start from a savepoint: leave out %s",
			advice.Remedy{CLI: "--from", Go: "Submission.Savepoint"})
	}
	if err := objects.CheckShared(t.GetSavepoint()); err != nil {
		return fmt.Errorf("the savepoint: %w", err)
	}
	return nil
}
