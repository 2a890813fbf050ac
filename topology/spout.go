package topology

import (
	"context"
	"errors"
	"io"
	"reflect"

	"github.com/topo/topo/internal/dataplane/engine"
)

// Spout is a source of values of type T, each with an id by which it is acked.
//
// It may also have the method
//
//	Close() error
//
// which is called after Next has returned and after the last Ack. If a drain meets its deadline, some values are
// never acked. A spout that takes its values in groups, which should be emitted whole or not at all, may have
//
//	Partway() bool
//
// which is called on Next's goroutine. While it is true a deactivation goes on calling Next, and so does a drain, with
// a context that has ended. A spout whose source does not give unacked values again to the next run should have
//
//	Replayable() bool
//
// and return false. It is called once, after the factory. What such a spout leaves unacked is reported as lost data.
//
// For a topology with [State], see [Position], and for event time, [IdleAfter]. A source that gives many values at once
// can be a [BatchSpout].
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
		if grouped, ok := spout.(interface{ Partway() bool }); ok {
			instance.Partway = grouped.Partway
		}
		if source, ok := spout.(interface{ Replayable() bool }); ok {
			instance.CannotReplay = !source.Replayable()
		}
		if telling, ok := spout.(interface{ CaughtUp(string) bool }); ok {
			instance.CaughtUp = telling.CaughtUp
		}
		if listing, ok := spout.(interface{ TaskPartitions() []string }); ok {
			instance.TaskPartitions = listing.TaskPartitions
		}
		if forgetting, ok := spout.(interface{ GonePartitions() []string }); ok {
			instance.GonePartitions = forgetting.GonePartitions
		}
		if batched, ok := spout.(BatchSpout[T, ID]); ok {
			instance.NextBatch, instance.AckBatch = batched.NextBatch, batched.AckBatch
		}
		instance.Replaces, instance.Note = textOf[ID](replacer.Replaces), textOf[ID](noter.Note)
		instance.Resume = func(context.Context, map[string]int64) (map[string]int64, error) {
			return nil, Permanent(errNoResume)
		}
		if r, ok := spout.(resumer); ok {
			instance.Resume = r.Resume
		}
		return instance, nil
	}
}

var errNilFactory = errors.New("its factory is nil")

func closeOf(v any) func() error {
	if closer, ok := v.(io.Closer); ok {
		return closer.Close
	}
	return nil
}
