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

// peerPoll is how often a leaving worker checks whether its peers are still connected.
const peerPoll = time.Second

// fencedError ends a worker whose epoch is over.
type fencedError struct{ epoch uint64 }

func (e fencedError) Error() string {
	return fmt.Sprintf("fenced: the topology's epoch %d is over, and this worker with it", e.epoch)
}

func (fencedError) Unwrap() error { return fence.ErrDisplaced }

// followOrders applies the first orders and all later ones, and reports when the tasks have been built. An error from
// it ends the worker. While it runs, nothing else changes the worker's phase.
func (w *worker) followOrders(ctx context.Context, first *privatepb.Orders, mesh *transport.Mesh) error {
	err := w.applyOrders(first, mesh)
	checkpointed := w.firstCheckpoint
	for ready, leave, connected := w.runner.Ready(), w.cfg.Leave, true; err == nil; {
		select {
		case orders := <-w.supervisor.orders:
			if err = renewTrust(w.trust, orders); err == nil {
				err = w.applyOrders(orders, mesh)
			}
		case <-ready:
			ready = nil
			w.advance(topov1.WorkerPhase_WORKER_PHASE_RUNNING)
		case <-checkpointed: // the cluster records that the topology has taken a checkpoint
			checkpointed = nil
			w.supervisor.requestReport()
		case <-leave:
			leave = nil
			if len(first.GetWorkers()) > 1 {
				w.leave(w.cfg.DrainTimeout)
			} else { // no peer continues, so the bolts can be flushed
				w.runner.Drain(w.cfg.DrainTimeout)
				w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
			}
		case <-w.leaving:
			// A peer that is missing at two polls in a row has probably left too, so the pending acks will never
			// arrive.
			wasConnected := connected
			if connected = mesh.Connected(); !connected && !wasConnected {
				w.runner.Leave(0)
			}
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (w *worker) applyOrders(orders *privatepb.Orders, mesh *transport.Mesh) error {
	mesh.SetAddresses(orders.GetWorkers())
	w.runner.SetSuccessors(orders.GetSuccessors())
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
		w.runner.Drain(timeout)
		if w.phase != topov1.WorkerPhase_WORKER_PHASE_DRAINING { // a hung task would keep the worker from sending its last report
			time.AfterFunc(timeout, w.supervisor.requestReport)
		}
		w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
	case topov1.Activity_ACTIVITY_LEAVE:
		w.leave(timeout)
	default:
		w.runner.SetActive(activity != topov1.Activity_ACTIVITY_INACTIVE)
		w.advance(topov1.WorkerPhase_WORKER_PHASE_STARTING)
	}
	if activity != topov1.Activity_ACTIVITY_STAND_BY {
		w.release()
	}
	if id := orders.GetReportId(); id != w.reportID { // no lock is needed: only this goroutine writes reportID
		w.update(func() { w.reportID = id })
	}
	return nil
}

func (w *worker) leave(timeout time.Duration) {
	w.runner.Leave(timeout)
	w.advance(topov1.WorkerPhase_WORKER_PHASE_DRAINING)
	if w.leaving == nil {
		w.leaving = time.Tick(peerPoll)
	}
}

// advance moves the worker to a phase, unless it is already past that phase.
func (w *worker) advance(phase topov1.WorkerPhase) {
	if phase > w.phase || w.phase == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY {
		w.update(func() { w.phase = phase })
	}
}
