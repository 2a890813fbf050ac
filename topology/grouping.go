package topology

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/encoding/keygroup"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Input is a stream with a grouping. The grouping chooses which of a bolt's tasks get each value.
//
// With any grouping, the values that one task sends to another on one stream stay in order, except for replays.
type Input[T any] struct {
	routes []engine.Route[T]
	keys   []reflect.Type // the key types of the routes that Fields made
	err    error
}

func (s Stream[T]) grouped(g topov1.Grouping) Input[T] {
	return Input[T]{routes: []engine.Route[T]{{From: s.stream(), Grouping: g}}}
}

// Shuffle distributes the values evenly over the tasks, round-robin.
func (s Stream[T]) Shuffle() Input[T] { return s.grouped(topov1.Grouping_GROUPING_SHUFFLE) }

// LocalOrShuffle shuffles among the tasks in the sender's worker or, if there are none, among all tasks.
func (s Stream[T]) LocalOrShuffle() Input[T] {
	return s.grouped(topov1.Grouping_GROUPING_LOCAL_OR_SHUFFLE)
}

// Chain is [Stream.LocalOrShuffle] for a bolt that is quick and never blocks. A sender that finds the bolt's task idle
// runs the bolt on the sender's own goroutine, which saves CPU and latency. The bolt's methods still run one at a time,
// with the same outcomes. Meanwhile the sender does nothing else, not even its ticks, so the bolt is no more parallel
// than its senders.
func (s Stream[T]) Chain() Input[T] {
	in := s.LocalOrShuffle()
	in.routes[0].Chained = true
	return in
}

// All gives each value to every task.
func (s Stream[T]) All() Input[T] { return s.grouped(topov1.Grouping_GROUPING_ALL) }

// Global gives every value to the first task.
func (s Stream[T]) Global() Input[T] { return s.grouped(topov1.Grouping_GROUPING_GLOBAL) }

// Direct leaves the choice to the sending bolt, which must use [Stream.EmitDirect].
func (s Stream[T]) Direct() Input[T] { return s.grouped(topov1.Grouping_GROUPING_DIRECT) }

// Custom sends each value to the tasks whose indexes choose appends to the slice to. It may append any number of
// indexes, each less than tasks. Several senders may call choose at once.
func (s Stream[T]) Custom(choose func(v T, tasks int, to []int) []int) Input[T] {
	in := s.grouped(topov1.Grouping_GROUPING_CUSTOM)
	in.routes[0].Choose = choose
	if choose == nil {
		in.err = errors.New("its custom grouping has no function")
	}
	return in
}

// Fields sends all values with the same key to the same task. A key is a string, an integer, a boolean, a netip.Addr,
// AddrPort or Prefix, or a struct or an array of those. The task depends only on the key and the number of tasks, in
// every process and every version. Several senders may call key at once.
func Fields[T any, K comparable](s Stream[T], key func(T) K) Input[T] {
	in := byKey(s, key, topov1.Grouping_GROUPING_FIELDS)
	in.keys = []reflect.Type{reflect.TypeFor[K]()}
	return in
}

// PartialKey splits the values of each key between two tasks, favouring the less loaded one. It evens out skewed keys,
// provided that a later bolt can combine the two partial results. Keys are as in [Fields].
func PartialKey[T any, K comparable](s Stream[T], key func(T) K) Input[T] {
	return byKey(s, key, topov1.Grouping_GROUPING_PARTIAL_KEY)
}

func byKey[T any, K comparable](s Stream[T], key func(T) K, g topov1.Grouping) Input[T] {
	in := s.grouped(g)
	hash, err := keygroup.Hasher[K]()
	if key == nil {
		err = errors.New("the function is nil")
	}
	if err != nil {
		in.err = fmt.Errorf("its grouping's key: %w", err)
	}
	in.routes[0].NewHash = func() func(*T) uint64 {
		k := new(K)
		return func(v *T) uint64 {
			*k = key(*v)
			return hash(k)
		}
	}
	return in
}

// Merge combines several inputs of the same type into one. Each keeps its grouping.
func Merge[T any](inputs ...Input[T]) Input[T] {
	var merged Input[T]
	for _, in := range inputs {
		merged.routes, merged.keys = append(merged.routes, in.routes...), append(merged.keys, in.keys...)
		merged.err = errors.Join(merged.err, in.err)
	}
	return merged
}

// Streams returns the streams of the input, without their groupings. It is for a library that chooses the grouping itself,
// as package window does.
func (in Input[T]) Streams() []Stream[T] {
	streams := make([]Stream[T], len(in.routes))
	for i, r := range in.routes {
		streams[i] = Stream[T]{opaque.Wrap(r.From)}
	}
	return streams
}

// Streams returns a slice with only s. With [Input.Streams], it lets a library accept either a stream or a [Merge]
// through one interface, such as window.Source. A topology's own code does not need it.
func (s Stream[T]) Streams() []Stream[T] { return []Stream[T]{s} }

// subscribe makes in an input of c.
func (in Input[T]) subscribe(c *component) {
	c.refuse(in.err)
	c.keys = append(c.keys, in.keys...)
	if len(in.routes) == 0 {
		c.refuse(errors.New("its input is empty: give it a stream with a grouping, such as lines.Shuffle()"))
	}
	for _, r := range in.routes {
		ours := func(o *component) bool { return r.From != nil && o.Component == r.From.Owner }
		switch {
		case !slices.ContainsFunc(c.topology.components, ours) && (r.From == nil || r.From != c.topology.letters):
			c.refuse(errors.New("it reads a stream that AddSpout or AddBolt did not return for this topology"))
		case r.Grouping == topov1.Grouping_GROUPING_DIRECT && r.From.Owner.IsSpout():
			c.refuse(errors.New("only a bolt can name a task for the Direct grouping: use Custom"))
		default:
			engine.AddInput(c.Component, r)
		}
	}
}
