package nimbus

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
)

// lead is the scheduler's loop: take a snapshot, plan, commit, and wait for a reason to plan again.
func (s *server) lead(ctx context.Context, term *state.Term) {
	s.log.Info("leading the cluster")
	defer s.log.Info("no longer leading the cluster")
	s.term.Store(term)
	defer s.term.Store(nil)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.fenceOrphans(ctx) })

	attendance := scheduler.NewAttendance(term.InTouch, cmp.Or(s.failoverAfter, scheduler.DefaultFailoverAfter))
	if s.failoverAfter <= scheduler.DefaultFailoverAfter { // a longer time asks nimbus to wait for hosts that reboot
		helpers.Go(func() { s.watchHosts(ctx, attendance, scheduler.CalmUntil(term.InTouch)) })
	}
	for ctx.Err() == nil {
		snap, changed := s.mirror.Latest()
		now := time.Now()
		plan := scheduler.Next(snap, now, attendance.Take(snap, now))
		var wake <-chan time.Time
		if !plan.Wake.IsZero() {
			wake = time.After(time.Until(plan.Wake))
		}
		var written int64
		// First checkpoints come first, since a change of epoch deletes the notices that tell of them.
		for _, change := range append(firstCheckpoints(snap), plan.Changes...) {
			switch revision, err := term.Commit(ctx, snap, change); {
			case err == nil:
				written = revision
				s.logChange(change)
			case errors.Is(err, state.ErrStale), ctx.Err() != nil: // a newer snapshot is on its way
			default:
				s.log.Warn("cannot store a change; will try again", "topology", change.Name, "error", err)
				wake = time.After(time.Second)
			}
		}
		// A commit is guarded only by its own topology's keys, so a plan made without these could give their room away.
		_, _ = s.mirror.Await(ctx, func(snap *state.Snapshot) bool { return snap.Revision >= written })
		select {
		case <-changed:
		case <-wake:
		case <-ctx.Done():
		}
	}
}

// change commits what decide makes of the cluster as it is now, and returns the revision from which that holds. It
// decides again if another write comes between, or if this nimbus is about to be elected. A nil change writes
// nothing. Its errors, like decide's, are gRPC statuses.
func (s *server) change(ctx context.Context, decide func(*state.Snapshot) (*state.Change, error)) (int64, error) {
	try := func() (int64, error) {
		snap, err := s.read(ctx)
		if err != nil {
			return 0, backoff.Permanent(err)
		}
		term := s.term.Load()
		if term == nil {
			return 0, s.notLeader(snap)
		}
		change, err := decide(snap)
		if err != nil {
			return 0, backoff.Permanent(err)
		}
		if change == nil {
			return snap.Revision, nil
		}
		revision, err := term.Commit(ctx, snap, *change)
		if errors.Is(err, state.ErrStale) {
			return 0, status.Errorf(codes.Aborted, "%v: try again", err)
		}
		if err != nil {
			return 0, backoff.Permanent(status.Errorf(codes.Unavailable,
				"%v; the change may or may not have been stored", err))
		}
		s.logChange(*change)
		return revision, nil
	}
	return backoff.Retry(ctx, try,
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(15*time.Second))
}

func (s *server) logChange(c state.Change) {
	if c.Host != "" {
		s.log.Info(c.Reason, "host", c.Host)
	} else {
		s.log.Info(c.Reason, "topology", c.Name)
	}
}

func (s *server) notLeader(snap *state.Snapshot) error {
	if snap.Leader == nil || snap.Leader.GetId() == s.self.GetId() {
		return status.Error(codes.Unavailable, "no nimbus has been elected yet: try again")
	}
	return backoff.Permanent(status.Errorf(codes.Unavailable,
		"this nimbus is on standby: use the leader, with --nimbus %s", snap.Leader.GetAddress()))
}

// read returns the cluster as it is now, and not as the mirror last saw it, so that callers see their own writes.
func (s *server) read(ctx context.Context) (*state.Snapshot, error) {
	snap, err := s.store.Read(ctx)
	if err != nil {
		return nil, status.Errorf(codes.Internal, "nimbus cannot read the cluster (running topologies go on): %v", err)
	}
	return snap, nil
}
