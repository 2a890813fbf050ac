package topology_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestPendingIsBoundedInCountAndBytes(t *testing.T) {
	const mib = 1 << 20
	cases := map[string]struct {
		size, want int
		opts       []topology.Option
	}{
		"count by default": {1, 32768, nil},
		"bytes by default": {mib, 16, nil},
		"shared by tasks":  {mib, 16, []topology.Option{topology.Tasks(4)}},
		"count":            {1, 10, []topology.Option{topology.MaxPending(10)}},
		"bytes":            {mib, 3, []topology.Option{topology.MaxPendingBytes(3 * mib)}},
		"one past it":      {5 * mib, 1, []topology.Option{topology.MaxPendingBytes(mib)}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				var calls atomic.Int64
				value := strings.Repeat("x", tc.size)
				s := topology.AddSpout(f.Topology, "source",
					spout.Func(func(context.Context) (string, error) { calls.Add(1); return value, nil }), tc.opts...)
				topology.AddBolt(f.Topology, "hold", s.Shuffle(), bolt.Sink(func(c call, _ string) error { c.Hold(); return nil }))
				f.start()
				synctest.Wait()
				wantEqual(t, "calls of Next", int(calls.Load()), tc.want)
				f.cancel()
				wantError(t, <-f.result, "unacked")
			})
		})
	}
}

func TestReplaysAreExemptFromThePendingLimit(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, seen := &source{n: 11}, map[int]bool{}
		f.bolt("flaky", f.spout("source", src, topology.MaxPending(10)).Shuffle(), func(_ call, v int, _ ints) error {
			if !seen[v] {
				seen[v] = true
				return context.DeadlineExceeded
			}
			return nil
		})
		f.run()
		wantInts(t, "acks", sorted(src.acked.all()), upTo(11))
	})
}

// One call that emits without end is stopped by the credits, where no pending limit could stop it.
func TestFanOutIsHeldBackByAStalledReceiver(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		const n = 100_000
		var emitted atomic.Int64
		flood := f.bolt("flood", f.spout("source", &source{n: 1}).Shuffle(), func(c call, _ int, out ints) error {
			for v := range n {
				out.Emit(c, v)
				emitted.Add(1)
			}
			return nil
		})
		resume := make(chan struct{})
		f.bolt("stalled", flood.Shuffle(), func(call, int, ints) error { <-resume; return nil })
		f.start()
		time.Sleep(time.Minute)
		if emitted.Load() > 100 {
			t.Errorf("%d values were emitted to a task that has finished none", emitted.Load())
		}
		wantText(t, f.problems("stalled"), "stuck", "has not returned for", "pressure_test.go:")
		wantEqual(t, "problems of the task that only waits", f.problems("flood"), "")
		close(resume)
		f.finish()
		wantEqual(t, "acked", f.status("stalled").Acked, n)
	})
}

func TestBoltThatHoldsItsLimitGetsNoMoreInput(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 5000}
		held := f.holdAll("hold", f.spout("source", src).Shuffle(), topology.MaxPendingBytes(10_000))
		f.start()
		for done := 0; done < src.n; {
			synctest.Wait()
			open := held.all()[done:]
			if len(open) == 0 || len(open) > 600 { // about 75 fit, and a batch is never split
				t.Fatalf("it holds %d", len(open))
			}
			for _, h := range open {
				h.Done(nil)
			}
			done += len(open)
		}
		f.finish()
	})
}

func TestQueueOfASlowTaskIsShort(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("slow", f.spout("source", &source{n: 100_000}).Shuffle(), func(call, int, ints) error {
			time.Sleep(50 * time.Millisecond)
			return nil
		})
		f.start()
		time.Sleep(10 * time.Second)
		if pending := f.status("source").Pending; pending > 10 {
			t.Errorf("%d tuples wait for a task that takes 50 ms for each", pending)
		}
		began := time.Now()
		f.drain()
		if time.Since(began) > time.Second {
			t.Errorf("the drain took %s", time.Since(began))
		}
	})
}

func TestAnchorsCountTowardsWhatIsHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		results := f.script("window", f.spout("source", &source{n: 5000}).Shuffle(), func() scripted {
			var held []topology.Held
			return scripted{
				execute: func(c call, _ int, _ ints) error { held = append(held, c.Hold()); return nil },
				flush: func(c call, out ints) error {
					for v := range 100 {
						out.EmitAnchored(c, v, held...) // 80 kB each
					}
					return nil
				},
			}
		})
		held := f.holdAll("sink", results.Shuffle(), topology.MaxPendingBytes(1<<20))
		f.start()
		synctest.Wait()
		if held.len() == 0 || held.len() > 20 {
			t.Errorf("the sink holds %d", held.len())
		}
		f.cancel()
		wantError(t, <-f.result, "unacked")
	})
}

func TestTicksKeepTheirBeatUnderFullLoad(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var ticks []int
		began := time.Now()
		out := f.script("busy", f.spout("source", &source{n: 1000}).Shuffle(), func() scripted {
			return scripted{
				execute: func(c call, v int, out ints) error {
					time.Sleep(time.Millisecond)
					return pass(c, v, out)
				},
				tick: func(call, ints) error {
					ticks = append(ticks, int(time.Since(began).Milliseconds()))
					return nil
				},
			}
		}, topology.TickEvery(5*time.Millisecond))
		f.bolt("slower", out.Shuffle(), func(call, int, ints) error { time.Sleep(20 * time.Millisecond); return nil })
		f.run()
		if len(ticks) < 3999 {
			t.Fatalf("%d ticks in 20 s", len(ticks))
		}
		for i, at := range ticks {
			if late := at - 5*(i+1); late < 0 || late > 1 { // it may wait for the one input under way
				t.Fatalf("tick %d came at %d ms", i+1, at)
			}
		}
	})
}

func TestLoneValueIsNotKeptForABatch(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		feed := make(chan int)
		s := topology.AddSpout(f.Topology, "source", spout.Chan(feed))
		got := f.collect("leaf", f.bolt("pass", s.Shuffle(), pass).Shuffle())
		f.start()
		for v := range 50 {
			feed <- v
			poll.Until(t, "the value", func() bool { return got.len() == v+1 })
		}
		f.drain()
	})
}

// Data flows both ways between two workers, with every queue full and acks flowing against it.
func TestWorkersThatSendToEachOtherDoNotDeadlock(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src := &source{n: 200}
		s := f.spout("source", src)
		for _, name := range []string{"a", "b", "c"} {
			s = f.bolt(name, s.Shuffle(), func(c call, v int, out ints) error {
				for range 10 {
					out.Emit(c, v)
				}
				return nil
			})
		}
		f.bolt("leaf", s.Shuffle(), pass)
		f.run(src)
		wantEqual(t, "leaves", f.status("leaf").Acked, 200_000)
		wantInts(t, "acks", sorted(src.acked.all()), upTo(200))
	})
}

func TestStalledTaskBlocksOnlyItsOwnSenders(t *testing.T) {
	f, resume := newFixture(t, 2), make(chan struct{})
	blocked, free := &source{n: 50_000}, &source{n: 50_000}
	f.bolt("stalled", f.spout("blocked", blocked).Shuffle(), func(call, int, ints) error { <-resume; return nil })
	f.bolt("quick", f.spout("free", free).Shuffle(), pass)
	f.startRig(rig.Config{}) // both spouts in one worker, and both bolts in the other
	poll.Until(t, "the free spout's acks", func() bool { return free.acked.len() == free.n })
	if emitted := f.status("blocked").Emitted; emitted > 100 {
		t.Errorf("%d values were emitted to a stalled task", emitted)
	}
	close(resume)
	poll.Until(t, "the blocked spout's acks", func() bool { return blocked.acked.len() == blocked.n })
	f.drain()
}
