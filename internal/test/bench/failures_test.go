package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// numberSource gives the numbers from 1 on, until its time is up.
type numberSource struct {
	lasts time.Duration
	until time.Time
	n     int
}

func (s *numberSource) Resume(context.Context, map[string]int64) (map[string]int64, error) {
	s.n = 0 // the one restore that a change in place costs comes before any record is in a checkpoint
	if s.until.IsZero() {
		s.until = time.Now().Add(s.lasts)
	}
	return map[string]int64{"": 0}, nil
}

func (s *numberSource) Next(context.Context) (int, topology.Position, error) {
	if s.n%1000 == 0 && time.Now().After(s.until) {
		return 0, topology.Position{}, io.EOF
	}
	s.n++
	return s.n, topology.Position{Next: int64(s.n)}, nil
}

func (*numberSource) Ack(topology.Position) {}

// tally is a sink that reports the number of its inputs when it is closed.
type tally struct {
	n     int64
	total *atomic.Int64
}

func (s *tally) Execute(*topology.Context, int, topology.None) error {
	s.n++
	return nil
}

func (s *tally) Close() error {
	s.total.Store(s.n)
	return nil
}

var (
	totals = topology.NewState[int, int]("sums")
	latest = topology.NewState[int, []int]("latest")
)

// BenchmarkFailures runs a source, a bolt with state and a sink for 10 s, with a checkpoint each second. The bolt fails
// after it has written and emitted: for one record in 1,000 every time, by an error or a panic, or in one call of 1,000.
// Its state is a number or a slice. Run it with -benchtime 1x.
func BenchmarkFailures(b *testing.B) {
	errBad := errors.New("bad")
	faults := []struct {
		name    string
		letters int // in 1,000 records
		fail    func(v, call int) bool
	}{
		{"none", 0, func(_, _ int) bool { return false }},
		{"bad-record", 1, func(v, _ int) bool { return v%1000 == 0 }},
		{"panic", 1, func(v, _ int) bool {
			if v%1000 == 0 {
				panic(errBad)
			}
			return false
		}},
		{"passing-error", 0, func(_, call int) bool { return call%1000 == 0 }},
	}
	writes := []struct {
		name  string
		write func(c *topology.Context, key, v int)
	}{
		{"number", func(c *topology.Context, key, v int) { *totals.Update(c, key) += v }},
		{"slice", func(c *topology.Context, key, v int) {
			s := latest.Update(c, key)
			if *s == nil {
				*s = make([]int, 8)
			}
			(*s)[v%8] = v
		}},
	}
	for _, state := range writes {
		for _, fault := range faults {
			b.Run(fmt.Sprintf("state=%s/fault=%s", state.name, fault.name), func(b *testing.B) {
				src, calls := &numberSource{lasts: 10 * time.Second}, 0
				t := topology.New("bench", topology.DataDir(b.TempDir()), topology.CheckpointEvery(time.Second),
					topology.Logger(slog.New(slog.DiscardHandler)))
				numbers := topology.AddSpout(t, "source", func(context.Context, topology.Task) (*numberSource, error) { return src, nil })
				key := func(v int) int { return v % 1009 }
				out := topology.AddBolt(t, "count", topology.Fields(numbers, key),
					bolt.Func(func(c *topology.Context, v int, out topology.Stream[int]) error {
						state.write(c, key(v), v)
						out.Emit(c, v)
						calls++
						if fault.fail(v, calls) {
							return errBad
						}
						return nil
					}), topology.Keep(totals), topology.Keep(latest))
				var stored atomic.Int64 // by the sink of the last attempt
				topology.AddBolt(t, "sink", out.Shuffle(), func(context.Context, topology.Task) (*tally, error) {
					return &tally{total: &stored}, nil
				})
				if err := topology.Run(b.Context(), t); err != nil {
					b.Fatal(err)
				}
				if want := src.n - fault.letters*src.n/1000; stored.Load() != int64(want) {
					b.Fatalf("the sink got %d of %d records, and should have %d", stored.Load(), src.n, want)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(src.n)/src.lasts.Seconds()/1e6, "M-records/s")
			})
		}
	}
}
