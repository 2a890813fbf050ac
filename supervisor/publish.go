package supervisor

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// stagingTries is how many times in a row a staged worker must die before its program is blamed.
const stagingTries = 2

// publishNotices keeps the notices of this host's workers up to date in etcd, until ctx ends. A notice tells a worker's
// peers where it listens, and tells nimbus how its staging and its drain have gone.
func (s *supervisor) publishNotices(ctx context.Context) {
	s.mirror.Loop(ctx, s.publish, func(snap *etcdstate.Snapshot) time.Duration {
		for id, notice := range s.unpublished(snap) {
			// A stale write is followed by a newer snapshot, so it needs no retry. The mirror logs an outage.
			err := s.store.PublishNotice(ctx, snap, id.topology, int(id.index), notice)
			if err != nil && !errors.Is(err, etcdstate.ErrStale) {
				s.log.Debug("cannot publish a worker's notice", "error", err)
				return time.Second
			}
		}
		return 0
	})
}

// unpublished returns the notices that differ from those in snap.
func (s *supervisor) unpublished(snap *etcdstate.Snapshot) map[workerID]*privatepb.WorkerNotice {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices := map[workerID]*privatepb.WorkerNotice{}
	for id, w := range s.workers {
		for _, a := range etcdstate.Epochs(snap.Assignment(id.topology)) {
			if a.GetDeployment() != id.deployment || a.GetEpoch() != id.epoch {
				continue
			}
			old := snap.NoticeIn(id.topology, a, int(id.index))
			notice := w.notice(old)
			if notice != nil && (!proto.Equal(notice, old) || snap.NoticeIsUnreadable(id.topology, id.epoch, int(id.index))) {
				notices[id] = notice
			}
		}
	}
	return notices
}

// notice returns the notice that should replace old in etcd, or nil if there is nothing to publish yet. The caller
// holds mu.
func (w *worker) notice(old *privatepb.WorkerNotice) *privatepb.WorkerNotice {
	n := &privatepb.WorkerNotice{
		Deployment: w.id.deployment, Epoch: w.id.epoch, Address: w.record.GetAddress(), End: w.record.GetEnd(),
		Losses: w.record.GetLosses(), CannotReplay: w.record.GetCannotReplay(),
	}
	known := w.record.GetSpec().GetOrders().GetCheckpoints().GetCheckpointed()
	n.Checkpointed = old.GetCheckpointed() || !known && w.run != nil && hasCheckpointed(w.run.report)
	if n.GetEnd() != nil && old.GetEnd() != nil { // an earlier supervisor may have published an end but not saved it
		n.End = old.GetEnd()
	}
	w.noteDisk(n)
	switch exit := w.record.GetLastExit(); {
	case !w.record.GetSpec().GetStaged():
		n.Ready = old.GetReady() // Ready no longer matters, so avoid a write
	case w.run != nil && w.run.report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY:
		n.Ready = true
	case w.deaths >= stagingTries:
		n.Failure = &topov1.WorkerExit{
			Time: exit.GetTime(), Status: exit.GetStatus(), Error: shortError(exit.GetError()), Output: exit.GetOutput(),
		}
	}
	if n.GetAddress() == "" && n.GetEnd() == nil && n.GetFailure() == nil && !n.GetDiskFailure() && !old.GetDiskFailure() {
		return nil
	}
	return n
}

func hasCheckpointed(r *topov1.WorkerReport) bool { return r.GetCheckpoints().GetCompleted() > 0 }

// shortError truncates an error for etcd, where a single value may hold the errors of all workers.
func shortError(text string) string {
	const most = 1000
	return strings.ToValidUTF8(text[:min(len(text), most)], "")
}
