package bench

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

// source emits n of its values, over and over, and closes done when all are acked.
type source struct {
	values []string
	n      int
	done   chan struct{}
	_      [64]byte
	next   int
	_      [64]byte
	acked  int
}

func (s *source) Next(context.Context) (string, int, error) {
	if s.next == s.n {
		return "", 0, io.EOF
	}
	s.next++
	return s.values[s.next&(len(s.values)-1)], s.next, nil
}

func (s *source) Ack(int) {
	s.acked++
	if s.acked == s.n {
		close(s.done)
	}
}

// sink counts its inputs, by value if it has a map.
type sink struct {
	counts map[string]int
	n      int64
	total  *atomic.Int64
}

func (s *sink) Execute(_ *topology.Context, v string, _ topology.None) error {
	s.n++
	if s.counts != nil {
		s.counts[v]++
	}
	return nil
}

func (s *sink) Close() error {
	s.total.Add(s.n)
	return nil
}

type workload struct {
	values []string
	fanOut int
	// middle adds what stands between the spout and the sink.
	middle func(*topology.Topology, topology.Stream[string]) topology.Input[string]
}

var payload = []string{strings.Repeat("x", 100)}

func oneHop() workload {
	return workload{payload, 1, func(_ *topology.Topology, s topology.Stream[string]) topology.Input[string] {
		return s.Shuffle()
	}}
}

func threeStages() workload { return passOn(topology.Stream[string].Shuffle) }
func chained() workload     { return passOn(topology.Stream[string].Chain) }

func passOn(group func(topology.Stream[string]) topology.Input[string]) workload {
	return workload{payload, 1, func(t *topology.Topology, s topology.Stream[string]) topology.Input[string] {
		return group(topology.AddBolt(t, "pass", group(s),
			bolt.Func(func(c *topology.Context, v string, out topology.Stream[string]) error {
				out.Emit(c, v)
				return nil
			})))
	}}
}

// wordCount has lines of ten words, out of 10,000.
func wordCount() workload {
	random, lines := rand.New(rand.NewPCG(1, 1)), make([]string, 4096)
	for i := range lines {
		for range 10 {
			lines[i] += fmt.Sprintf("word%05d ", random.IntN(10_000))
		}
	}
	return workload{lines, 10, func(t *topology.Topology, s topology.Stream[string]) topology.Input[string] {
		words := topology.AddBolt(t, "split", s.Shuffle(),
			bolt.Func(func(c *topology.Context, line string, out topology.Stream[string]) error {
				for word := range strings.FieldsSeq(line) {
					out.Emit(c, word)
				}
				return nil
			}))
		return topology.Fields(words, func(word string) string { return word })
	}}
}

// run passes n roots through a workload. With two workers, the sink has one to itself.
func (w workload) run(tb testing.TB, n, workers int) {
	src := &source{values: w.values, n: n, done: make(chan struct{})}
	var total atomic.Int64
	t := topology.New("bench", topology.Logger(slog.New(slog.DiscardHandler)))
	values := topology.AddSpout(t, "source", func(context.Context, topology.Task) (*source, error) { return src, nil })
	topology.AddBolt(t, "sink", w.middle(t, values), func(context.Context, topology.Task) (*sink, error) {
		s := &sink{total: &total}
		if w.fanOut > 1 {
			s.counts = map[string]int{}
		}
		return s, nil
	})
	if workers == 1 {
		if err := topology.Run(tb.Context(), t); err != nil {
			tb.Fatal(err)
		}
	} else {
		r := rig.Start(tb, t, rig.Config{Workers: 2, Place: func(component string, _ int) int {
			return map[string]int{"sink": 1}[component]
		}})
		<-src.done
		r.Drain()
	}
	if src.acked != n || total.Load() != int64(n*w.fanOut) {
		tb.Fatalf("of %d roots, %d were acked, and the sink got %d tuples", n, src.acked, total.Load())
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (w workload) measure(b *testing.B, workers int) {
	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime(b)
	w.run(b, b.N, workers)
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/root")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "M-roots/s")
}

func BenchmarkThreeStages(b *testing.B)         { threeStages().measure(b, 1) }
func BenchmarkChained(b *testing.B)             { chained().measure(b, 1) }
func BenchmarkWordCount(b *testing.B)           { wordCount().measure(b, 1) }
func BenchmarkHopTwoWorkers(b *testing.B)       { oneHop().measure(b, 2) }
func BenchmarkWordCountTwoWorkers(b *testing.B) { wordCount().measure(b, 2) }

// What a run allocates goes to its start and to its batches, not to its tuples. Between workers, strings are cut from
// chunks that hold about ten.
func TestTuplesAllocateNothing(t *testing.T) {
	const tuples = 200_000
	for name, c := range map[string]struct {
		workload
		workers, most int
	}{
		"queued":          {threeStages(), 1, tuples / 10},
		"chained":         {chained(), 1, tuples / 10},
		"grouped by key":  {wordCount(), 1, tuples / 10},
		"between workers": {oneHop(), 2, tuples / 4},
	} {
		if allocs := testing.AllocsPerRun(1, func() { c.run(t, tuples/c.fanOut, c.workers) }); int(allocs) > c.most {
			t.Errorf("%s, %d tuples took %.0f allocations", name, tuples, allocs)
		}
	}
}
