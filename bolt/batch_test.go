package bolt_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

var errDown = topology.Unavailable(errors.New("the store is down"))

// sink is a Batch under test, on a fake clock. It notes each Write, and leaves the result to a script.
type sink struct {
	t        *testing.T
	topology *topology.Topology
	dir      string
	feed     chan int
	cancel   context.CancelFunc
	result   chan error
	script   func(ctx context.Context, items []int) error

	mu     sync.Mutex
	writes [][]int
	stored []int
	closed bool
}

type setup struct {
	cfg         bolt.BatchConfig[int]
	convert     func(int) (int, error)
	spout, bolt []topology.Option
}

func start(t *testing.T, with setup, script func(context.Context, []int) error) *sink {
	s := &sink{t: t, dir: t.TempDir(), feed: make(chan int, 10_000), result: make(chan error, 1), script: script}
	s.topology = topology.New("t", topology.DataDir(s.dir), topology.Logger(slog.New(slog.DiscardHandler)))
	values := topology.AddSpout(s.topology, "feed", spout.Chan(s.feed), with.spout...)
	open := func(context.Context, topology.Task) (*sink, error) { return s, nil }
	factory := bolt.Batch(with.cfg, open)
	if with.convert != nil {
		factory = bolt.BatchOf(with.convert, with.cfg, open)
	}
	topology.AddBolt(s.topology, "sink", values.Shuffle(), factory, with.bolt...)
	ctx, cancel := context.WithCancel(t.Context())
	s.cancel = cancel
	go func() { s.result <- topology.Run(ctx, s.topology) }()
	return s
}

func (s *sink) Write(ctx context.Context, items []int) error {
	s.mu.Lock()
	s.writes = append(s.writes, slices.Clone(items))
	s.mu.Unlock()
	err := s.script(ctx, items)
	results, _ := errors.AsType[bolt.ItemErrors](err)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, v := range items {
		if err == nil || len(results) == len(items) && results[i] == nil {
			s.stored = append(s.stored, v)
		}
	}
	return err
}

func (s *sink) Close() error { s.closed = true; return nil }

// send feeds the values from..to-1, and waits until nothing more happens without time passing.
func (s *sink) send(from, to int) {
	for v := from; v < to; v++ {
		s.feed <- v
	}
	synctest.Wait()
}

func (s *sink) finish() {
	s.t.Helper()
	close(s.feed)
	if err := <-s.result; err != nil {
		s.t.Fatal(err)
	}
	want(s.t, "closed", s.closed, true)
}

func (s *sink) spout() *topov1.TaskReport { return s.topology.Status()[0] }
func (s *sink) problems() string          { return fmt.Sprint(s.topology.Status()[1].Problems) }

func (s *sink) letters() map[int]string {
	letters := map[int]string{}
	for l, err := range topology.ReadDeadLetters(filepath.Join(s.dir, "t")) {
		var v int
		if err = errors.Join(err, l.Decode(&v)); err != nil {
			s.t.Fatal(err)
		}
		letters[v] = l.Error
	}
	return letters
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func succeed(context.Context, []int) error { return nil }

// slowly makes each write take a second, so that what is sent behind the first value gathers.
func slowly(script func([]int) error) func(context.Context, []int) error {
	return func(_ context.Context, items []int) error {
		time.Sleep(time.Second)
		return script(items)
	}
}

func each(result func(int) error) func([]int) error {
	return func(items []int) error {
		results := make(bolt.ItemErrors, len(items))
		for i, v := range items {
			results[i] = result(v)
		}
		return results
	}
}

func TestQuietInputIsWrittenAtOnceEvenUnderASmallPendingLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, setup{spout: []topology.Option{topology.MaxPending(10)}}, succeed)
		s.send(0, 1)
		want(t, "acks with no time passed", s.spout().Acked, 1)
		s.send(1, 500)
		want(t, "acks with no time passed", s.spout().Acked, 500)
		s.finish()
	})
}

func TestBatchesGatherDuringAWriteUpToTheirLimits(t *testing.T) {
	limits := map[string]bolt.BatchConfig[int]{
		"items":                {MaxItems: 3},
		"bytes":                {MaxBytes: 35, Size: func(int) int { return 10 }},
		"bytes, by the memory": {MaxBytes: 24},
	}
	for name, cfg := range limits {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := start(t, setup{cfg: cfg}, slowly(func([]int) error { return nil }))
				s.send(0, 1)
				s.send(1, 8)
				want(t, "acks before the store confirms", s.spout().Acked, 0)
				s.finish()
				want(t, "writes", s.writes, [][]int{{0}, {1, 2, 3}, {4, 5, 6}, {7}})
			})
		})
	}
}

func TestBusyBoltWritesAfterFlushAfterOrOnATick(t *testing.T) {
	busy := func(v int) (int, error) { time.Sleep(time.Millisecond); return v, nil }
	setups := map[string]setup{
		"wait": {convert: busy, cfg: bolt.BatchConfig[int]{FlushAfter: 100 * time.Millisecond}},
		"tick": {convert: busy, cfg: bolt.BatchConfig[int]{FlushAfter: time.Hour}, bolt: []topology.Option{topology.TickEvery(100 * time.Millisecond)}},
	}
	for name, with := range setups {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := start(t, with, succeed)
				s.send(0, 900)
				s.finish()
				for _, items := range s.writes {
					if len(items) > 102 {
						t.Errorf("a batch gathered for %d ms", len(items))
					}
				}
				want(t, "stored", len(s.stored), 900)
			})
		})
	}
}

func TestOnlyFailedItemsAreRetriedAndBeforeLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := map[int]int{}
		s := start(t, setup{cfg: bolt.BatchConfig[int]{MaxItems: 4}}, slowly(each(func(v int) error {
			tries[v]++
			switch {
			case v == 1 && tries[v] <= 4:
				return errDown
			case v == 2:
				return topology.Permanent(errors.New("too large"))
			case v == 3 && tries[v] == 1:
				return errors.New("conflict")
			}
			return nil
		})))
		s.send(0, 1)
		s.send(1, 7)
		s.finish()
		want(t, "writes", s.writes, [][]int{{0}, {1, 2, 3, 4}, {1, 3}, {1}, {1}, {1}, {5, 6}})
		want(t, "dead letters", s.letters(), map[int]string{2: "too large"})
		want(t, "replays", s.spout().Replayed, 0)
	})
}

func TestErrorForAWholeBatchCondemnsOnlyTheCulprit(t *testing.T) {
	failures := map[string]func([]int) error{
		"bad request":            func([]int) error { return topology.Permanent(errors.New("bad request")) },
		"constraint":             func([]int) error { return errors.New("constraint") },
		"panic: nil map":         func([]int) error { panic("nil map") },
		"gave 2 results for 1 i": func(items []int) error { return make(bolt.ItemErrors, len(items)+1) },
	}
	for reason, fail := range failures {
		t.Run(reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := start(t, setup{}, slowly(func(items []int) error {
					if slices.Contains(items, 5) {
						return fail(items)
					}
					return nil
				}))
				s.send(0, 1)
				s.send(1, 10)
				s.finish()
				want(t, "stored", s.stored, []int{0, 1, 2, 3, 4, 6, 7, 8, 9})
				if letters := s.letters(); len(letters) != 1 || !strings.Contains(letters[5], reason) {
					t.Errorf("dead letters: %v", letters)
				}
			})
		})
	}
}

func TestStuckDestinationIsNamedAndHoldsUpNoOther(t *testing.T) {
	for _, writes := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			over := time.Now().Add(time.Hour)
			cfg := bolt.BatchConfig[int]{MaxWrites: writes, Destination: func(v int) string { return fmt.Sprint("table", v%4) }}
			s := start(t, setup{cfg: cfg}, func(_ context.Context, items []int) error {
				for _, v := range items {
					want(t, "destination", v%4, items[0]%4)
				}
				if items[0]%4 != 0 && time.Now().Before(over) {
					return errDown
				}
				return nil
			})
			s.send(0, 400)
			time.Sleep(time.Minute)
			s.send(400, 800)
			want(t, "acks", s.spout().Acked, 200)
			if p := s.problems(); !strings.Contains(p, "table3") || !strings.Contains(p, "the store is down") || strings.Contains(p, "table0") {
				t.Errorf("problems: %s", p)
			}
			s.finish()
			want(t, "problems", s.problems(), "[]")
			want(t, "stored", len(s.stored), 800)
			want(t, "in order", slices.IsSorted(slices.DeleteFunc(s.stored, func(v int) bool { return v%4 != 1 })), true)
		})
	}
}

func TestMaxWritesBoundsTheWritesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := bolt.BatchConfig[int]{MaxWrites: 3, Destination: func(v int) string { return fmt.Sprint(v) }}
		s := start(t, setup{cfg: cfg}, slowly(func([]int) error { return nil }))
		began := time.Now()
		s.send(0, 12)
		s.finish()
		want(t, "time for 12 writes of a second", time.Since(began), 4*time.Second)
	})
}

func TestInputThatCannotBeConvertedIsDeadLettered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, setup{convert: func(v int) (int, error) {
			if v == 1 {
				return 0, topology.Permanent(errors.New("no key"))
			}
			return 10 * v, nil
		}}, succeed)
		s.send(0, 3)
		s.finish()
		want(t, "stored", s.stored, []int{0, 20})
		want(t, "dead letters", s.letters(), map[int]string{1: "no key"})
	})
}

func TestWriteThatOutlastsTheDrainLeavesItsInputsUnacked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, setup{}, func(ctx context.Context, _ []int) error {
			<-ctx.Done()
			return topology.Permanent(ctx.Err())
		})
		s.send(0, 5)
		s.cancel()
		if err := <-s.result; err == nil || !strings.Contains(err.Error(), "left 5 unacked") {
			t.Errorf("got %v", err)
		}
		want(t, "dead letters", len(s.letters()), 0)
		want(t, "closed", s.closed, true)
	})
}

type wrongClose struct{ printer }

func (wrongClose) Close() {}

func TestWritersCloseWithAnotherSignatureIsRefused(t *testing.T) {
	topo := topology.New("t", topology.Logger(slog.New(slog.DiscardHandler)))
	topology.AddBolt(topo, "sink", topology.AddSpout(topo, "lines", spout.Values("a")).Shuffle(),
		bolt.Batch(bolt.BatchConfig[string]{}, func(context.Context, topology.Task) (wrongClose, error) { return wrongClose{}, nil }))
	if err := topology.Run(t.Context(), topo); err == nil || !strings.Contains(err.Error(), "make it a func() error") {
		t.Errorf("got %v", err)
	}
}

func TestConvertedItemsCountTowardsTheHeldBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		converted, resume := 0, make(chan struct{})
		s := start(t, setup{
			cfg:     bolt.BatchConfig[int]{Size: func(int) int { return 1 << 20 }},
			convert: func(v int) (int, error) { converted++; return v, nil },
		}, func(context.Context, []int) error { <-resume; return nil })
		for v := range 100 {
			s.feed <- v
			synctest.Wait()
		}
		if converted != 16 {
			t.Errorf("%d items of 1 MiB wait for a stalled store, want 16", converted)
		}
		close(resume)
		close(s.feed)
		if err := <-s.result; err != nil || len(s.stored) != 100 {
			t.Errorf("%d of 100 items were stored, and the run's error is %v", len(s.stored), err)
		}
	})
}
