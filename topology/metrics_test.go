package topology_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// report returns that of a component's first task.
func (f *fixture) report(component string) *topov1.TaskReport {
	tasks := f.Status()
	if f.rig != nil {
		tasks = f.rig.Tasks()
	}
	for _, r := range tasks {
		if r.Component == component && r.Index == 0 {
			return r
		}
	}
	f.t.Fatalf("%s has not reported", component)
	return nil
}

func countOf(p *topov1.Histogram) uint64 {
	var h metrics.Histogram
	h.Merge(p)
	return h.Count()
}

func wantNear(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if math.Abs(got-want) > within {
		t.Errorf("%s: got %g, want %g ± %g", what, got, want, within)
	}
}

func TestEveryTupleAndFailureIsCounted(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		const n = 2000
		src := &source{n: n}
		var tried [4]atomic.Bool
		f.bolt("check", f.spout("in", src).Shuffle(), func(c call, v int, _ ints) error {
			c.Task().Counter("calls").Add(1)
			switch {
			case v >= len(tried) || tried[v].Swap(true):
				return nil
			case v == 0:
				panic("zero")
			case v == 1:
				return topology.Unavailable(errors.New("away"))
			case v == 2:
				return topology.Permanent(errors.New("bad"))
			}
			return errors.New("odd")
		})
		f.run(src)

		in, check := f.report("in"), f.report("check")
		if diff := cmp.Diff(map[string]uint64{"panic": 1, "unavailable": 1, "permanent": 1, "error": 1}, check.Failures); diff != "" {
			t.Errorf("the bolt's failures (-want +got):\n%s", diff)
		}
		wantEqual(t, "failed trees", in.Failures["downstream"], 2)
		wantEqual(t, "inputs, with the replays", check.Received[0], n+2)
		wantEqual(t, "timed inputs", countOf(check.ExecuteLatency), n+2)
		wantEqual(t, "calls, over two instances", check.Counters["calls"], n+3)
		wantEqual(t, "timed roots", countOf(in.CompleteLatency), n)
		wantEqual(t, "what is left", in.OldestSeconds+check.OldestSeconds+float64(check.Queued), 0)
	})
}

func TestTimesAndLatencies(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("enrich", f.trickle("in", 100*time.Millisecond).Shuffle(), func(_ call, v int, _ ints) error {
			time.Sleep(2 * time.Millisecond)
			if v%20 == 0 {
				time.Sleep(48 * time.Millisecond)
			}
			return nil
		})
		f.start()
		after(20*time.Second + 60*time.Millisecond)
		enrich := f.report("enrich")
		wantNear(t, "busy seconds", enrich.Times.Busy, 190*0.002+10*0.05, 1e-6)
		wantNear(t, "all seconds", enrich.Times.Busy+enrich.Times.Idle, 20.06, 1e-6)
		wantNear(t, "the recent period", metrics.Period(enrich), 5.06, 1e-6)
		bolt, spout := metrics.LoadOf(enrich), metrics.LoadOf(f.report("in"))
		wantNear(t, "inputs a second", bolt.InRate, 10, 0.2)
		wantNear(t, "execute p50", bolt.ExecuteP50, 0.002, 0.0005)
		wantNear(t, "execute p99", bolt.ExecuteP99, 0.05, 0.01)
		wantNear(t, "complete p50", spout.CompleteP50, 0.002, 0.0005)
		wantNear(t, "complete p99", spout.CompleteP99, 0.05, 0.01)
		f.drain()
	})
}

func TestBeingBlockedInACallIsNotExecuting(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		many := f.bolt("split", f.spout("in", &source{n: 1, endless: true}).Shuffle(), func(c call, _ int, out ints) error {
			for v := range 200 {
				out.Emit(c, v)
			}
			return nil
		})
		f.bolt("slow", many.Shuffle(), taking(100*time.Millisecond))
		f.start()
		after(3 * time.Second)
		wantNear(t, "blocked seconds", f.report("split").Times.Blocked, 3, 1e-6)
		wantEqual(t, "the slow bolt's queue", f.report("slow").QueueFill, 1)
		after(time.Minute)
		wantNear(t, "seconds in Execute", f.report("split").ExecuteLatency.Sum, 0, 1e-6)
		wantEqual(t, "the slow bolt's queue at the end", f.report("slow").QueueFill, 0)
		f.drain()
	})
}

func TestOldestPendingTupleAndItsHolder(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var kept list[topology.Held]
		passed := f.bolt("parse", f.trickle("in", time.Second).Shuffle(), pass)
		f.bolt("keep", passed.Shuffle(), func(c call, v int, _ ints) error {
			if v == 2 || v == 5 { // which go to tasks 0 and 1
				kept.add(c.Hold())
			}
			return nil
		}, topology.Tasks(2))
		oldest := func() string {
			graph, _ := f.Graph()
			worker := &topov1.WorkerStatus{Fresh: true, Report: &topov1.WorkerReport{Tasks: f.Status()}}
			st := &topov1.TopologyStatus{Graph: graph, Workers: []*topov1.WorkerStatus{worker}}
			diagnosis.Complete(st, time.Now())
			o := st.GetOldest()
			return fmt.Sprintf("%.1f s of %s in %s[%d]", o.GetSeconds(), o.GetSpout(), o.GetHolder(), o.GetHolderTask())
		}
		f.start()
		after(12500 * time.Millisecond)
		wantEqual(t, "the oldest", oldest(), "10.5 s of in in keep[0]")
		kept.all()[0].Done(nil)
		after(0)
		wantEqual(t, "the next", oldest(), "7.5 s of in in keep[1]")
		wantNear(t, "seconds held", f.report("keep").CompleteLatency.Sum, 10.5, 1e-6)
		kept.all()[1].Done(errors.New("again"))
		after(100 * time.Millisecond)
		wantEqual(t, "the next, once it has failed", oldest(), "7.6 s of in in in[0]")
		after(200 * time.Millisecond)
		kept.all()[2].Done(nil)
		after(0)
		wantEqual(t, "none", oldest(), "0.0 s of  in [0]")
		f.drain()
	})
}

func TestSinksCountBatchesAndRetries(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var writes, refused, items atomic.Uint64
		src := &source{n: 100}
		f.store(f.spout("in", src).Shuffle(), 10, func(batch []int) error {
			items.Add(uint64(len(batch)))
			if writes.Add(1) <= 3 {
				refused.Add(uint64(len(batch)))
				return topology.Unavailable(errors.New("away"))
			}
			return slowWrite(batch)
		})
		f.run(src)
		r := f.report("hbase")
		wantEqual(t, "retries", r.Counters["retries"], refused.Load())
		wantEqual(t, "writes", countOf(r.Histograms["batch_items"]), writes.Load())
		wantEqual(t, "items", r.Histograms["batch_items"].Sum, float64(items.Load()))
		wantNear(t, "seconds of writing", r.Histograms["write_seconds"].Sum, 0.1*float64(writes.Load()-3), 1e-6)
	})
}

func TestMetricsPastTheLimitsAreAProblem(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 1000}
		topology.AddBolt(f.Topology, "tally", f.spout("in", src).Shuffle(), func(_ context.Context, task topology.Task) (*scripted, error) {
			task.SetGauge(strings.Repeat("x", 201), 1)
			sizes := task.Histogram("sizes", 1, 1000)
			sizes.Observe(math.NaN())
			return &scripted{execute: func(_ call, v int, _ ints) error {
				task.Counter(fmt.Sprint("user ", v)).Add(1)
				sizes.Observe(float64(v))
				return nil
			}}, nil
		})
		f.run(src)
		r := f.report("tally")
		wantEqual(t, "metrics", len(r.Gauges)+len(r.Counters)+len(r.Histograms), 256)
		wantEqual(t, "the sum of the sizes", r.Histograms["sizes"].Sum, 999*1000/2)
		wantText(t, f.problems("tally"), `"user 999" is left out`, "256 metrics")
	})
}

func TestFiguresOutliveARestore(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		first := once()
		f.tally(f.read(newJournal(100, false)), func(c call, v int, _ ints) error {
			c.Task().Counter("calls").Add(1)
			if v == 50 && first(v) { // too late to undo the write
				held := c.Hold()
				go held.Done(errors.New("a passing error"))
			}
			return nil
		})
		f.start()
		after(7 * time.Second)
		r := f.report("tally")
		wantEqual(t, "inputs over both attempts", r.Received[0] > 150, true)
		wantEqual(t, "calls", r.Counters["calls"], r.Received[0])
		wantNear(t, "seconds", r.Times.Busy+r.Times.Idle+r.Times.Blocked, 7, 1e-6)
		wantText(t, r.LastError, "a passing error")

		reply := httptest.NewRecorder()
		f.MetricsHandler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		wantText(t, reply.Body.String(), `topo_checkpoint_restores_total{topology="test"} 1`)
		f.drain()
	})
}
