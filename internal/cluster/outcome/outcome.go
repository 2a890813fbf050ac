// Package outcome says what became of a command, in the words that every client shows. It does no I/O and reads no clock.
//
// Nimbus stores an order, and then shows a [Verdict] one [Look] at the topology after another, until that knows the
// outcome or the caller's time is up.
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

// Look is a topology at one moment. It is empty before the first look, and once the topology has gone.
type Look struct {
	// Wanted is what its owner wants now, and Status is how it runs.
	Wanted *privatepb.Topology
	Status *topov1.TopologyStatus
	// Unplaceable says why what is wanted cannot be placed on the hosts that there are, if it cannot.
	Unplaceable error
}

// Verdict returns the outcome of one order as of a look, and whether it is final. Unless it is, it is Pending.
type Verdict func(Look) (_ *topov1.Outcome, final bool)

func outcome(state topov1.OutcomeState, format string, args ...any) *topov1.Outcome {
	return &topov1.Outcome{State: state, Summary: fmt.Sprintf(format, args...)}
}

// killed reports whether the submission has ended, or is about to.
func (l Look) killed(deployment string) bool {
	return l.Wanted.GetDeployment() != deployment || l.Wanted.GetKill() != nil
}

// Standing lists what holds a topology up. st may be nil.
func Standing(st *topov1.TopologyStatus) []string { return view.NewStatus(st).Problems }

// IsUp reports whether w has built its tasks and met its peers. A task's own problem, such as an outage of its
// store, does not count: the topology rides that out.
func IsUp(w *topov1.WorkerStatus) bool {
	return w.GetFresh() && isRunning(w) && len(release.Hindrances(w.GetReport())) == 0
}

func isRunning(w *topov1.WorkerStatus) bool {
	return w.GetReport().GetPhase() == topov1.WorkerPhase_WORKER_PHASE_RUNNING
}

func isLost(w *topov1.WorkerStatus) bool { return w.GetState() == topov1.WorkerState_WORKER_STATE_LOST }

// isWhole reports whether every worker runs that can. One with pinned tasks on a lost host cannot, and its peers then
// have that for a problem.
func isWhole(st *topov1.TopologyStatus) bool {
	crippled := slices.ContainsFunc(st.GetWorkers(), isLost)
	return !slices.ContainsFunc(st.GetWorkers(), func(w *topov1.WorkerStatus) bool {
		return !IsUp(w) && !isLost(w) && (!crippled || !isRunning(w))
	})
}

// dying returns a Failed outcome if a worker is down and has died more than once, or else nil. What it says follows
// the given words.
func dying(st *topov1.TopologyStatus, but string) *topov1.Outcome {
	for _, w := range st.GetWorkers() {
		if exit := w.GetLastExit(); w.GetRestarts() >= 2 && !IsUp(w) {
			o := outcome(Failed, "%s, but worker %d on %s has died %d times: %s",
				but, w.GetIndex(), w.GetHost(), w.GetRestarts(), cmp.Or(exit.GetError(), exit.GetStatus()))
			o.Output = exit.GetOutput()
			return o
		}
	}
	return nil
}

func follow(name string) string { return fmt.Sprintf("Follow it with `topo status %s`", name) }

func plural[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
