package topology_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/topo/topo/bolt"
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
	if b.next += n; b.next == b.n {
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

type renamer struct {
	ids   []renamed
	saved map[string]int64
}

func (r *renamer) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	r.saved = saved
	return saved, nil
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

func TestTheCheckpointForgetsAReplacedPartition(t *testing.T) {
	store := t.TempDir()
	id := func(name string, next int64, was string) renamed {
		return renamed{topology.Position{Partition: name, Next: next}, was}
	}
	run := func(ids ...renamed) map[string]int64 {
		r := &renamer{ids: ids}
		f := &fixture{t: t, Topology: topology.New("test", topology.DataDir(store))}
		f.tally(topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*renamer, error) { return r, nil }), nil)
		f.run()
		return r.saved
	}
	run(id("a", 50, ""), id("other", 7, ""))
	run(id("b", 20, "a"), id("c", 21, "b"), id("c", 22, "b"))
	if got, want := run(), (map[string]int64{"c": 22, "other": 7}); !maps.Equal(got, want) {
		t.Errorf("the checkpoint has %v, want %v", got, want)
	}
}
