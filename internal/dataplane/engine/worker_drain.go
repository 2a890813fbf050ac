package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
)

// errStopped is the cause with which the worker's context ends after a normal stop.
var errStopped = errors.New("the worker has stopped")

// UnfinishedError says what a drain had not done by its deadline.
type UnfinishedError struct {
	Timeout time.Duration // zero if a failure ended it sooner
	Left    []string
}

func (e *UnfinishedError) Error() string {
	if e.Timeout == 0 {
		return "the drain did not finish: " + strings.Join(e.Left, "; ")
	}
	return fmt.Sprintf("the drain did not finish within %s: %s", e.Timeout, strings.Join(e.Left, "; "))
}

// SetActive resumes or pauses the spouts' reading of new input.
func (w *Worker) SetActive(active bool) {
	w.control.Lock()
	defer w.control.Unlock()
	w.paused.Store(!active || w.stopping.Load())
	w.wakeAll()
}

// Deactivated reports whether the spouts are paused by SetActive, as opposed to a drain.
func (t *Task) Deactivated() bool { return t.worker.paused.Load() && !t.worker.stopping.Load() }

// SetSuccessors says, before a drain, how many tasks each component will have in the epoch that follows.
func (w *Worker) SetSuccessors(tasks map[string]uint32) { w.successors.Store(&tasks) }

// HasSuccessor reports whether every task of the component is about to be taken over by one with the same ID.
func (t *Task) HasSuccessor() bool {
	tasks := t.worker.successors.Load()
	return tasks != nil && t.CountOf(t.component.Name) <= int((*tasks)[t.component.Name])
}

// Drain stops the spouts, and makes Run return once every task has flushed and closed. It must be called on all of a
// topology's workers.
func (w *Worker) Drain(timeout time.Duration) {
	w.closing.Store(true)
	w.stopSpouts(timeout)
}

// Leave stops this worker's spouts, and makes Run return once they have their acks. The other workers keep running.
func (w *Worker) Leave(timeout time.Duration) {
	w.leaving.Store(true)
	w.stopSpouts(timeout)
	w.leaveIfDone()
}

// stopSpouts starts a drain. A later call can bring the deadline forward, but cannot postpone it.
func (w *Worker) stopSpouts(timeout time.Duration) {
	w.control.Lock()
	defer w.control.Unlock()
	w.stopping.Store(true)
	w.paused.Store(true)
	if at := w.now() + timeout; (w.deadline == nil || at < w.deadlineAt) && w.ctx.Err() == nil {
		if w.deadline != nil {
			w.deadline.Stop()
		}
		w.deadlineAt = at
		w.deadline = time.AfterFunc(timeout, func() { w.abort(&UnfinishedError{timeout, w.unfinished()}) })
	}
	w.wakeAll()
}

func (w *Worker) spoutFinished(s placement) {
	if s.component.Name != deadletter.QueueSpout && w.sourcesLeft.Add(-1) == 0 {
		close(w.sourcesDone)
	}
	w.spoutsLeft.Add(-1)
	w.leaveIfDone()
}

func (w *Worker) leaveIfDone() {
	if w.leaving.Load() && !w.closing.Load() && w.spoutsLeft.Load() == 0 {
		w.abort(errStopped)
	}
}

// awaitPeers waits until the peers have received all that this worker sent, so that they do not treat its exit as a
// break.
func (w *Worker) awaitPeers() {
	var awaited []*Peer
	for _, p := range w.peers {
		if p != nil && p.sendBye() {
			awaited = append(awaited, p)
		}
	}
	for _, p := range awaited {
		select {
		case <-p.finished:
		case <-w.ctx.Done():
		}
	}
}

// unfinished describes what keeps a drain from ending.
func (w *Worker) unfinished() []string {
	var left, open []string
	for _, t := range w.local {
		r := t.report()
		switch {
		case r.GetFinished():
			continue
		case metrics.Unacked(r) == 0:
			open = append(open, t.String())
		case r.GetCannotReplay():
			left = append(left, fmt.Sprintf("%s left %d unacked, which it cannot replay", t, metrics.Unacked(r)))
		case t.component.IsSpout():
			left = append(left, fmt.Sprintf("%s left %d unacked, for the next run to replay", t, metrics.Unacked(r)))
		default:
			left = append(left, fmt.Sprintf("%s still held %d", t, r.GetPending()))
		}
		for _, p := range r.GetProblems() {
			left = append(left, fmt.Sprintf("%s: %s: %s", t, p.GetSubject(), p.GetError()))
		}
	}
	for _, p := range w.Problems() {
		left = append(left, p.GetSubject()+": "+p.GetError())
	}
	if len(open) > 0 {
		left = append(left, "not closed: "+strings.Join(open, ", "))
	}
	if len(left) == 0 {
		left = []string{"every task has closed, but another worker has not confirmed that it knows"}
	}
	return left
}
