package window

import "github.com/topo/topo/topology"

// timeWindows keeps tumbling and sliding windows of time.
type timeWindows[T any, K comparable, A any] struct {
	common[T, K, A]
	state topology.State[K, slide[A]]
}

// slide is the state of a key. A pane is open until the first window that holds it closes.
type slide[A any] struct {
	Open timeline[A]
	// Passed has the panes that have been in an emitted window and will be in another. Closed is the end of the last
	// emitted window.
	Passed queue[A]
	Closed int64
}

func (w *timeWindows[T, K, A]) isLate(at, now int64) bool { return w.firstEnd(at) <= now }

func (w *timeWindows[T, K, A]) add(c *topology.Context, key K, v T, at int64) {
	s := w.state.Update(c, key)
	if len(s.Passed.Panes) > 0 { // processing time can go back, as when a key moves to another host
		at = max(at, s.Closed)
	}
	acc, made := s.Open.at(w.pane(at))
	w.foldFuncs.add(acc, v)
	if made {
		w.fireBy(c, key, w.firstEnd(at))
	}
}

func (w *timeWindows[T, K, A]) fire(c *topology.Context, key K, end int64) {
	s := w.state.Update(c, key)
	if w.tumbles() {
		w.emit(c, key, timeAt(end-w.size), timeAt(end), &s.Open.first().Acc)
		s.Open.pop()
	} else {
		for p := s.Open.first(); p != nil && p.At < end; p = s.Open.first() {
			s.Passed.push(w.merger, s.Open.pop())
		}
		w.emit(c, key, timeAt(end-w.size), timeAt(end), s.Passed.total(w.merger))
		s.Passed.dropBefore(w.merger, w.nextStart(end))
		s.Closed = end
	}

	switch next := s.Open.first(); {
	case len(s.Passed.Panes) > 0:
		w.timers.Set(c, key, timeAt(end+w.step))
	case next != nil:
		w.timers.Set(c, key, timeAt(w.firstEnd(next.At)))
	default:
		w.state.Delete(c, key)
	}
}
