package window

import "github.com/topo/topo/topology"

// sessions cuts session windows.
//
// Its panes are one gap long, so the values of a pane are always of one session, and a value never has to look for its
// neighbours. Panes are joined only once the earlier can get no more values: when time has passed its last by a gap.
type sessions[T any, K comparable, A any] struct {
	parts[T, K, A]
	state topology.State[K, timeline[span[A]]]
}

// span is an accumulator, with the times of its first and its last value.
type span[A any] struct {
	First, Last int64
	Acc         A
}

// isLate is true of any time that has passed: a session around it may have been emitted, and then forgotten.
func (w *sessions[T, K, A]) isLate(at, now int64) bool { return at < now }

func (w *sessions[T, K, A]) add(c *topology.Context, key K, v T, at int64) {
	s, made := w.state.Update(c, key).at(w.pane(at))
	w.folder.add(&s.Acc, v)
	if made {
		s.First, s.Last = at, at
		w.fireBy(c, key, at+w.size)
	}
	s.First, s.Last = min(s.First, at), max(s.Last, at) // the timer is put off when it fires, not for each value
}

func (w *sessions[T, K, A]) fire(c *topology.Context, key K, now int64) {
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
