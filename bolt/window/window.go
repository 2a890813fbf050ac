package window

import (
	"context"
	"errors"
	"time"

	"github.com/topo/topo/topology"
)

// Result is the aggregate of one key's window.
type Result[K comparable, V any] struct {
	Key K
	// Start is inclusive and End is exclusive. Both are in UTC, and both are zero for a window by count.
	Start, End time.Time
	Value      V
}

// Time returns the last instant of the window. Pass it to [Timed] to window the results again: none of them is then
// late.
func (r Result[K, V]) Time() time.Time { return r.End.Add(-time.Nanosecond) }

func (Result[K, V]) isResult() {}

// Output holds the output streams of [Aggregate] and [Count].
type Output[T any, K comparable, R any] struct {
	// Results has each key's windows in order.
	Results topology.Stream[Result[K, R]]
	// Late has the values that arrived after one of their windows had closed. They are added to no window. Only [Timed]
	// input has late values. If no bolt reads this stream, they become dead letters: see [Input.DropLate].
	Late topology.Stream[T]
}

// Aggregate adds a bolt that emits the aggregate of each key's values in each window. It takes the options of any bolt,
// such as [topology.Tasks]. Mistakes in the arguments keep the topology from running.
func Aggregate[T any, K comparable, A, R any](
	t *topology.Topology, name string, in Input[T, K], shape Shape, agg Aggregator[T, A, R], opts ...topology.Option,
) (out Output[T, K, R]) {
	w := newWindows(shape, in.clock(), agg.foldFuncs, func(c *topology.Context, key K, start, end time.Time, acc *A) {
		out.Results.Emit(c, Result[K, R]{key, start, end, agg.result(acc)})
	})
	type bolt = aggregateBolt[T, K, R]
	build := func(_ context.Context, task topology.Task) (*bolt, error) {
		return &bolt{newTask[Output[T, K, R]](w, task), in}, nil
	}
	err := errors.Join(in.err, shape.check(in.clock()), agg.check(shape))
	out = topology.AddBolt(t, name, in.byKey(), build, w.options(err, opts,
		topology.OnTimer(w.timers, (*bolt).fire), topology.OnTimerFailure(w.timers, (*bolt).skip))...)
	return out
}

// Count is [Aggregate] for the number of values.
func Count[T any, K comparable](
	t *topology.Topology, name string, in Input[T, K], shape Shape, opts ...topology.Option,
) Output[T, K, int64] {
	return Aggregate(t, name, in, shape, Sum(func(T) int64 { return 1 }), opts...)
}

type aggregateBolt[T any, K comparable, R any] struct {
	task[T, K, Output[T, K, R]]
	in Input[T, K]
}

func (b *aggregateBolt[T, K, R]) Execute(c *topology.Context, v T, out Output[T, K, R]) error {
	return execute(c, &b.task, &b.in, v, v, out.Late, "Late")
}
