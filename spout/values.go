package spout

import (
	"context"
	"fmt"
	"io"

	"github.com/topo/topo/topology"
)

// Values emits the given values, and then ends. Several tasks divide the values, so that each is emitted once.
//
// In a topology with state, a later run skips the values that the checkpoint covers. So give it the same values, to
// which more may be appended.
func Values[T any](values ...T) topology.SpoutFactory[T, topology.Position] {
	return func(_ context.Context, task topology.Task) (topology.Spout[T, topology.Position], error) {
		own := share{task.Index(), task.Count()}
		return &valuesSpout[T]{values: values, own: own, name: own.String(), next: own.first}, nil
	}
}

// share is a partition of the values: every nth value, starting at the index first.
type share struct{ first, n int }

const shareFormat = "%d of %d"

func (s share) String() string { return fmt.Sprintf(shareFormat, s.first, s.n) }

type valuesSpout[T any] struct {
	values []T
	own    share
	name   string
	next   int
	done   map[share]int64 // how far each share has been processed, under any number of tasks
}

func (s *valuesSpout[T]) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.done = map[share]int64{}
	for name, next := range saved {
		var of share
		if _, err := fmt.Sscanf(name, shareFormat, &of.first, &of.n); err != nil || of.n < 1 {
			return nil, fmt.Errorf("the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		s.done[of] = next
	}
	return map[string]int64{s.name: saved[s.name]}, nil
}

func (s *valuesSpout[T]) Next(context.Context) (v T, at topology.Position, err error) {
	for s.next < len(s.values) {
		i := s.next
		s.next += s.own.n
		if !s.processed(i) {
			return s.values[i], topology.Position{Partition: s.name, Next: int64(i + 1)}, nil
		}
	}
	return v, at, io.EOF
}

func (s *valuesSpout[T]) processed(i int) bool {
	for of, next := range s.done {
		if i%of.n == of.first && int64(i) < next {
			return true
		}
	}
	return false
}

func (*valuesSpout[T]) Ack(topology.Position) {}
