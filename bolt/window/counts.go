package window

import (
	"time"

	"github.com/topo/topo/topology"
)

// countWindows keeps windows that are defined by a number of values. A key has a timer only if there is a time-out.
type countWindows[T any, K comparable, A any] struct {
	common[T, K, A]
	state   topology.State[K, counted[A]]
	timeout int64
}

// counted is the state of a key that has had N values, of which the latest arrived at the time Last.
type counted[A any] struct {
	N, Last int64
	Open    A // the pane that is filling
	Passed  queue[A]
}

func (w *countWindows[T, K, A]) isLate(_, _ int64) bool { return false }

func (w *countWindows[T, K, A]) add(c *topology.Context, key K, v T, now int64) {
	s := w.state.Update(c, key)
	if w.timeout > 0 && s.N > 0 && s.Last+w.timeout <= now { // timers do not fire during a drain, and can be late
		w.timeOut(c, key, s)
		*s = counted[A]{}
	}
	w.foldFuncs.add(&s.Open, v)
	s.N, s.Last = s.N+1, now
	if !w.tumbles() && w.pane(s.N) == s.N {
		w.pass(s)
	}
	if s.N%w.step == 0 {
		w.close(c, key, s)
		if w.tumbles() {
			w.state.Delete(c, key)
			w.timers.Cancel(c, key)
			return
		}
		s.Passed.dropBefore(w.merger, w.nextStart(s.N))
	}
	if w.timeout > 0 {
		w.fireBy(c, key, now+w.timeout)
	}
}

func (w *countWindows[T, K, A]) pass(s *counted[A]) {
	s.Passed.push(w.merger, pane[A]{w.pane(s.N - 1), s.Open})
	s.Open = *new(A)
}

func (w *countWindows[T, K, A]) close(c *topology.Context, key K, s *counted[A]) {
	acc := &s.Open
	if !w.tumbles() {
		acc = s.Passed.total(w.merger)
	}
	w.emit(c, key, time.Time{}, time.Time{}, acc)
}

func (w *countWindows[T, K, A]) fire(c *topology.Context, key K, now int64) {
	if w.timeout == 0 { // the timer is from an earlier program, which had a time-out
		return
	}
	s := w.state.Update(c, key)
	if due := s.Last + w.timeout; due > now {
		w.timers.Set(c, key, timeAt(due))
		return
	}
	w.timeOut(c, key, s)
	w.state.Delete(c, key)
}

// timeOut emits the window as it stands, unless it has had no value since it was last emitted.
func (w *countWindows[T, K, A]) timeOut(c *topology.Context, key K, s *counted[A]) {
	if s.N%w.step == 0 {
		return
	}
	if !w.tumbles() && w.pane(s.N) != s.N {
		w.pass(s)
	}
	w.close(c, key, s)
}
