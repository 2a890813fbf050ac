package window

import "github.com/topo/topo/topology"

// sessionWindows keeps session windows.
//
// Its panes are one gap long, so the values of a pane always belong to one session, and adding a value never needs the
// neighbouring panes. Two panes are merged only once the earlier can get no more values, which is one gap after its
// last value.
type sessionWindows[T any, K comparable, A any] struct {
	common[T, K, A]
	state topology.State[K, timeline[span[A]]]
}

// span is an accumulator, with the times of its first and its last value.
type span[A any] struct {
	First, Last int64
	Acc         A
}

// isLate is true for any time before now, because a session around that time may have been emitted and deleted.
func (w *sessionWindows[T, K, A]) isLate(at, now int64) bool { return at < now }

func (w *sessionWindows[T, K, A]) add(c *topology.Context, key K, v T, at int64) {
	s, made := w.state.Update(c, key).at(w.pane(at))
	w.foldFuncs.add(&s.Acc, v)
	if made {
		s.First, s.Last = at, at
		w.fireBy(c, key, at+w.size)
	}
	s.First, s.Last = min(s.First, at), max(s.Last, at) // the timer is postponed when it fires, not for each value
}

func (w *sessionWindows[T, K, A]) fire(c *topology.Context, key K, now int64) {
	open := w.state.Update(c, key)
	for p := open.first(); p != nil; p = open.first() {
		s := &p.Acc
		end := s.Last + w.size
		if end > now {
			w.timers.Set(c, key, timeAt(end))
			return
		}
		if next := open.second(); next != nil && next.Acc.First < end {
			w.merge(&s.Acc, &next.Acc.Acc)
			next.Acc = span[A]{min(s.First, next.Acc.First), max(s.Last, next.Acc.Last), s.Acc}
		} else {
			w.emit(c, key, timeAt(s.First), timeAt(end), &s.Acc)
		}
		open.pop()
	}
	w.state.Delete(c, key)
}
