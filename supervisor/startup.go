package supervisor

// This file decides when a starting worker counts as hung. Like reconcile.go, it does no I/O and reads no clock.

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// firstStartLimit is how long a worker has to attach. A hung worker cannot be told from a slow one, so each start
	// that times out multiplies the limit, and a start that can finish at all eventually does.
	firstStartLimit   = 30 * time.Second
	startLimitFactor  = 3
	mostStartTimeouts = 10 // the limit is then 20 days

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

// timeoutsAfter returns the count of timeouts to keep after a start has succeeded in the given time. It is the lowest
// count whose limit is still at least twice that time, and never more than before.
func timeoutsAfter(timeouts uint32, took time.Duration) uint32 {
	for timeouts > 0 && startLimit(timeouts-1) >= 2*took {
		timeouts--
	}
	return timeouts
}

// hang describes when and why a start will count as hung, unless the worker makes progress first.
type hang struct {
	at    time.Time // zero if the worker is not starting
	cause string
	stack string // the stack of the stuck call, if the worker has reported it
}

// expectedHang judges a run by its latest report. A worker that is waiting for a peer, a store or the end of an outage
// keeps reporting that, and is never considered hung.
func (r *run) expectedHang(limit time.Duration) hang {
	const killed = ", so its supervisor killed it"
	switch {
	case !r.alive, r.report == nil && r.adopted: // an adopted worker has disconnectLimit to attach
		return hang{}
	case r.report == nil:
		return hang{at: r.since.Add(limit), cause: fmt.Sprintf("it hung at its start: it did not reach topology.Main within %v"+killed, limit)}
	case !r.starting():
		return hang{}
	}
	// Allow extra time: a staged worker may spend half a minute on the checkpoint store, and a stuck call takes as long
	// to be noticed.
	limit += limit / 2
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

// starting reports whether the run has attached but has not yet reached the phase that its orders ask for.
func (r *run) starting() bool {
	phase := r.report.GetPhase()
	return phase == topov1.WorkerPhase_WORKER_PHASE_STARTING || phase == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY && r.released
}
