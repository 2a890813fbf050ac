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
	// lookEvery is the pause between two looks at a revision on trial.
	lookEvery = 500 * time.Millisecond
	// probationEvery is that for one on probation, which may last for as long as the topology is idle.
	probationEvery = 3 * time.Second
)

// judgeTrials sees every trial and probation through, for as long as the term lasts. Each has a goroutine, since a look waits for
// supervisors, and neither the scheduler nor another trial should wait with it.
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

// judgeTrial returns when what is unsettled in snap has been settled, by this judge or by a command. It goes by the
// mirror, and so reads nothing from etcd.
func (s *server) judgeTrial(ctx context.Context, term *etcdstate.Term, snap *etcdstate.Snapshot, name string) {
	review, pause := leader.NewReview(snap, name), probationEvery
	if review.IsTrial() {
		pause = lookEvery
	}
	for ; !review.Over(snap); snap, _ = s.mirror.Latest() {
		change := review.Poll(snap, func(t *privatepb.Topology) *topov1.TopologyStatus { return s.statusOf(ctx, snap, t) })
		if change != nil && ctx.Err() == nil {
			// One that is not stored is found again at the next look, if it still holds.
			if _, err := term.Commit(ctx, snap, *change); err == nil {
				s.log.Info(change.Reason, "topology", name)
			} else if !errors.Is(err, etcdstate.ErrStale) && ctx.Err() == nil {
				s.log.Warn("cannot store how an upgrade goes; will try again", "topology", name, "error", err)
			}
		}
		// A new trial must not wait for the next look of a probation.
		resting, cancel := context.WithTimeout(ctx, pause)
		_, _ = s.mirror.Await(resting, review.Over)
		cancel()
		if ctx.Err() != nil {
			return
		}
	}
}
