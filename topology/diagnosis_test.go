package topology_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// flood adds a spout that always has more.
func (f *fixture) flood(opts ...topology.Option) ints {
	return f.spout("in", &source{n: math.MaxInt}, opts...)
}

// trickle adds a spout that gives a value each period.
func (f *fixture) trickle(name string, period time.Duration) ints {
	n := 0
	return topology.AddSpout(f.Topology, name, spout.Func(func(ctx context.Context) (int, error) {
		select {
		case <-time.After(period):
			n++
			return n, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}))
}

func taking(d time.Duration) func(call, int, ints) error {
	return func(c call, v int, out ints) error {
		time.Sleep(d)
		return pass(c, v, out)
	}
}

type writerFunc func([]int) error

func (w writerFunc) Write(_ context.Context, items []int) error { return w(items) }

// store adds a batching sink with one destination.
func (f *fixture) store(in topology.Input[int], maxItems int, write writerFunc) {
	cfg := bolt.BatchConfig[int]{MaxItems: maxItems, Destination: func(int) string { return "log_shop" }}
	topology.AddBolt(f.Topology, "hbase", in,
		bolt.Batch(cfg, func(context.Context, topology.Task) (writerFunc, error) { return write, nil }))
}

func slowWrite([]int) error { time.Sleep(100 * time.Millisecond); return nil }

// after lets the topology run on the fake clock.
func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// wantDiagnosis checks that the findings are exactly of the given causes, and returns them in words.
func (f *fixture) wantDiagnosis(causes string) string {
	f.t.Helper()
	var got, text []string
	for _, finding := range f.Diagnosis() {
		got = append(got, diagnosis.Name(finding.Cause))
		text = append(text, strings.TrimSuffix(finding.Text+": "+finding.Error, ": "))
	}
	if strings.Join(got, " ") != causes {
		f.t.Errorf("got the causes %q, want %q: %q", got, causes, text)
	}
	return strings.Join(text, "\n")
}

// Each topology has a quick bolt between the spout and the cause, which is held back too and must not be blamed.
func TestDiagnosisNamesTheCause(t *testing.T) {
	const ms = time.Millisecond
	quick := func(f *fixture, in ints) ints { return f.bolt("parse", in.Shuffle(), pass) }
	for name, c := range map[string]struct {
		build  func(f *fixture, over *atomic.Bool)
		causes string
		says   string
	}{
		"a slow bolt": {func(f *fixture, _ *atomic.Bool) {
			f.collect("out", f.bolt("enrich", quick(f, f.flood()).Shuffle(), taking(20*ms), topology.Tasks(2)).Shuffle())
		}, "slow_bolt", "enrich is the bottleneck: 100% busy, taking 20 ms per tuple"},

		"a slow bolt whose keys are even": {func(f *fixture, _ *atomic.Bool) {
			byValue := topology.Fields(quick(f, f.flood()), func(v int) int { return v })
			f.collect("out", f.bolt("enrich", byValue, taking(20*ms), topology.Tasks(16)).Shuffle())
		}, "slow_bolt", "busy, taking 20 ms per tuple"},

		"a slow bolt whose calls are uneven, below a spout that is not held back": {func(f *fixture, _ *atomic.Bool) {
			many := f.bolt("split", f.spout("in", &source{n: 1, endless: true}).Shuffle(), func(c call, _ int, out ints) error {
				for v := range 1000 {
					out.Emit(c, v)
				}
				return nil
			})
			f.bolt("enrich", many.Shuffle(), func(c call, v int, _ ints) error {
				time.Sleep(40 * ms)
				if v/200%4 == c.Task().Index() { // each is slow in its turn
					time.Sleep(60 * ms)
				}
				return nil
			}, topology.Tasks(4))
		}, "slow_bolt", "enrich is the bottleneck"},

		"a skewed key": {func(f *fixture, _ *atomic.Bool) {
			mostlyZero := topology.Fields(quick(f, f.flood()), func(v int) int { return v * max(0, v%10-8) })
			f.bolt("count", mostlyZero, taking(20*ms), topology.Tasks(4))
		}, "skewed_key", "of the tuples of 4 tasks, and is 100% busy"},

		"a sink outage": {func(f *fixture, over *atomic.Bool) {
			f.store(quick(f, f.flood(topology.MaxPending(100))).Shuffle(), 0, func([]int) error {
				if over.Load() {
					return nil
				}
				return topology.Unavailable(errors.New("region server unreachable"))
			})
		}, "sink_outage", "hbase is the bottleneck: 100% busy, retrying log_shop for 9 s: region server unreachable"},

		"the pending limit": {func(f *fixture, _ *atomic.Bool) {
			f.bolt("enrich", quick(f, f.flood(topology.MaxPending(2))).Shuffle(), taking(20*ms), topology.Tasks(8))
		}, "pending_limit", "in is at its pending limit 100% of the time, with 2 unacked, while no bolt is more than 25% busy"},

		"an idle source": {func(f *fixture, _ *atomic.Bool) {
			f.collect("out", quick(f, f.spout("in", &source{endless: true})).Shuffle())
		}, "idle_source", "in is idle: its source has had no records for 9 s"},

		"nothing": {func(f *fixture, _ *atomic.Bool) {
			f.bolt("enrich", quick(f, f.trickle("in", 50*ms)).Shuffle(), taking(10*ms))
		}, "healthy", "keeps up with its sources, at 20 tuples per second; the busiest bolt is enrich, at 20%"},

		"a sink that is always writing, and has room in its batches": {func(f *fixture, _ *atomic.Bool) {
			f.store(quick(f, f.trickle("in", 10*ms)).Shuffle(), 100, slowWrite)
		}, "healthy", "at 100 tuples per second"},

		"a slow sink, which fills the pending limit": {func(f *fixture, _ *atomic.Bool) {
			f.store(quick(f, f.flood(topology.MaxPending(100))).Shuffle(), 10, slowWrite)
		}, "slow_bolt", "hbase is the bottleneck: 100% busy, taking 100 ms to write a batch of 10"},

		"a pending limit that keeps a sink's batches small": {func(f *fixture, _ *atomic.Bool) {
			f.store(quick(f, f.flood(topology.MaxPending(10))).Shuffle(), 100, slowWrite)
		}, "pending_limit", "hbase holds 10"},

		"one slow task, with no skew": {func(f *fixture, _ *atomic.Bool) {
			f.bolt("enrich", quick(f, f.flood()).Shuffle(), func(c call, _ int, _ ints) error {
				time.Sleep(time.Duration(1+19*c.Task().Index()) * ms)
				return nil
			}, topology.Tasks(2))
		}, "slow_bolt", "enrich[1] is the bottleneck: 100% busy while the other tasks are 5%"},

		"a global grouping, which has no key": {func(f *fixture, _ *atomic.Bool) {
			f.bolt("sum", quick(f, f.flood()).Global(), taking(20*ms), topology.Tasks(2))
		}, "slow_bolt", "sum[0] is the bottleneck: it gets 100% of the tuples"},

		"a call that hangs": {func(f *fixture, over *atomic.Bool) {
			f.bolt("enrich", quick(f, f.flood()).Shuffle(), func(call, int, ints) error {
				for !over.Load() {
					time.Sleep(time.Second)
				}
				return nil
			})
		}, "stuck", "enrich is the bottleneck: it has been busy with one input for 9 s"},

		"tuples that fail": {func(f *fixture, _ *atomic.Bool) {
			f.bolt("check", quick(f, f.trickle("in", time.Second/2)).Shuffle(), func(_ call, v int, _ ints) error {
				if v%2 == 0 {
					return topology.Permanent(errors.New("no timestamp"))
				}
				return nil
			})
		}, "failing", "50% of the tuples of check had failures in the last 9 s (9 dead-lettered): dead letter: no timestamp"},

		"a source that fails, and so is not idle": {func(f *fixture, _ *atomic.Bool) {
			broken := spout.Func(func(context.Context) (int, error) { return 0, errors.New("access denied") })
			f.collect("out", quick(f, topology.AddSpout(f.Topology, "in", broken)).Shuffle())
		}, "failing", "in had an error 2.8 s ago: access denied"},

		"a source that is far behind": {func(f *fixture, _ *atomic.Bool) {
			lagging := topology.AddSpout(f.Topology, "in", func(ctx context.Context, task topology.Task) (topology.Spout[int, struct{}], error) {
				task.SetGauge("lag", 5000)
				return spout.Func(func(ctx context.Context) (int, error) { time.Sleep(100 * ms); return 1, ctx.Err() })(ctx, task)
			})
			f.collect("out", quick(f, lagging).Shuffle())
		}, "slow_source", "it reads 10 records/s and is 5,000 behind"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBubble(t, func(t *testing.T, f *fixture) {
				var over atomic.Bool
				c.build(f, &over)
				f.start()
				after(9 * time.Second)
				wantText(t, f.wantDiagnosis(c.causes), c.says)
				f.cancel()
				synctest.Wait() // so that nothing floods at no cost in time
				over.Store(true)
				f.finish()
			})
		})
	}
}

// Nobody asks for a long time, and what is said then must be of the last seconds alone.
func TestDiagnosisFollowsAChangeWithinTenSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var cost atomic.Int64
		f.bolt("enrich", f.trickle("in", 100*time.Millisecond).Shuffle(), func(call, int, ints) error {
			time.Sleep(time.Duration(cost.Load()))
			return nil
		})
		wantEqual(t, "findings before the run", len(f.Diagnosis()), 0)
		f.start()
		after(0)
		wantEqual(t, "the first cause", f.Diagnosis()[0].Cause, topov1.Cause_CAUSE_STARTING)
		after(62 * time.Second)
		cost.Store(int64(150 * time.Millisecond))
		after(10 * time.Second)
		f.wantDiagnosis("slow_bolt")
		cost.Store(0)
		after(10 * time.Second)
		f.wantDiagnosis("healthy")
		f.drain()
	})
}
