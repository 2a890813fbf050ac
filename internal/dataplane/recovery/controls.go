package recovery

import (
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// controls remembers the calls of SetActive, SetSuccessors, Drain and Leave. An engine lasts for only one attempt, so
// each new engine must be given them again.
type controls struct {
	inactive     bool
	successors   map[string]uint32
	drain, leave bool
	deadline     time.Time
}

// SetActive starts or stops the spouts' taking of new input.
func (w *Worker) SetActive(active bool) { w.setControls(func(s *controls) { s.inactive = !active }) }

// SetSuccessors says how many tasks each component will have in the epoch that follows.
func (w *Worker) SetSuccessors(tasks map[string]uint32) {
	w.setControls(func(s *controls) { s.successors = tasks })
}

// Drain makes Run return after a last checkpoint.
func (w *Worker) Drain(timeout time.Duration) {
	w.setControls(func(s *controls) { s.drain = true; s.stopIn(timeout) })
}

// Leave makes Run return once a checkpoint covers everything that this worker's spouts have emitted. The other workers
// then wait for this one to come back.
func (w *Worker) Leave(timeout time.Duration) {
	w.setControls(func(s *controls) { s.leave = true; s.stopIn(timeout) })
}

func (s *controls) stopIn(timeout time.Duration) {
	if at := time.Now().Add(timeout); s.deadline.IsZero() || at.Before(s.deadline) {
		s.deadline = at
	}
}

func (w *Worker) setControls(change func(*controls)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.controls)
	w.applyControls()
	wait.Wake(w.controlsChanged)
}

func (w *Worker) applyControls() {
	e, s := w.running, w.controls
	if e == nil {
		return
	}
	e.SetActive(!s.inactive)
	e.SetSuccessors(s.successors)
	timeout := max(time.Until(s.deadline).Round(100*time.Millisecond), time.Millisecond)
	if s.drain {
		e.Drain(timeout)
	} else if s.leave {
		e.Leave(timeout)
	}
}

func (w *Worker) stopping() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.controls.drain || w.controls.leave
}
