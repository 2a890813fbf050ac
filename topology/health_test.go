package topology_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/topology"
)

// wantHealthFor checks the state and the cause of the gravest finding each second for a time, and returns the last text.
func (f *fixture) wantHealthFor(d time.Duration, want string) (text string) {
	f.t.Helper()
	for end := time.Now().Add(d); ; after(time.Second) {
		gravest := f.Diagnosis()[0]
		if got := diagnosis.StateName(gravest.State) + " " + diagnosis.Name(gravest.Cause); got != want {
			f.t.Errorf("%s before the end: got %s, want %s: %s", time.Until(end), got, want, gravest.Text)
			return gravest.Text
		}
		if !time.Now().Before(end) {
			return gravest.Text
		}
	}
}

func TestACallThatBlocksIsFoundWithinTenSeconds(t *testing.T) {
	for name, build := range map[string]func(f *fixture, block func()){
		"Execute": func(f *fixture, block func()) {
			f.bolt("out", f.trickle("in", time.Second).Shuffle(), func(call, int, ints) error { block(); return nil })
		},
		"Tick": func(f *fixture, block func()) {
			f.script("out", f.spout("in", &source{endless: true}).Shuffle(), func() scripted {
				return scripted{execute: pass, tick: func(call, ints) error { block(); return nil }}
			}, topology.TickEvery(time.Second))
		},
		"a spout's key function": func(f *fixture, block func()) {
			f.collect("out", topology.Fields(f.trickle("in", time.Second), func(v int) int { block(); return v }), topology.Tasks(2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				var blocked atomic.Bool
				build(f, func() {
					for blocked.Load() {
						time.Sleep(time.Second)
					}
				})
				f.start()
				defer f.drain()
				after(20*time.Second + 500*time.Millisecond)
				blocked.Store(true)
				after(10 * time.Second)
				f.wantHealthFor(time.Minute, "unhealthy stuck")
				blocked.Store(false)
			})
		})
	}
}

func TestACallThatIsAlwaysLongIsNotStuck(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("render", f.trickle("in", time.Minute).Shuffle(), taking(14*time.Second))
		f.start()
		defer f.drain()
		after(90 * time.Second)
		for range 120 {
			after(time.Second)
			if gravest := f.Diagnosis()[0]; diagnosis.Name(gravest.Cause) == "stuck" {
				t.Fatal(gravest.Text)
			}
		}
	})
}

func TestASlowBoltThatKeepsUpNeedsNobody(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("render", f.trickle("in", 10*time.Second).Shuffle(), taking(8*time.Second))
		f.start()
		defer f.drain()
		for second := range 200 {
			after(time.Second)
			gravest := f.Diagnosis()[0]
			if state := diagnosis.StateName(gravest.State); state != "healthy" && (state != "progressing" || second > 20) {
				t.Fatalf("after %d s: %s: %s", second, state, gravest.Text)
			}
		}
	})
}

func TestALongCallIsNotTimeOutsideExecute(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("render", f.spout("in", &source{n: 11}).Shuffle(), taking(8*time.Second))
		f.start()
		defer f.drain()
		after(50 * time.Second)
		for range 20 {
			after(time.Second)
			wantText(t, f.wantHealthFor(0, "degraded slow_bolt"), "taking 8 s per tuple")
		}
	})
}

func TestABurstNeedsNobodyUntilItLasts(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var size atomic.Int64
		size.Store(300)
		bursts := f.bolt("split", f.trickle("in", 50*time.Second).Shuffle(), func(c call, _ int, out ints) error {
			for v := range int(size.Load()) {
				out.Emit(c, v)
			}
			return nil
		})
		f.bolt("work", bursts.Shuffle(), taking(20*time.Millisecond))
		f.start()
		defer f.drain()
		seen := map[string]bool{}
		for range 190 {
			after(time.Second)
			seen[diagnosis.StateName(f.Diagnosis()[0].State)] = true
		}
		wantEqual(t, "the states", strings.Join(slices.Sorted(maps.Keys(seen)), " "), "healthy progressing")
		size.Store(3000)
		after(55 * time.Second)
		f.wantHealthFor(5*time.Second, "degraded slow_bolt")
		size.Store(0)
	})
}

func TestValuesThatAllFailAtALowRateAreASteadyFinding(t *testing.T) {
	for name, failure := range map[string]error{"dead letters": topology.Permanent(errors.New("bad")), "errors": errors.New("bad")} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				var broken atomic.Bool
				f.bolt("check", f.trickle("in", time.Minute).Shuffle(), func(call, int, ints) error {
					if broken.Load() {
						return failure
					}
					return nil
				}, topology.Tasks(2))
				f.start()
				defer f.drain()
				after(150 * time.Second)
				broken.Store(true)
				after(3 * time.Minute)
				wantText(t, f.wantHealthFor(5*time.Minute, "unhealthy failing"), "every value fails in check")
				broken.Store(false)
				after(3 * time.Minute)
				f.wantHealthFor(10*time.Second, "healthy idle_source")
			})
		})
	}
}

func TestEventTimeThatNeverAdvancesIsAFinding(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(3)})
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		defer f.drain()
		for range 45 {
			b.add("a", 2)
		}
		wantText(t, f.wantHealthFor(10*time.Second, "unhealthy stalled_event_time"), "though values keep coming", `partition "a"`)
		b.add("a", 3)
		f.wantDiagnosis("healthy")
	})
}

func TestAPartitionThatStaysFarBehindIsAFindingUnlessItGainsFast(t *testing.T) {
	const years = 3 * 365 * 24 * 3600
	for step, want := range map[int]string{2: "unhealthy stalled_event_time", 200_000: "healthy healthy"} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			b := newBroker(map[string][]int{"new": nil, "old": nil})
			f.alarms(f.timed("source", b, true), topology.EventTime, nil)
			f.start()
			defer f.drain()
			for i := range 20 {
				b.add("old", i*step-years)
				b.add("new", i*2)
			}
			if text := f.wantHealthFor(0, want); step == 2 {
				wantText(t, text, "3 years behind the newest partition", `partition "old"`)
			}
		})
	}
}

func TestUncommittedWorkShowsWhileASinkIsDown(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		var down atomic.Bool
		b := newBroker(map[string][]int{"a": upTo(10)})
		source := f.timed("source", b, true)
		f.alarms(source, topology.EventTime, nil)
		f.bolt("sink", source.Shuffle(), func(call, int, ints) error {
			if down.Load() {
				return topology.Unavailable(errors.New("refused"))
			}
			return nil
		})
		uncommitted := func(want string) {
			t.Helper()
			reply := httptest.NewRecorder()
			f.MetricsHandler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			wantText(t, reply.Body.String(), `topo_checkpoint_uncommitted_records{topology="test"} `+want+"\n")
		}
		f.start()
		defer f.drain()
		after(15 * time.Second)
		uncommitted("0")
		down.Store(true)
		b.add("a", 10, 11, 12)
		after(30 * time.Second)
		uncommitted("3")
		wantText(t, f.wantDiagnosis("sink_outage stalled_checkpoints"), "a checkpoint has waited 27 s for sink")
		down.Store(false)
		after(30 * time.Second)
		uncommitted("0")
		f.wantDiagnosis("idle_source")
	})
}

func TestALongCheckpointIntervalIsHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newStateful(t, 0, t.TempDir(), topology.CheckpointEvery(time.Hour))
		b := newBroker(map[string][]int{"a": upTo(2)})
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		defer f.drain()
		for i := range 200 {
			b.add("a", 2+i)
			f.wantHealthFor(0, "healthy healthy")
		}
	})
}

// queue is a source that gains ten values per second, and says how many it has.
type queue struct {
	task  topology.Task
	began time.Time
	given int
}

func (q *queue) Next(ctx context.Context) (int, int, error) {
	q.given++
	select {
	case <-time.After(time.Until(q.began.Add(time.Duration(q.given) * 100 * time.Millisecond))):
	case <-ctx.Done():
		return 0, 0, ctx.Err()
	}
	q.task.SetGauge("unread", 10*time.Since(q.began).Seconds()-float64(q.given))
	q.task.SetFurthestBehind("only")
	return q.given, q.given, nil
}

func (*queue) Ack(int) {}

func TestAfterAnOutageItCatchesUpAndThenFallsBehind(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var down atomic.Bool
		var cost atomic.Int64
		cost.Store(int64(50 * time.Millisecond))
		in := topology.AddSpout(f.Topology, "in", func(_ context.Context, task topology.Task) (*queue, error) {
			return &queue{task: task, began: time.Now()}, nil
		}, topology.MaxPending(5))
		f.bolt("sink", in.Shuffle(), func(call, int, ints) error {
			if down.Load() {
				return topology.Unavailable(errors.New("refused"))
			}
			time.Sleep(time.Duration(cost.Load()))
			return nil
		})
		f.start()
		defer f.drain()
		after(time.Minute)
		down.Store(true)
		after(time.Minute)
		down.Store(false)
		after(6 * time.Second)
		wantText(t, f.wantHealthFor(45*time.Second, "progressing catching_up"), "records behind, and needs about")
		after(time.Minute)
		f.wantHealthFor(2*time.Minute, "healthy healthy")
		cost.Store(int64(200 * time.Millisecond))
		after(time.Minute)
		wantText(t, f.wantDiagnosis("slow_bolt falling_behind"), `partition "only" has the most`)
	})
}

func TestALossOutlastsAStandaloneRunUntilItsFileIsDeleted(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "test", "losses.json")
	runs := 0
	run := func(body func(f *fixture, lost topology.Counter)) {
		inBubble(t, func(_ *testing.T, f *fixture) {
			runs++
			time.Sleep(time.Duration(runs) * time.Hour) // each bubble's clock starts at the same time
			f.Topology = topology.New("test", topology.DataDir(dir))
			counters := make(chan topology.Counter, 1)
			f.collect("out", topology.AddSpout(f.Topology, "in", func(_ context.Context, task topology.Task) (*queue, error) {
				counters <- task.Counter("lost_bytes")
				return &queue{task: task, began: time.Now()}, nil
			}).Shuffle())
			f.start()
			defer f.drain()
			after(2 * time.Second)
			body(f, <-counters)
		})
	}
	run(func(_ *fixture, lost topology.Counter) { lost.Add(300) })
	run(func(f *fixture, lost topology.Counter) {
		wantText(f.t, f.wantHealthFor(time.Minute, "unhealthy lost_data"), "in has lost 300 bytes")
		wantText(f.t, f.Diagnosis()[0].Advice, path)
		wantEqual(f.t, "deleting the file", os.Remove(path), nil)
		f.wantDiagnosis("healthy")
		lost.Add(40)
		wantText(f.t, f.wantDiagnosis("lost_data"), "in has lost 40 bytes")
	})
	wantEqual(t, "damaging the file", os.WriteFile(path, []byte("{"), 0o600), nil)
	run(func(f *fixture, _ topology.Counter) {
		wantText(f.t, f.wantDiagnosis("problem"), "may record lost data")
	})
}
