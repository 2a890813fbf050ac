package topology

import (
	"context"
	"errors"
	"reflect"

	"github.com/topo/topo/internal/dataplane/engine"
)

// Spout is a source of values of type T, each with an id by which it is acked.
//
// A spout may also implement [Closer], [PartwayReporter], [ReplayReporter] and [BatchSpout]. A topology with [State]
// needs a [Resumer], which may be a [PartitionForgetter]. For event time, see [CatchUpReporter] and [PartitionLister].
type Spout[T, ID any] interface {
	// Next returns the next value. It has a goroutine of its own, may block, and must return when ctx ends. It is not
	// called under back-pressure, which can last for any time.
	//
	// io.EOF itself, not wrapped, ends the spout.
	//
	// After an [Unavailable] error Next is called again, after a back-off. A [Permanent] error
	// drains the worker and ends it with that error. After any other error, or a panic, the spout gets its remaining
	// acks, is closed, and is built anew.
	Next(ctx context.Context) (T, ID, error)

	// Ack is called once for each value, in any order, when its tree is complete or it has been dead-lettered. The
	// calls come from one goroutine, beside Next, and should be quick. There is no Fail: the runtime replays.
	Ack(ID)
}

// BatchSpout is a [Spout] that hands over many values in one call, and gets their acks so too. Each value is still
// tracked, replayed and dead-lettered by itself.
type BatchSpout[T, ID any] interface {
	Spout[T, ID]

	// NextBatch is called in place of Next. It waits for one value, adds those that need no waiting, and returns how
	// many it has put at the start of values, with their ids in ids. The two have one length, which is at least 1.
	// Values that come with an error are emitted too. Where values can be large, it should stop at about 256 KiB:
	// the limit on pending bytes is checked between calls.
	NextBatch(ctx context.Context, values []T, ids []ID) (int, error)

	// AckBatch is called in place of Ack, except in a topology with [State]. It must not keep the slice.
	AckBatch(ids []ID)
}

// SpoutFactory builds the spout of one task. It is a convenient result type for a package that provides a spout;
// [AddSpout] also takes a function that returns a concrete type.
type SpoutFactory[T, ID any] = func(context.Context, Task) (Spout[T, ID], error)

// AddSpout adds a spout to t, and returns its stream.
//
// The factory is called for each task, on the worker that runs it, and never while the graph is declared. Its context
// lasts as long as the spout. If it returns an [Unavailable] error it is called again, after a back-off. Any other
// error stops the worker if the task has never been built, and a [Permanent] one does so at any time.
func AddSpout[T, ID any, S Spout[T, ID]](
	t *Topology, name string, factory func(context.Context, Task) (S, error), opts ...Option,
) Stream[T] {
	c := t.add(name, true, opts)
	var out Stream[T]
	out.declare(c, defaultStream)
	engine.SetSpout(c.Component, bindSpout(c, factory))
	locateSpout[T, ID, S](c)
	c.refuse(checkTimeOf[T](c))
	return out
}

// bindSpout checks a spout's factory, and gives it the form that the engine takes.
func bindSpout[T, ID any, S Spout[T, ID]](
	c *component, factory func(context.Context, Task) (S, error),
) func(context.Context, *engine.Task) (engine.SpoutInstance[T, ID], error) {
	if factory == nil {
		c.refuse(errNilFactory)
	}
	c.refuse(checkMethods(reflect.TypeFor[S](), spoutMethods))
	return func(ctx context.Context, task *engine.Task) (engine.SpoutInstance[T, ID], error) {
		s, err := factory(ctx, Task{task})
		if err == nil {
			err = checkBuilt(s, spoutMethods)
		}
		if err != nil {
			return engine.SpoutInstance[T, ID]{}, err
		}
		var spout Spout[T, ID] = s
		instance := engine.SpoutInstance[T, ID]{Next: spout.Next, Ack: spout.Ack, Close: closeOf(s)}
		if s, ok := spout.(PartwayReporter); ok {
			instance.Partway = s.Partway
		}
		if s, ok := spout.(ReplayReporter); ok {
			instance.CannotReplay = !s.Replayable()
		}
		if s, ok := spout.(CatchUpReporter); ok {
			instance.CaughtUp = s.CaughtUp
		}
		if s, ok := spout.(PartitionLister); ok {
			instance.TaskPartitions = s.TaskPartitions
		}
		if s, ok := spout.(PartitionForgetter); ok {
			instance.GonePartitions = s.GonePartitions
		}
		if s, ok := spout.(BatchSpout[T, ID]); ok {
			instance.NextBatch, instance.AckBatch = s.NextBatch, s.AckBatch
		}
		instance.Replaces, instance.Note = textOf[ID](Replacer.Replaces), textOf[ID](Noter.Note)
		instance.Resume = func(context.Context, map[string]int64) (map[string]int64, error) {
			return nil, Permanent(errNoResume)
		}
		if r, ok := spout.(Resumer); ok {
			instance.Resume = r.Resume
		}
		return instance, nil
	}
}

var errNilFactory = errors.New("its factory is nil")

func closeOf(v any) func() error {
	if closer, ok := v.(Closer); ok {
		return closer.Close
	}
	return nil
}
