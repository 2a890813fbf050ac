package bench

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// keySource gives each of its keys once, and then n more in an order that no cache can follow.
type keySource struct {
	text    string // the keys, back to back
	keys, n int
	next    int
	warm    func() // called between the two
}

const keyBytes = 12

func newKeySource(keys, n int) *keySource {
	text := make([]byte, 0, keys*keyBytes)
	for i := range keys {
		text = strconv.AppendInt(append(text, "key"...), int64(100_000_000+i), 10)
	}
	return &keySource{text: string(text), keys: keys, n: n, warm: func() {}}
}

func (s *keySource) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.next = int(saved[""])
	return map[string]int64{"": saved[""]}, nil
}

func (s *keySource) Next(context.Context) (string, topology.Position, error) {
	i := s.next
	if i == s.keys {
		s.warm()
	}
	if i >= s.keys+s.n {
		return "", topology.Position{}, io.EOF
	}
	s.next++
	if i >= s.keys {
		i = int(uint64(i) * 0x9e3779b97f4a7c15 >> 32 % uint64(s.keys))
	}
	return s.text[i*keyBytes:][:keyBytes], topology.Position{Next: int64(s.next)}, nil
}

func (*keySource) Ack(topology.Position) {}

var counts = topology.NewState[string, int]("counts")

// countKeys runs the source into state, and calls last for its last value.
func countKeys(b *testing.B, dir string, src *keySource, every time.Duration, last func()) {
	t := topology.New("bench", topology.DataDir(dir), topology.CheckpointEvery(every),
		topology.Logger(slog.New(slog.DiscardHandler)))
	keys := topology.AddSpout(t, "source", func(context.Context, topology.Task) (*keySource, error) { return src, nil })
	left := src.keys + src.n - src.next
	topology.AddBolt(t, "count", topology.Fields(keys, func(k string) string { return k }),
		bolt.Sink(func(c *topology.Context, key string) error {
			*counts.Update(c, key)++
			left--
			if left == 0 {
				last()
			}
			return nil
		}), topology.Keep(counts))
	if err := topology.Run(b.Context(), t); err != nil {
		b.Fatal(err)
	}
	if held := t.Status()[1].Gauges["keys in counts"]; left != 0 || int(held) != src.keys {
		b.Fatalf("%d values were not counted, and the state has %v keys", left, held)
	}
}

// BenchmarkCheckpoints updates a million keys at random, so that nearly all change between two checkpoints.
func BenchmarkCheckpoints(b *testing.B) {
	for _, every := range []time.Duration{time.Hour, time.Second} {
		b.Run("every="+every.String(), func(b *testing.B) {
			src := newKeySource(1_000_000, b.N)
			var began time.Time
			var took time.Duration
			src.warm = func() { began = time.Now() }
			countKeys(b, b.TempDir(), src, every, func() { took = time.Since(began) })
			b.ReportMetric(float64(took)/float64(b.N), "ns/op")
			b.ReportMetric(float64(b.N)/took.Seconds()/1e6, "M-updates/s")
		})
	}
}

// BenchmarkStateSize fills state under checkpoints each second, and restores it. Run it with -benchtime 1x.
func BenchmarkStateSize(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, keys := range []int{100_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			dir, src := b.TempDir(), newKeySource(keys, 0)
			began := time.Now()
			countKeys(b, dir, src, time.Second, func() {})
			b.ReportMetric(float64(time.Since(began))/float64(keys), "fill-ns/key")

			heap() // pools take two collections to empty
			empty := heap()
			src.n, began = 1, time.Now()
			countKeys(b, dir, src, time.Second, func() {
				b.ReportMetric(float64(time.Since(began))/float64(keys), "restore-ns/key")
				b.ReportMetric((heap()-empty)/float64(keys), "B/key")
			})
		})
	}
}
