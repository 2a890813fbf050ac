package nimbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/scheduler"
)

const (
	// commitsAtOnce is how many of a plan's changes are committed concurrently, so that etcd can sync them to disk
	// together. Each change is to a different topology.
	commitsAtOnce = 32
	// commitAgainAfter is the pause after a failed write to etcd.
	commitAgainAfter = time.Second
)

// lead does the leader's work until the term ends. It runs the scheduler's loop (take a snapshot, plan, commit, wait),
// and beside it judges trials, fences orphans and watches for dead and unreachable hosts.
func (s *server) lead(ctx context.Context, term *etcdstate.Term) {
	s.log.Info("leading the cluster")
	defer s.log.Info("no longer leading the cluster")
	s.term.Store(term)
	defer s.term.Store(nil)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.judgeTrials(ctx, term) })
	helpers.Go(func() { s.fenceOrphans(ctx) })
	first, _ := s.mirror.Latest()
	pings := newPings(first)
	helpers.Go(func() { s.pingHosts(ctx, pings) })
	helpers.Go(func() { s.storeUnreachable(ctx, term, pings) })

	tracker := scheduler.NewHostTracker(term.ConnectedSince, s.failoverAfter)
	if s.failoverAfter <= scheduler.DefaultFailoverAfter { // a longer time means that hosts may reboot
		helpers.Go(func() { s.watchHosts(ctx, tracker, scheduler.RejoinDeadline(term.ConnectedSince)) })
	}
	full := false // etcd has refused a write for want of space
	s.mirror.Loop(ctx, pings.replan, func(snap *etcdstate.Snapshot) time.Duration {
		now := time.Now()
		if full && s.store.CheckSpace(ctx) == nil {
			s.log.Info("etcd has space again")
			tracker.AllowRejoin(now) // no supervisor could register meanwhile
			full = false
		}
		plan := scheduler.NextAmid(snap, now, tracker.Observe(snap, now), pings.untried(snap))
		var written int64
		if full {
			written = s.removeKilled(ctx, snap, plan.Changes)
			plan.Wake = time.Now().Add(commitAgainAfter)
		} else {
			var err error
			written, err = s.commitPlan(ctx, term, snap, plan)
			if err != nil && ctx.Err() == nil {
				s.log.Warn("cannot store a change; will try again", "error", err)
				full, plan.Wake = errors.Is(err, etcdstate.ErrFull), time.Now().Add(commitAgainAfter)
				_, _ = s.mirror.Current(ctx) // it may have been stored after all
			}
		}
		// Wait until the mirror has this plan's writes. A commit is guarded only by its own topology's keys, so a plan
		// made from an older snapshot could book the same resources twice.
		_, _ = s.mirror.Await(ctx, func(snap *etcdstate.Snapshot) bool { return snap.Revision >= written })
		if plan.Wake.IsZero() {
			return 0
		}
		return max(time.Until(plan.Wake), time.Nanosecond)
	})
}

// commitPlan stores the plan, and the other changes that snap calls for. It returns the revision of its last write, and
// the first error. A change that is stale, or whose topology is frozen, is not an error: it is planned again from a
// later snapshot.
func (s *server) commitPlan(ctx context.Context, term *etcdstate.Term, snap *etcdstate.Snapshot, plan scheduler.Plan) (int64, error) {
	var mu sync.Mutex
	var written int64
	var failure error
	if err := term.RepairCluster(ctx, snap); !errors.Is(err, etcdstate.ErrStale) {
		failure = err
	}
	// First checkpoints and losses are stored first, because a change of epoch deletes the notices that report them.
	for _, changes := range [][]etcdstate.Change{firstCheckpoints(snap), recordedLosses(snap), plan.Changes} {
		var commits errgroup.Group
		commits.SetLimit(commitsAtOnce)
		for _, change := range changes {
			commits.Go(func() error {
				revision, err := term.Commit(ctx, snap, change)
				if errors.Is(err, etcdstate.ErrStale) || errors.As(err, new(*etcdstate.UnreadableError)) {
					return nil
				}
				if err != nil {
					return fmt.Errorf("topology %s: %w", change.Name, err)
				}
				s.logChange(change)
				mu.Lock()
				defer mu.Unlock()
				written = max(written, revision)
				return nil
			})
		}
		failure = cmp.Or(failure, commits.Wait())
	}
	if slices.ContainsFunc(plan.Changes, func(c etcdstate.Change) bool { return c.Retire }) {
		failure = cmp.Or(failure, term.TrimRetired(ctx, etcdstate.MaxRetired))
	}
	return written, failure
}

func (s *server) logChange(c etcdstate.Change) {
	if c.Host != "" {
		s.log.Info(c.Reason, "host", c.Host)
	} else {
		s.log.Info(c.Reason, "topology", c.Name)
	}
}
