package spout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"sync"

	"github.com/topo/topo/topology"
)

// Values emits the given values, and then ends. Several tasks divide the values, so that each is emitted once.
//
// In a topology with state, a later run skips the values that the checkpoint covers. So give it the same values, to
// which more may be appended. The spout refuses to start if any of the covered values is missing, or differs in its
// JSON form.
func Values[T any](values ...T) topology.SpoutFactory[T, topology.Position] {
	// The checksums are computed only once, because a bolt may modify a value after it has been emitted.
	sums := sync.OnceValue(func() []uint64 { return prefixSums(values) })
	return func(_ context.Context, task topology.Task) (topology.Spout[T, topology.Position], error) {
		own := share{task.Index(), task.Count()}
		return &valuesSpout[T]{values: values, sums: sums, own: own, name: own.String(), next: own.first}, nil
	}
}

// prefixSums returns the checksum of values[:n] at each index n.
func prefixSums[T any](values []T) []uint64 {
	hash := fnv.New64a()
	encoder, sums := json.NewEncoder(hash), []uint64{hash.Sum64()}
	for _, v := range values {
		_ = encoder.Encode(v) // a value that has no JSON form is not compared
		sums = append(sums, hash.Sum64())
	}
	return sums
}

var errOtherValues = errors.New("the checkpoint was made with other values, so resuming would skip some of these: " +
	"keep the earlier values and append the new ones, or start with no state by giving the topology another name")

// noteFormat has a number of leading values, and their checksum.
const noteFormat = "%d %x"

// share is a partition of the values: every nth value, starting at the index first.
type share struct{ first, n int }

const shareFormat = "%d of %d"

func (s share) String() string { return fmt.Sprintf(shareFormat, s.first, s.n) }

type valuesSpout[T any] struct {
	values []T
	sums   func() []uint64
	own    share
	name   string
	next   int
	done   map[share]int64 // how far each share has been processed, under any number of tasks
}

func (s *valuesSpout[T]) Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	s.done = map[share]int64{}
	sums, notes := s.sums(), topology.SavedNotes(ctx)
	for name, next := range saved {
		var of share
		if _, err := fmt.Sscanf(name, shareFormat, &of.first, &of.n); err != nil || of.n < 1 {
			return nil, fmt.Errorf("the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		var n, sum uint64
		_, err := fmt.Sscanf(notes[name], noteFormat, &n, &sum) // a checkpoint of an earlier release has no notes
		if err == nil && len(s.values) > 0 && (n >= uint64(len(sums)) || sums[n] != sum) {
			return nil, topology.Permanent(errOtherValues)
		}
		s.done[of] = next
	}
	return map[string]int64{s.name: saved[s.name]}, nil
}

// NoteFor returns the note that a checkpoint saves with a position.
func (s *valuesSpout[T]) NoteFor(at topology.Position) string {
	return fmt.Sprintf(noteFormat, at.Next, s.sums()[at.Next])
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
