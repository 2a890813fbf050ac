package recovery

import (
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// wishes are what the worker has been told, which each attempt must be told too.
type wishes struct {
	inactive     bool
	successors   map[string]uint32
	drain, leave bool
	deadline     time.Time
}

// SetActive lets the spouts take new input, or stops them from it.
func (w *Worker) SetActive(active bool) { w.wish(func(s *wishes) { s.inactive = !active }) }

// SetSuccessors says how many tasks each component will have in the epoch that follows.
func (w *Worker) SetSuccessors(tasks map[string]uint32) {
	w.wish(func(s *wishes) { s.successors = tasks })
}

// Drain has Run return after a last checkpoint.
func (w *Worker) Drain(timeout time.Duration) {
	w.wish(func(s *wishes) { s.drain = true; s.stopIn(timeout) })
}

// Leave has Run return once a checkpoint has all that this worker's spouts gave. The others then wait for its return.
func (w *Worker) Leave(timeout time.Duration) {
	w.wish(func(s *wishes) { s.leave = true; s.stopIn(timeout) })
}

func (s *wishes) stopIn(timeout time.Duration) {
	if at := time.Now().Add(timeout); s.deadline.IsZero() || at.Before(s.deadline) {
		s.deadline = at
	}
}

func (w *Worker) wish(change func(*wishes)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.wishes)
	w.applyWishes()
	wait.Wake(w.wished)
}

func (w *Worker) applyWishes() {
	e, s := w.running, w.wishes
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
	return w.wishes.drain || w.wishes.leave
}
