package nimbus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// pollEvery is the pause between two polls of a revision on trial.
	pollEvery = 500 * time.Millisecond
	// probationEvery is the pause for a revision on probation, which may last for as long as the topology is idle.
	probationEvery = 3 * time.Second
)

// judgeTrials judges every trial and probation for as long as the term lasts. Each gets its own goroutine, because a
// poll waits for supervisors and must delay neither the scheduler nor another trial.
func (s *server) judgeTrials(ctx context.Context, term *etcdstate.Term) {
	var judges sync.WaitGroup
	defer judges.Wait()
	var judging sync.Map // the names of the topologies that have a goroutine
	finished := make(chan struct{}, 1)
	s.mirror.Loop(ctx, finished, func(snap *etcdstate.Snapshot) time.Duration {
		for name := range snap.Histories {
			if _, busy := judging.Load(name); busy || !leader.Unsettled(snap, name) {
				continue
			}
			judging.Store(name, nil)
			judges.Go(func() {
				s.judgeTrial(ctx, term, snap, name)
				judging.Delete(name)
				wait.Wake(finished)
			})
		}
		return 0
	})
}

// judgeTrial judges the trial or probation that a topology has in snap, and returns when this judge or a command has
// ended it. It reads only the mirror, so it puts no load on etcd.
func (s *server) judgeTrial(ctx context.Context, term *etcdstate.Term, snap *etcdstate.Snapshot, name string) {
	review, pause := leader.NewReview(snap, name), probationEvery
	if review.IsTrial() {
		pause = pollEvery
	}
	for ; !review.Over(snap); snap, _ = s.mirror.Latest() {
		change := review.Poll(snap, func(t *privatepb.Topology) *topov1.TopologyStatus { return s.statusOf(ctx, snap, t) })
		if change != nil && ctx.Err() == nil {
			// If the commit fails, the next poll produces the change again, provided that it still applies.
			if _, err := term.Commit(ctx, snap, *change); err == nil {
				s.log.Info(change.Reason, "topology", name)
			} else if !errors.Is(err, etcdstate.ErrStale) && ctx.Err() == nil {
				s.log.Warn("cannot store how an upgrade goes; will try again", "topology", name, "error", err)
			}
		}
		// Wake early if the review ends, so that a new trial does not wait for a probation's next poll.
		resting, cancel := context.WithTimeout(ctx, pause)
		_, _ = s.mirror.Await(resting, review.Over)
		cancel()
		if ctx.Err() != nil {
			return
		}
	}
}
