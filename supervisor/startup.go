package supervisor

// The policy on a worker that hangs before it runs. Like reconcile.go, it does no I/O and reads no clock.

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// firstStartLimit is how long a worker has to attach. Nothing tells one that hangs from one that is slow, so each start
	// that is killed multiplies the limit, and any start that can finish does so in the end.
	firstStartLimit   = 30 * time.Second
	startLimitFactor  = 3
	mostStartTimeouts = 10 // by when the limit is 20 days

	// pollStartingEvery is how often a worker that does not run yet is asked for a report.
	pollStartingEvery = 5 * time.Second
)

func startLimit(timeouts uint32) time.Duration {
	limit := firstStartLimit
	for range min(timeouts, mostStartTimeouts) {
		limit *= startLimitFactor
	}
	return limit
}

// timeoutsAfter returns what to remember of earlier timeouts once a start has succeeded in the given time: no more than
// leaves the next start twice as long.
func timeoutsAfter(timeouts uint32, took time.Duration) uint32 {
	for timeouts > 0 && startLimit(timeouts-1) >= 2*took {
		timeouts--
	}
	return timeouts
}

// hang is what will have gone wrong with a start, unless the worker shows otherwise in time.
type hang struct {
	at    time.Time // zero if the worker is not starting
	cause string
	stack string // of the call that hangs, if the worker has told it
}

// expectedHang judges a run by its latest report. A worker that waits for a peer, a store or the end of an outage goes on
// reporting that, and is left alone however long it takes.
func (r *run) expectedHang(limit time.Duration) hang {
	const killed = ", so its supervisor killed it"
	switch {
	case !r.alive, r.report == nil && r.adopted: // the latter has unheardLimit to attach
		return hang{}
	case r.report == nil:
		return hang{at: r.since.Add(limit), cause: fmt.Sprintf("it hung at its start: it did not reach topology.Main within %v"+killed, limit)}
	case !r.starting():
		return hang{}
	}
	limit += limit / 2 // a staged worker may take half a minute over the checkpoint store, and a stuck call to be noticed
	if r.report.GetAddress() == "" {
		return hang{at: r.attachedAt.Add(limit), cause: fmt.Sprintf("it hung at its start: it was not ready %v after it attached"+killed, limit)}
	}
	for _, task := range r.report.GetTasks() {
		for _, p := range task.GetProblems() {
			if p.GetSubject() == metrics.SubjectStuck {
				name := fmt.Sprintf("%s[%d]", task.GetComponent(), task.GetIndex())
				return hang{
					at:    p.GetSince().AsTime().Add(limit - firstStartLimit),
					cause: "it hung at its start: a call of " + name + " did not return" + killed, stack: name + ": " + p.GetError(),
				}
			}
		}
	}
	return hang{at: r.reportedAt.Add(limit), cause: fmt.Sprintf("it hung at its start: it gave no report for %v"+killed, limit)}
}

// starting reports whether the run has attached, and has yet to stand by or to run as its orders say.
func (r *run) starting() bool {
	phase := r.report.GetPhase()
	return phase == topov1.WorkerPhase_WORKER_PHASE_STARTING || phase == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY && r.released
}
