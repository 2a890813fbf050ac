// Package outcome decides how a command has ended, and words the result that every client shows. It does no I/O and
// reads no clock.
//
// After nimbus has stored an order, it polls the topology and passes each [Snapshot] to the order's [Verdict], until
// the outcome is final or the caller's time is up.
package outcome

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The states of an outcome.
const (
	Done       = topov1.OutcomeState_OUTCOME_STATE_DONE
	Pending    = topov1.OutcomeState_OUTCOME_STATE_PENDING
	Overridden = topov1.OutcomeState_OUTCOME_STATE_OVERRIDDEN
	Failed     = topov1.OutcomeState_OUTCOME_STATE_FAILED
	Planned    = topov1.OutcomeState_OUTCOME_STATE_PLANNED
)

// Snapshot is a topology at one moment. It is empty if the topology is gone.
type Snapshot struct {
	// Wanted is the desired state that is stored in etcd, and Status is how the topology actually runs.
	Wanted *privatepb.Topology
	Status *topov1.TopologyStatus
	// Unplaceable says why Wanted does not fit the present hosts. It is nil if it fits.
	Unplaceable error
}

// A Verdict returns the outcome of one order as of a snapshot, and whether that outcome is final. An outcome that is
// not final is Pending.
type Verdict func(Snapshot) (_ *topov1.Outcome, final bool)

func outcome(state topov1.OutcomeState, format string, args ...any) *topov1.Outcome {
	return &topov1.Outcome{State: state, Summary: fmt.Sprintf(format, args...)}
}

// killed reports whether the submission has ended, or is about to.
func (s Snapshot) killed(deployment string) bool {
	return s.Wanted.GetDeployment() != deployment || s.Wanted.GetKill() != nil
}

// Problems lists the present problems of a topology, its workers and its tasks. st may be nil.
func Problems(st *topov1.TopologyStatus) []string { return view.NewStatus(st).Problems }

// IsUp reports whether w has built its tasks and connected to its peers. A task's own problem, such as an outage of its
// store, does not count, because the topology keeps running through it.
func IsUp(w *topov1.WorkerStatus) bool {
	return w.GetFresh() && isRunning(w) && len(release.BlockingProblems(w.GetReport())) == 0
}

func isRunning(w *topov1.WorkerStatus) bool {
	return w.GetReport().GetPhase() == topov1.WorkerPhase_WORKER_PHASE_RUNNING
}

func isLost(w *topov1.WorkerStatus) bool { return w.GetState() == topov1.WorkerState_WORKER_STATE_LOST }

// allRunning reports whether every worker that can run does. A worker with pinned tasks on a lost host cannot run. Its
// peers then report it as a problem and so are not up, but they count as running.
func allRunning(st *topov1.TopologyStatus) bool {
	anyLost := slices.ContainsFunc(st.GetWorkers(), isLost)
	return !slices.ContainsFunc(st.GetWorkers(), func(w *topov1.WorkerStatus) bool {
		return !IsUp(w) && !isLost(w) && (!anyLost || !isRunning(w))
	})
}

// crashLoop returns a Failed outcome if a worker is down and has died more than once, and otherwise nil. The summary
// starts with prefix.
func crashLoop(st *topov1.TopologyStatus, prefix string) *topov1.Outcome {
	for _, w := range st.GetWorkers() {
		if exit := w.GetLastExit(); w.GetRestarts() >= 2 && !IsUp(w) {
			o := outcome(Failed, "%s, but worker %d on %s has died %d times: %s",
				prefix, w.GetIndex(), w.GetHost(), w.GetRestarts(), cmp.Or(exit.GetError(), exit.GetStatus()))
			o.Output = exit.GetOutput()
			return o
		}
	}
	return nil
}

func statusHint(name string) string { return fmt.Sprintf("Follow it with `topo status %s`", name) }

func plural[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
