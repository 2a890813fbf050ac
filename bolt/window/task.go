package window

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/topology"
)

// cutter keeps the windows of one kind of Shape. It holds nothing itself, so all of a bolt's tasks share one.
// Each key has one value of state, and one timer, which is due no later than the next of its windows ends.
type cutter[T any, K comparable] interface {
	// isLate reports whether, by the event time now, a window that would hold a value of that time may have closed.
	isLate(at, now int64) bool
	add(c *topology.Context, key K, v T, at int64)
	fire(c *topology.Context, key K, at int64)
}

// emitter takes a window as it closes.
type emitter[K comparable, A any] func(c *topology.Context, key K, start, end time.Time, acc *A)

// parts is what every cutter is made of.
type parts[T any, K comparable, A any] struct {
	folder[T, A]
	grid
	timers topology.Timers[K]
	emit   emitter[K, A]
}

// fireBy makes sure that a key's timer is due no later than the given time.
func (p *parts[T, K, A]) fireBy(c *topology.Context, key K, at int64) {
	if due, ok := p.timers.Get(c, key); !ok || at < due.UnixNano() {
		p.timers.Set(c, key, timeAt(at))
	}
}

func timeAt(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// windows is a cutter, with what its bolt must declare.
type windows[T any, K comparable] struct {
	cutter[T, K]
	// muted is the same cutter, but emits nothing. forget deletes all of a key's windows.
	muted  cutter[T, K]
	forget func(*topology.Context, K)
	timers topology.Timers[K]
	keep   topology.Option
	size   time.Duration // of a window of time, or a session's gap
}

func newWindows[T any, K comparable, A any](
	s Shape, clock topology.Clock, f folder[T, A], emit emitter[K, A],
) windows[T, K] {
	p := parts[T, K, A]{f, s.grid(), topology.NewTimers[K](s.name()+".ends", clock), emit}
	switch s.kind {
	case bySession:
		return cutWith(s, p, func(p parts[T, K, A], state topology.State[K, timeline[span[A]]]) cutter[T, K] {
			return &sessions[T, K, A]{p, state}
		})
	case byCount:
		return cutWith(s, p, func(p parts[T, K, A], state topology.State[K, counted[A]]) cutter[T, K] {
			return &counts[T, K, A]{p, state, int64(s.timeout)}
		})
	default:
		return cutWith(s, p, func(p parts[T, K, A], state topology.State[K, slide[A]]) cutter[T, K] {
			return &periods[T, K, A]{p, state}
		})
	}
}

// cutWith declares the state, of type S, that one kind of cutter needs.
func cutWith[T any, K comparable, A, S any](
	s Shape, p parts[T, K, A], newCutter func(parts[T, K, A], topology.State[K, S]) cutter[T, K],
) windows[T, K] {
	state, muted := topology.NewState[K, S](s.name()), p
	muted.emit = func(*topology.Context, K, time.Time, time.Time, *A) {}
	return windows[T, K]{newCutter(p, state), newCutter(muted, state), state.Delete, p.timers, topology.Keep(state), time.Duration(s.size)}
}

// options returns those of the bolt. After a mistake they leave out the state, which would only add errors that follow
// from it.
func (w windows[T, K]) options(mistake error, given []topology.Option, own ...topology.Option) []topology.Option {
	if mistake != nil {
		var refusal topology.Option
		*opaque.In(&refusal) = mistake
		return []topology.Option{refusal}
	}
	return append(append(own, w.keep, topology.TimerReach(w.size)), given...)
}

// task is what the tasks of all windowed bolts have in common.
type task[T any, K comparable, Out any] struct {
	windows[T, K]
	horizon time.Time // see Input.eventTime
	late    topology.Counter
	counter func(name string) topology.Counter // makes the others, which show only once they count something
}

func newTask[Out, T any, K comparable](w windows[T, K], t topology.Task) task[T, K, Out] {
	return task[T, K, Out]{windows: w, late: t.Counter(metrics.LateValues), counter: t.Counter}
}

// execute takes a value of one input, which the windows keep in the form of kept. The input's late values belong on
// the stream late, which the user knows as lateName.
func execute[V, T any, K comparable, Out any](
	c *topology.Context, t *task[T, K, Out], in *Input[V, K], v V, kept T, late topology.Stream[V], lateName string,
) error {
	now := t.timers.Now(c)
	if in.timeOf == nil {
		t.add(c, in.key(v), kept, now.UnixNano())
		return nil
	}
	at, err := in.eventTime(v, &t.horizon)
	switch {
	case err != nil:
		return topology.Permanent(err)
	case !now.IsZero() && t.isLate(at, now.UnixNano()):
		t.late.Add(1)
		if !late.IsRead() && !in.dropLate {
			t.counter(metrics.LateDeadLettered).Add(1)
			return topology.Permanent(lateError(timeAt(at), now, lateName))
		}
		if !late.IsRead() {
			t.counter(metrics.LateDropped).Add(1)
		}
		engine.NoteLate(c.Context())
		late.Emit(c, v)
	default:
		t.add(c, in.key(v), kept, at)
	}
	return nil
}

func lateError(at, eventTime time.Time, stream string) error {
	return fmt.Errorf("%w: its time is %s, and event time had reached %s. Raise the delay of topology.Watermarks, "+
		"read the stream %s, or discard such values with DropLate",
		deadletter.ErrLate, at.Format(time.RFC3339Nano), eventTime.UTC().Format(time.RFC3339Nano), stream)
}

func (t *task[T, K, Out]) fire(c *topology.Context, key K, at time.Time, _ Out) error {
	t.cutter.fire(c, key, at.UnixNano())
	return nil
}

// skip discards a window that cannot be closed, so that the key's later ones are. If the fault lies in merging, and so in
// parts that later windows share, it discards those too.
func (t *task[T, K, Out]) skip(c *topology.Context, key K, at time.Time, _ Out) error {
	defer func() {
		if recover() != nil {
			t.forget(c, key)
			t.timers.Cancel(c, key)
		}
	}()
	t.muted.fire(c, key, at.UnixNano())
	return nil
}
