package window

import (
	"context"
	"errors"
	"time"

	"github.com/topo/topo/topology"
)

// Pair is a value of each side of a [Join].
type Pair[L, R any] struct {
	Left  L
	Right R
}

// Joined holds the output streams of a [Join]. Reading only Pairs gives an inner join. Also reading LeftOnly or
// RightOnly gives an outer join.
type Joined[K comparable, L, R any] struct {
	// Pairs has every combination of a left and a right value with the same key and window.
	Pairs topology.Stream[Result[K, Pair[L, R]]]
	// LeftOnly and RightOnly have the values whose window had no value of the same key on the other side.
	LeftOnly  topology.Stream[Result[K, L]]
	RightOnly topology.Stream[Result[K, R]]
	// LateLeft and LateRight are as [Output.Late].
	LateLeft  topology.Stream[L]
	LateRight topology.Stream[R]
}

// Join adds a bolt that pairs the values of two streams that have a key and a window in common, as that window closes.
// Two values that share several sliding windows are paired in each. A session is made of the values of both sides.
//
// The inputs must both be [Timed] or both be [Keyed], and the shape must be based on time. Values are kept until their
// last window closes. In event time, that waits for the slower side.
func Join[L, R any, K comparable](
	t *topology.Topology, name string, left Input[L, K], right Input[R, K], shape Shape, opts ...topology.Option,
) (out Joined[K, L, R]) {
	type (
		both = sides[L, R]
		bolt = joinBolt[K, L, R]
	)
	f := foldFuncs[either[L, R], both]{(*both).add, merger[both]{(*both).merge, (*both).subtract}}
	w := newWindows(shape, left.clock(), f, func(c *topology.Context, key K, start, end time.Time, s *both) {
		out.emit(c, key, start, end, s)
	})
	build := func(_ context.Context, task topology.Task) (*bolt, error) {
		return &bolt{newTask[Joined[K, L, R]](w, task), left, right}, nil
	}
	err := errors.Join(left.err, right.err)
	switch {
	case err != nil:
	case left.clock() != right.clock():
		err = errors.New("one side of the join is Timed and the other Keyed: give both the same clock")
	case shape.kind == byCount:
		err = errors.New("a join needs windows of time: use Tumbling, Sliding or Session")
	default:
		err = shape.check(left.clock())
	}
	out = topology.AddBolt(t, name, left.byKey(), build, w.options(err, opts,
		topology.AlsoInput(right.byKey(), (*bolt).executeRight),
		topology.OnTimer(w.timers, (*bolt).fire), topology.OnTimerFailure(w.timers, (*bolt).skip))...)
	return out
}

func (out Joined[K, L, R]) emit(c *topology.Context, key K, start, end time.Time, s *sides[L, R]) {
	if len(s.Left) == 0 {
		for _, r := range s.Right {
			out.RightOnly.Emit(c, Result[K, R]{key, start, end, r})
		}
	}
	for _, l := range s.Left {
		if len(s.Right) == 0 {
			out.LeftOnly.Emit(c, Result[K, L]{key, start, end, l})
		}
		for _, r := range s.Right {
			out.Pairs.Emit(c, Result[K, Pair[L, R]]{key, start, end, Pair[L, R]{l, r}})
		}
	}
}

type joinBolt[K comparable, L, R any] struct {
	task[either[L, R], K, Joined[K, L, R]]
	left  Input[L, K]
	right Input[R, K]
}

func (b *joinBolt[K, L, R]) Execute(c *topology.Context, v L, out Joined[K, L, R]) error {
	return execute(c, &b.task, &b.left, v, either[L, R]{left: v}, out.LateLeft, "LateLeft")
}

func (b *joinBolt[K, L, R]) executeRight(c *topology.Context, v R, out Joined[K, L, R]) error {
	return execute(c, &b.task, &b.right, v, either[L, R]{right: v, isRight: true}, out.LateRight, "LateRight")
}

type either[L, R any] struct {
	left    L
	right   R
	isRight bool
}

// sides is the accumulator of a join.
type sides[L, R any] struct {
	Left  []L
	Right []R
}

func (s *sides[L, R]) add(v either[L, R]) {
	if v.isRight {
		s.Right = append(s.Right, v.right)
	} else {
		s.Left = append(s.Left, v.left)
	}
}

func (s *sides[L, R]) merge(later *sides[L, R]) {
	s.Left, s.Right = append(s.Left, later.Left...), append(s.Right, later.Right...)
}

func (s *sides[L, R]) subtract(earliest *sides[L, R]) {
	s.Left, s.Right = dropFirst(s.Left, len(earliest.Left)), dropFirst(s.Right, len(earliest.Right))
}
