package window

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/topology"
)

// windower keeps the windows of one kind of Shape. Its data is all in keyed state, so the tasks of a bolt share one
// windower. Each key has one value of state, and one timer, which is due no later than the end of the key's next
// window.
type windower[T any, K comparable] interface {
	// isLate reports whether a window for a value of time at may have closed by the event time now.
	isLate(at, now int64) bool
	add(c *topology.Context, key K, v T, at int64)
	fire(c *topology.Context, key K, at int64)
}

// emitter receives a window as it closes.
type emitter[K comparable, A any] func(c *topology.Context, key K, start, end time.Time, acc *A)

// common holds the fields that every windower has.
type common[T any, K comparable, A any] struct {
	foldFuncs[T, A]
	grid
	timers topology.Timers[K]
	emit   emitter[K, A]
}

// fireBy makes sure that a key's timer is due no later than the given time.
func (p *common[T, K, A]) fireBy(c *topology.Context, key K, at int64) {
	if due, ok := p.timers.Get(c, key); !ok || at < due.UnixNano() {
		p.timers.Set(c, key, timeAt(at))
	}
}

func timeAt(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// windows is a windower, with the state and the timers that its bolt must declare.
type windows[T any, K comparable] struct {
	windower[T, K]
	// muted is the same windower, but emits nothing. forget deletes all of a key's windows.
	muted  windower[T, K]
	forget func(*topology.Context, K)
	timers topology.Timers[K]
	keep   topology.Option
	size   time.Duration // of a window of time, or a session's gap
}

func newWindows[T any, K comparable, A any](
	s Shape, clock topology.Clock, f foldFuncs[T, A], emit emitter[K, A],
) windows[T, K] {
	p := common[T, K, A]{f, s.grid(), topology.NewTimers[K](s.name()+".ends", clock), emit}
	switch s.kind {
	case bySession:
		return declareWindows(s, p, func(p common[T, K, A], state topology.State[K, timeline[span[A]]]) windower[T, K] {
			return &sessionWindows[T, K, A]{p, state}
		})
	case byCount:
		return declareWindows(s, p, func(p common[T, K, A], state topology.State[K, counted[A]]) windower[T, K] {
			return &countWindows[T, K, A]{p, state, int64(s.timeout)}
		})
	default:
		return declareWindows(s, p, func(p common[T, K, A], state topology.State[K, slide[A]]) windower[T, K] {
			return &timeWindows[T, K, A]{p, state}
		})
	}
}

// declareWindows declares the state, of type S, that one kind of windower needs.
func declareWindows[T any, K comparable, A, S any](
	s Shape, p common[T, K, A], newWindower func(common[T, K, A], topology.State[K, S]) windower[T, K],
) windows[T, K] {
	state, muted := topology.NewState[K, S](s.name()), p
	muted.emit = func(*topology.Context, K, time.Time, time.Time, *A) {}
	return windows[T, K]{newWindower(p, state), newWindower(muted, state), state.Delete, p.timers, topology.Keep(state), time.Duration(s.size)}
}

// options returns the bolt's options. After a mistake it returns only an option that reports the mistake, because
// declaring the state would add errors that merely follow from it.
func (w windows[T, K]) options(mistake error, given []topology.Option, own ...topology.Option) []topology.Option {
	if mistake != nil {
		return []topology.Option{opaque.New[topology.Option](option.Private{Mistake: mistake})}
	}
	return append(append(own, w.keep, opaque.New[topology.Option](option.Private{TimerReach: w.size})), given...)
}

// task is what the tasks of all windowed bolts have in common.
type task[T any, K comparable, Out any] struct {
	windows[T, K]
	horizon time.Time // see Input.eventTime
	late    topology.Counter
	counter func(name string) topology.Counter // creates the other counters on first use, so that they do not show while zero
}

func newTask[Out, T any, K comparable](w windows[T, K], t topology.Task) task[T, K, Out] {
	return task[T, K, Out]{windows: w, late: t.Counter(metrics.LateValues), counter: t.Counter}
}

// execute adds the value v of one input to its windows, in the form kept. A late value goes to the stream late, which
// error messages call lateName.
func execute[V, T any, K comparable, Out any](
	c *topology.Context, t *task[T, K, Out], in *Input[V, K], v V, kept T, late topology.Stream[V], lateName string,
) error {
	now := t.timers.Now(c)
	if in.timeOf == nil {
		t.add(c, in.key(v), kept, now.UnixNano())
		return nil
	}
	at, err := in.eventTime(c, v, &t.horizon)
	switch {
	case err != nil:
		return topology.Permanent(err)
	case !now.IsZero() && t.isLate(at, now.UnixNano()):
		engine.DiscountLate(c.Context())
		t.late.Add(1)
		lateIsRead := isRead(late)
		if !lateIsRead && !in.dropLate {
			t.counter(metrics.LateDeadLettered).Add(1)
			return topology.Permanent(lateError(timeAt(at), now, lateName))
		}
		if !lateIsRead {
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
	t.windower.fire(c, key, at.UnixNano())
	return nil
}

// skip discards a window whose result keeps failing, so that the key's later windows can close. If the failure is in a
// merge, and thus in panes that later windows share, skip discards all of the key's windows.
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
