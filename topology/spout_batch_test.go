package topology_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/topology"
)

// batcher gives the values below n, as many as it is asked for. The last of them come with io.EOF.
type batcher[T any] struct {
	n, next      int
	value        func(int) T
	sizes, acked list[int]
}

func addBatcher[T any](f *fixture, b *batcher[T], opts ...topology.Option) topology.Stream[T] {
	return topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*batcher[T], error) { return b, nil }, opts...)
}

func (*batcher[T]) Next(context.Context) (T, int, error) { panic("Next is called on a BatchSpout") }
func (*batcher[T]) Ack(int)                              { panic("Ack is called on a BatchSpout") }

func (b *batcher[T]) NextBatch(_ context.Context, values []T, ids []int) (int, error) {
	n := min(len(values), b.n-b.next)
	for i := range n {
		values[i], ids[i] = b.value(b.next+i), b.next+i
	}
	b.sizes.add(n)
	b.next += n
	if b.next == b.n {
		return n, io.EOF
	}
	return n, nil
}

func (b *batcher[T]) AckBatch(ids []int) {
	for _, id := range ids {
		b.acked.add(id)
	}
}

func TestABadValueOfABatchFailsAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		b := &batcher[int]{n: 5000, value: func(i int) int { return i }}
		got := f.collect("sink", f.bolt("check", addBatcher(f, b).Shuffle(), func(c call, v int, out ints) error {
			if v == 3000 {
				return errors.New("bad")
			}
			return pass(c, v, out)
		}).Shuffle())
		f.run()
		wantInts(t, "values", sorted(got.all()), slices.Delete(upTo(5000), 3000, 3001))
		wantInts(t, "acks", sorted(b.acked.all()), upTo(5000))
		_, dead := f.letters()
		wantInts(t, "dead letters", dead, []int{3000})
		if slices.Max(b.sizes.all()) < 2 {
			t.Error("the spout was never asked for more than one value")
		}
	})
}

func TestBatchesKeepToThePendingLimits(t *testing.T) {
	for name, limit := range map[string]topology.Option{
		"values": topology.MaxPending(40), "bytes": topology.MaxPendingBytes(40 * 1000),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				b := &batcher[[1000]byte]{n: 500, value: func(int) (v [1000]byte) { return v }}
				var held list[topology.Held]
				topology.AddBolt(f.Topology, "sink", addBatcher(f, b, limit).Shuffle(), bolt.Sink(func(c call, _ [1000]byte) error {
					if held.len() < 41 {
						held.add(c.Hold())
					}
					return nil
				}))
				f.start()
				synctest.Wait()
				wantEqual(t, "pending values", held.len(), 40)
				for done := 0; done < 41; done++ {
					synctest.Wait()
					held.all()[done].Done(nil)
				}
				f.finish()
			})
		})
	}
}

// renamed is the id of a value whose partition may have had another name.
type renamed struct {
	at  topology.Position
	was string
}

func (r renamed) Position() topology.Position { return r.at }
func (r renamed) Replaces() string            { return r.was }
func (r renamed) Note() string                { return fmt.Sprint("before ", r.at.Next) }

type renamer struct {
	moves map[string]int64
	notes map[string]string
	ids   []renamed
	saved map[string]int64
}

func (r *renamer) Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	r.saved, r.notes = saved, topology.SavedNotes(ctx)
	return r.moves, nil
}

func (r *renamer) Next(context.Context) (int, renamed, error) {
	if len(r.ids) == 0 {
		return 0, renamed{}, io.EOF
	}
	id := r.ids[0]
	r.ids = r.ids[1:]
	return 1, id, nil
}

func (*renamer) Ack(renamed) {}

func TestTheCheckpointKeepsATasksNoteUntilResumeRemovesIt(t *testing.T) {
	store := t.TempDir()
	run := func(partition string, moves map[string]int64) map[string]string {
		r := &renamer{moves: moves}
		f := &fixture{t: t, Topology: topology.New("test", topology.DataDir(store))}
		f.tally(topology.AddSpout(f.Topology, "source", func(_ context.Context, task topology.Task) (*renamer, error) {
			(*opaque.In(&task)).SetNote(partition, "about "+partition)
			return r, nil
		}), nil)
		f.run()
		return r.notes
	}
	run("a", map[string]int64{})
	if got := run("b", map[string]int64{"a": -1}); !maps.Equal(got, map[string]string{"a": "about a"}) {
		t.Errorf("the second run has the notes %v", got)
	}
	if got := run("b", nil); !maps.Equal(got, map[string]string{"b": "about b"}) {
		t.Errorf("the third run has the notes %v", got)
	}
}

func TestTheCheckpointForgetsAReplacedPartitionAndKeepsNotes(t *testing.T) {
	store := t.TempDir()
	id := func(name string, next int64, was string) renamed {
		return renamed{topology.Position{Partition: name, Next: next}, was}
	}
	run := func(moves map[string]int64, ids ...renamed) *renamer {
		r := &renamer{ids: ids, moves: moves}
		f := &fixture{t: t, Topology: topology.New("test", topology.DataDir(store))}
		f.tally(topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*renamer, error) { return r, nil }), nil)
		f.run()
		return r
	}
	run(nil, id("a", 50, ""), id("still", 7, ""), id("moved", 3, ""))
	run(map[string]int64{"still": 7, "moved": 9}, id("b", 20, "a"), id("c", 21, "b"), id("c", 22, "b"))
	got := run(nil)
	if want := (map[string]int64{"c": 22, "still": 7, "moved": 9}); !maps.Equal(got.saved, want) {
		t.Errorf("the checkpoint has %v, want %v", got.saved, want)
	}
	if want := (map[string]string{"c": "before 22", "still": "before 7"}); !maps.Equal(got.notes, want) {
		t.Errorf("the notes are %v, want %v", got.notes, want)
	}
}

// forgetter is a renamer that calls some partitions gone.
type forgetter struct {
	renamer
	gone []string
}

func (f *forgetter) GonePartitions() []string {
	gone := f.gone
	f.gone = nil
	return gone
}

func TestTheCheckpointForgetsPartitionsThatAreGone(t *testing.T) {
	store := t.TempDir()
	run := func(gone []string, partitions ...string) map[string]int64 {
		s := &forgetter{gone: gone, renamer: renamer{moves: map[string]int64{}}}
		for _, name := range partitions {
			s.ids = append(s.ids, renamed{at: topology.Position{Partition: name, Next: 1}})
		}
		f := &fixture{t: t, Topology: topology.New("test", topology.DataDir(store))}
		f.tally(topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*forgetter, error) { return s, nil }), nil)
		f.run()
		return s.saved
	}
	run(nil, "gone", "still")
	run([]string{"gone", "never read"}, "new")
	if got, want := run(nil), (map[string]int64{"still": 1, "new": 1}); !maps.Equal(got, want) {
		t.Errorf("the checkpoint has %v, want %v", got, want)
	}
}
