package losses

// This file counts the values that a spout that cannot replay loses when its process ends.

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// AtRisk returns the sorted names of the spouts whose unacked values would be lost if the reporting process ended.
func AtRisk(report *topov1.WorkerReport) (spouts []string) {
	if report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STARTING && !slices.ContainsFunc(report.GetTasks(), hasEmitted) {
		return nil
	}
	for _, t := range report.GetTasks() {
		if t.GetCannotReplay() && !t.GetFinished() {
			spouts = append(spouts, t.GetComponent())
		}
	}
	slices.Sort(spouts)
	return slices.Compact(spouts)
}

func hasEmitted(t *topov1.TaskReport) bool { return t.GetEmitted() > 0 }

// IsFinal reports whether a process made the report as it exited, in which case its counts are exact.
func IsFinal(report *topov1.WorkerReport) bool {
	return report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STOPPED || report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_FAILED
}

// AtExit returns a worker's losses plus those caused by the exit of its process. It takes the spouts that were [AtRisk]
// in the process, and the last report, which may be nil. AtExit is not idempotent: call it once for each process.
func AtExit(known []*topov1.Loss, epoch uint64, spouts []string, last *topov1.WorkerReport, now *timestamppb.Timestamp) []*topov1.Loss {
	all := slices.Clone(known)
	for _, spout := range spouts {
		counter, count := metrics.UnackedLost, uint64(0)
		for _, t := range last.GetTasks() {
			if t.GetComponent() == spout {
				count += metrics.Unacked(t)
			}
		}
		if count == 0 {
			if IsFinal(last) {
				continue
			}
			counter, count = metrics.UnackedUnknown, 1
		}
		i := entry(&all, &topov1.Loss{Component: spout, Counter: counter, Epoch: epoch, FirstProcess: now})
		l := proto.CloneOf(all[i])
		l.Count, l.Time = l.GetCount()+count, now
		all[i] = l
	}
	return all
}
