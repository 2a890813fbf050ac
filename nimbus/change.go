package nimbus

// This file is how commands read and change the cluster's state. All of its errors are gRPC statuses.

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// read returns a snapshot that etcd has just confirmed, so that callers see their own writes.
func (s *server) read(ctx context.Context) (*etcdstate.Snapshot, error) {
	snap, err := s.mirror.Current(ctx)
	if err != nil {
		return nil, advice.Statusf(codes.Internal, "nimbus cannot read the cluster (running topologies are not affected): %v", err)
	}
	return snap, nil
}

// readTopology is read for a command on a topology that must exist.
func (s *server) readTopology(ctx context.Context, name string) (*etcdstate.Snapshot, *privatepb.Topology, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	t, err := leader.Find(snap, name)
	return snap, t, err
}

// readName is like read, for a command on a name that may have been killed long ago. The snapshot includes that name's
// pins even if they are retired.
func (s *server) readName(ctx context.Context, name string) (*etcdstate.Snapshot, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	return recalled(s.store.Recall(ctx, snap, name))
}

// recalled takes the results of one of the store's Recall methods, and turns the error into a status.
func recalled(snap *etcdstate.Snapshot, err error) (*etcdstate.Snapshot, error) {
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return snap, nil
}

// decider returns the change that a command makes to the cluster in a snapshot, or nil if there is nothing to store.
type decider func(*etcdstate.Snapshot) (*etcdstate.Change, error)

// change calls decide with the current snapshot, commits the result, and returns a revision that includes it. It calls
// decide again if a concurrent write makes the change stale, and waits briefly for an election in progress. If etcd is
// full, the error has the code ResourceExhausted.
func (s *server) change(ctx context.Context, decide decider) (int64, error) {
	return s.changeFrom(ctx, func() (*etcdstate.Snapshot, error) { return s.read(ctx) }, decide)
}

// changeName is like change, but takes its snapshots from readName.
func (s *server) changeName(ctx context.Context, name string, decide decider) (int64, error) {
	return s.changeFrom(ctx, func() (*etcdstate.Snapshot, error) { return s.readName(ctx, name) }, decide)
}

func (s *server) changeFrom(ctx context.Context, read func() (*etcdstate.Snapshot, error), decide decider) (int64, error) {
	try := func() (int64, error) {
		snap, err := read()
		if err != nil {
			return 0, wait.Permanent(err)
		}
		term := s.term.Load()
		if term == nil {
			return 0, s.notLeader(ctx, snap)
		}
		change, err := decide(snap)
		if err != nil {
			return 0, wait.Permanent(err)
		}
		if change == nil {
			return snap.Revision, nil
		}
		revision, err := term.Commit(ctx, snap, *change)
		if err != nil {
			return 0, commitFailure(err)
		}
		s.logChange(*change)
		return revision, nil
	}
	return wait.Retry(ctx, wait.Backoff{First: 100 * time.Millisecond, Max: 100 * time.Millisecond, Timeout: 15 * time.Second}, try)
}

// commitFailure returns the status for an error of a commit, marked as permanent unless another try may succeed.
func commitFailure(err error) error {
	switch {
	case errors.Is(err, etcdstate.ErrStale):
		return status.Errorf(codes.Aborted, "%v: try again", err)
	case errors.Is(err, etcdstate.ErrFull):
		return wait.Permanent(status.Error(codes.ResourceExhausted, err.Error()))
	case errors.As(err, new(*etcdstate.UnreadableError)):
		return wait.Permanent(status.Error(codes.FailedPrecondition, err.Error()))
	default:
		return wait.Permanent(status.Errorf(codes.Unavailable, "%v; the change may or may not have been stored", err))
	}
}

func (s *server) notLeader(ctx context.Context, snap *etcdstate.Snapshot) error {
	if err := s.checkElectable(ctx, snap); err != nil {
		return commitFailure(err)
	}
	if snap.Leader == nil || snap.Leader.GetId() == s.self.GetId() {
		return status.Error(codes.Unavailable, "no nimbus has been elected yet: try again")
	}
	return wait.Permanent(advice.Statusf(codes.Unavailable, "this nimbus is on standby: use the leader, with %s %s",
		advice.Nimbus, snap.Leader.GetAddress()))
}
