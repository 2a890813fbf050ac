package topology

import (
	"context"
	"errors"
	"reflect"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
)

// Spout is a source of values of type T, each with an id by which it is acked.
//
// A spout may also implement [Closer], [PartwayReporter], [ReplayReporter] and [BatchSpout]. A topology with [State]
// needs a [Resumer], which may be a [PartitionForgetter]. For event time, see [CatchUpReporter] and [PartitionLister].
type Spout[T, ID any] interface {
	// Next returns the next value. It runs on its own goroutine, may block, and must return when ctx is cancelled. It
	// is not called under back-pressure, which can last indefinitely.
	//
	// An unwrapped io.EOF ends the spout.
	//
	// After an [Unavailable] error, Next is called again after a back-off. A [Permanent] error drains the worker and
	// ends it with that error. After any other error or a panic, the spout gets its remaining acks, is closed, and is
	// rebuilt by its factory.
	Next(ctx context.Context) (T, ID, error)

	// Ack is called once for each value, in any order, when its tree is complete or it has been dead-lettered. The
	// calls come from one goroutine, concurrently with Next, and should be quick. There is no Fail method, because the
	// runtime does the replays.
	Ack(ID)
}

// BatchSpout is a [Spout] that returns many values in one call, and receives their acks in batches. Each value is still
// tracked, replayed and dead-lettered individually.
type BatchSpout[T, ID any] interface {
	Spout[T, ID]

	// NextBatch is called instead of Next. It waits for one value, adds any more that are ready, and returns how many
	// it has stored at the start of values, with their ids in ids. Both slices have the same length, of at least 1.
	// Values returned together with an error are emitted too. If values can be large, NextBatch should stop at about
	// 256 KiB, because the limit on pending bytes is checked only between calls.
	NextBatch(ctx context.Context, values []T, ids []ID) (int, error)

	// AckBatch is called in place of Ack, except in a topology with [State]. It must not keep the slice.
	AckBatch(ids []ID)
}

// SpoutFactory builds the spout of one task. It is a convenient result type for a package that provides a spout;
// [AddSpout] also takes a function that returns a concrete type.
type SpoutFactory[T, ID any] = func(context.Context, Task) (Spout[T, ID], error)

// AddSpout adds a spout to t, and returns its stream.
//
// The factory is called for each task, on the worker that runs the task, and never while the graph is being declared.
// Its context lasts as long as the spout. After an [Unavailable] error it is called again, after a back-off. A
// [Permanent] error stops the worker. Any other error does so only if the task has never been built.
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

// bindSpout checks a spout's factory, and adapts it to the engine.
func bindSpout[T, ID any, S Spout[T, ID]](
	c *component, factory func(context.Context, Task) (S, error),
) func(context.Context, *engine.Task) (engine.SpoutInstance[T, ID], error) {
	if factory == nil {
		c.refuse(errNilFactory)
	}
	c.refuse(checkMethods(reflect.TypeFor[S](), spoutMethods))
	return func(ctx context.Context, task *engine.Task) (engine.SpoutInstance[T, ID], error) {
		s, err := factory(ctx, Task{opaque.Wrap(task)})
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
		if s, ok := spout.(interface{ NoteFor(ID) string }); ok { // spout.Values, whose ids are plain Positions
			instance.Note = s.NoteFor
		}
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
