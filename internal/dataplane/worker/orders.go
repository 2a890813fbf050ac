package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// forsakenCheck is how often a worker that is leaving looks for peers that have gone.
const forsakenCheck = time.Second

// fencedError ends a worker whose epoch is over.
type fencedError struct{ epoch uint64 }

func (e fencedError) Error() string {
	return fmt.Sprintf("fenced: the topology's epoch %d is over, and this worker with it", e.epoch)
}

func (fencedError) Unwrap() error { return fence.ErrDisplaced }

// follow acts on the first orders and all later ones, and reports when the tasks have been built. Its error ends the
// worker. Nothing else changes the worker's phase while it runs.
func (w *worker) follow(ctx context.Context, first *privatepb.Orders, mesh *transport.Mesh) error {
	err := w.obey(first, mesh)
	checkpointed := w.firstCheckpoint
	for ready, leave, whole := w.engine.Ready(), w.cfg.Leave, true; err == nil; {
		select {
		case orders := <-w.control.orders:
			if err = renewTrust(w.trust, orders); err == nil {
				err = w.obey(orders, mesh)
			}
		case <-ready:
			ready = nil
			w.advance(topov1.WorkerPhase_WORKER_PHASE_RUNNING)
		case <-checkpointed: // which the cluster must remember
			checkpointed = nil
			w.control.requestReport()
		case <-leave:
			leave = nil
			if len(first.GetWorkers()) > 1 {
				w.leave(w.cfg.DrainTimeout)
			} else { // with no peer to go on, its bolts can be flushed
				w.engine.Drain(w.cfg.DrainTimeout)
				w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
			}
		case <-w.leaving:
			// A peer that stays away has most likely left too, and then the acks that are due will never come.
			wasWhole := whole
			if whole = mesh.Whole(); !whole && !wasWhole {
				w.engine.Leave(0)
			}
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (w *worker) obey(orders *privatepb.Orders, mesh *transport.Mesh) error {
	mesh.SetAddresses(orders.GetWorkers())
	w.engine.SetSuccessors(orders.GetSuccessors())
	timeout := w.cfg.DrainTimeout
	if orders.GetDrainTimeout() != nil {
		timeout = orders.GetDrainTimeout().AsDuration()
	}
	activity := orders.GetActivity()
	switch activity {
	case topov1.Activity_ACTIVITY_FENCE:
		return fencedError{orders.GetEpoch()}
	case topov1.Activity_ACTIVITY_STAND_BY:
	case topov1.Activity_ACTIVITY_DRAIN:
		w.engine.Drain(timeout)
		if w.phase != topov1.WorkerPhase_WORKER_PHASE_DRAINING { // a task that hangs keeps the worker from its last report
			time.AfterFunc(timeout, w.control.requestReport)
		}
		w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
	case topov1.Activity_ACTIVITY_LEAVE:
		w.leave(timeout)
	default:
		w.engine.SetActive(activity != topov1.Activity_ACTIVITY_INACTIVE)
		w.advance(topov1.WorkerPhase_WORKER_PHASE_STARTING)
	}
	if activity != topov1.Activity_ACTIVITY_STAND_BY {
		w.release()
	}
	if id := orders.GetReportId(); id != w.reportID { // read without the lock by its only writer
		w.update(func() { w.reportID = id })
	}
	return nil
}

func (w *worker) leave(timeout time.Duration) {
	w.engine.Leave(timeout)
	w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
	if w.leaving == nil {
		w.leaving = time.Tick(forsakenCheck)
	}
}

// advance moves on to a phase, unless the worker is past it.
func (w *worker) advance(phase topov1.WorkerPhase) {
	if phase > w.phase || w.phase == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY {
		w.update(func() { w.phase = phase })
	}
}
