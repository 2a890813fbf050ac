package supervisor

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// endOf describes how a run ended after it was told to stop.
func endOf(w *worker, status, cause string) *topov1.WorkerEnd {
	r, end := w.run, &topov1.WorkerEnd{Index: w.id.index, CannotReplay: len(w.record.GetCannotReplay()) > 0}
	counted := true
	for _, task := range r.report.GetTasks() {
		if slices.Contains(w.record.GetSpec().GetSpouts(), task.GetComponent()) {
			end.Unacked += metrics.Unacked(task)
			if task.GetCannotReplay() {
				end.Lost += metrics.Unacked(task)
			}
			// A task that reports none of these may have state, and be built with an earlier release that does not
			// count uncommitted values.
			counted = counted && (task.GetFinished() || task.GetPending() > 0 || task.NotCheckpointed != nil)
		}
	}
	const inexact = "what it left unacked is known only as of its last report"
	switch {
	case !r.alive:
		end.Detail = "it was not running"
	case losses.IsFinal(r.report):
		end.Detail, end.Exact = shortError(cause), counted
		end.Drained = cause == "" && end.GetUnacked() == 0
	case r.killed:
		end.Detail = fmt.Sprintf("it did not stop within %v and was killed; %s", r.stop.timeout, inexact)
	default:
		end.Detail = fmt.Sprintf("it ended in mid-drain (%s); %s", status, inexact)
	}
	return end
}

// noteUnacked adds to w's losses the values that its ended process left unacked in spouts that cannot replay. last is
// the process's last report, or nil. The caller holds mu, and saves the record.
func (w *worker) noteUnacked(last *topov1.WorkerReport) {
	w.record.Losses = losses.AtExit(w.record.GetLosses(), w.id.epoch, w.record.GetCannotReplay(), last, timestamppb.Now())
	w.record.CannotReplay = nil
}
