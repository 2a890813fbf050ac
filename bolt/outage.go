package bolt

// An outage of a whole store must cost the same however many destinations the items name, and their number is
// unbounded. So one destination retries and reports the problem, and all others wait until it succeeds.

import (
	"errors"
	"time"

	"github.com/topo/topo/topology"
)

// StoreDown is [topology.Unavailable] for a failure that any destination would meet, such as a cluster that cannot be
// reached. One destination is then retried and shown in the status, and the others wait for it. StoreDown(nil) is nil.
func StoreDown(err error) error {
	if err == nil {
		return nil
	}
	return topology.Unavailable(storeDown{err})
}

type storeDown struct{ error }

func (e storeDown) Unwrap() error { return e.error }

const (
	// maxProblems is how many destinations of a task can each show a problem in the status. Further failing
	// destinations are retried when one of the shown ones recovers, or after slowRetry.
	maxProblems = 32
	slowRetry   = 30 * time.Second
)

// outages is the state that a batcher's failing destinations share. The batcher's mutex guards it.
type outages struct {
	down      chan struct{} // non-nil while the store is down, and closed when it is back
	problems  int
	recovered chan struct{} // closed when a destination's problem ends; nil while nobody waits for that
}

// report records the outage that a write has met, or its end if outage is nil, and updates the task's status.
func (w *destinationWriter[T]) report(outage error) {
	if outage == nil && !w.hasProblem {
		return
	}
	_, down := errors.AsType[storeDown](outage)
	w.mu.Lock()
	defer w.mu.Unlock()
	o := &w.outages
	switch {
	case down && o.down == nil:
		o.down, w.probing = make(chan struct{}), true
	case !down && w.probing:
		close(o.down)
		o.down, w.probing = nil, false
	}
	shown := w.probing || outage != nil && !down && (w.hasProblem || o.problems < maxProblems)
	switch {
	case shown && !w.hasProblem:
		o.problems++
	case !shown && w.hasProblem:
		o.problems--
		if o.recovered != nil {
			close(o.recovered)
			o.recovered = nil
		}
	}
	w.hasProblem = shown
	if !shown {
		outage = nil
	}
	w.task.SetProblem(w.subject, outage)
}

// storeIsDown returns a channel that is closed when the store is back, or nil if this destination need not wait.
func (w *destinationWriter[T]) storeIsDown() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.probing || w.ctx.Err() != nil {
		return nil
	}
	return w.outages.down
}

// awaitRecovery is the back-off of a destination whose failure is not shown in the status. It waits for the store or
// for another destination to recover.
func (w *destinationWriter[T]) awaitRecovery() {
	w.mu.Lock()
	wake := w.outages.down
	if wake == nil && w.outages.problems >= maxProblems {
		if w.outages.recovered == nil {
			w.outages.recovered = make(chan struct{})
		}
		wake = w.outages.recovered
	}
	w.mu.Unlock()
	if wake == nil {
		return
	}
	select {
	case <-wake:
	case <-time.After(slowRetry):
	case <-w.ctx.Done():
	}
}
