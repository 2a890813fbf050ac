package topology_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestFailingRootIsReplayedWithBackOffAndThenDeadLettered(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, began := &source{n: 3}, time.Now()
		var tries []int
		f.bolt("picky", f.spout("source", src).Shuffle(), func(_ call, v int, _ ints) error {
			if v != 1 {
				return nil
			}
			tries = append(tries, int(time.Since(began).Milliseconds()))
			return errors.New("no ones")
		})
		f.run()
		wantInts(t, "times of the tries", tries, []int{0, 200, 600, 1400, 3000})
		wantInts(t, "acks", src.acked.all(), []int{0, 2, 1})
		letters, values := f.letters()
		wantInts(t, "dead letters", values, []int{1})
		wantText(t, letters[0].Error, "try 5", "picky[0]", "no ones")
		s := f.status("source")
		wantEqual(t, "counts", [...]uint64{s.Emitted, s.Acked, s.Failed, s.Replayed, s.DeadLettered}, [...]uint64{3, 2, 5, 4, 1})
	})
}

func TestEachOutcomeHasItsFate(t *testing.T) {
	for _, holding := range []bool{false, true} {
		t.Run(fmt.Sprint("held ", holding), func(t *testing.T) {
			everywhere(t, func(t *testing.T, f *fixture) {
				src, calls := &source{n: 4}, map[int]int{}
				outcome := func(v int) error {
					calls[v]++
					switch {
					case v == 1:
						return fmt.Errorf("wrapped: %w", topology.Permanent(errors.New("malformed")))
					case v == 2 && calls[v] <= 2:
						return topology.Unavailable(errors.New("down"))
					case v == 3:
						return errors.New("flaky")
					}
					return nil
				}
				f.bolt("judge", f.spout("source", src, topology.MaxTries(2)).Shuffle(), func(c call, v int, _ ints) error {
					if !holding {
						return outcome(v)
					}
					go c.Hold().Done(outcome(v))
					return nil
				})
				f.run(src)
				wantInts(t, "calls", []int{calls[0], calls[1], calls[2], calls[3]}, []int{1, 1, 3, 2})
				wantInts(t, "acks", sorted(src.acked.all()), upTo(4))
				letters, values := f.letters()
				wantInts(t, "dead letters", sorted(values), []int{1, 3})
				refused := letters[slices.Index(values, 1)]
				wantEqual(t, "letter", refused.Component+" "+refused.Type+" "+refused.Error, "judge int wrapped: malformed")
			})
		})
	}
}

func TestOutageWaitsInPlaceAndKeepsTheOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, over := &source{n: 100}, time.Now().Add(time.Hour)
		var done []int
		var ticks list[int]
		out := f.script("store", f.spout("source", src, topology.MaxTries(1)).Shuffle(), func() scripted {
			return scripted{
				execute: func(c call, v int, out ints) error {
					out.Emit(c, v) // each try's emit stays in the tree
					if v == 50 && time.Now().Before(over) {
						return topology.Unavailable(errors.New("the store is down"))
					}
					done = append(done, v)
					return nil
				},
				tick: func(call, ints) error { ticks.add(0); return nil },
			}
		}, topology.TickEvery(time.Minute))
		f.collect("leaf", out.Shuffle())
		f.start()
		time.Sleep(30*time.Minute + time.Second)
		wantText(t, f.problems("store"), "the store is down")
		wantInts(t, "acks in the outage", src.acked.all(), upTo(50))
		wantEqual(t, "ticks in the outage", ticks.len(), 30)
		f.finish()
		wantInts(t, "order", done, upTo(100))
		wantEqual(t, "problems", f.problems("store"), "")
		wantEqual(t, "replays", f.status("source").Replayed, 0)
	})
}

func TestPanicRebuildsTheBoltAndReplaysWhatItHeld(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src, closed := &source{n: 6}, 0
		sums := f.script("fragile", f.spout("source", src, topology.MaxTries(1)).Shuffle(), func() scripted {
			s := gather()
			hold := s.execute
			s.execute = func(c call, v int, out ints) error {
				if v == 3 {
					panic("three")
				}
				return hold(c, v, out)
			}
			s.close = func() error { closed++; return nil }
			return s
		})
		total := 0
		f.bolt("add", sums.Shuffle(), func(_ call, v int, _ ints) error { total += v; return nil })
		f.run(src)
		wantEqual(t, "sum of the rest", total, 0+1+2+4+5)
		wantEqual(t, "instances closed", closed, 2)
		letters, values := f.letters()
		wantInts(t, "dead letters", values, []int{3}) // those held beside it used up no try
		wantText(t, letters[0].Error, "fragile[0]", "panic: three")
	})
}

func TestPanicInTickUsesUpTheTriesOfWhatIsHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.script("fragile", f.spout("source", &source{n: 2}).Shuffle(), func() scripted {
			return scripted{execute: gather().execute, tick: func(call, ints) error { panic("tock") }}
		}, topology.TickEvery(time.Second))
		f.run()
		letters, values := f.letters()
		wantInts(t, "dead letters", sorted(values), upTo(2))
		wantText(t, letters[0].Error, "Tick: panic: tock")
	})
}

func TestPanicInAKeyFunctionFailsOnlyItsRoot(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		got := f.collect("leaf", topology.Fields(f.spout("source", &source{n: 3}), func(v int) int { return 1 / v }), topology.Tasks(2))
		f.run()
		letters, values := f.letters()
		wantInts(t, "dead letters", values, []int{0})
		wantText(t, letters[0].Error, "divide by zero")
		wantInts(t, "the rest", sorted(got.all()), []int{1, 2})
	})
}

func TestUnanchoredValueThatFailsIsDeadLettered(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src := &source{n: 1}
		loose := f.bolt("loose", f.spout("source", src).Shuffle(), func(c call, _ int, out ints) error {
			out.EmitAnchored(c, 42)
			return nil
		})
		f.bolt("picky", loose.Shuffle(), func(call, int, ints) error { return errors.New("no") })
		f.run(src)
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{42})
		wantEqual(t, "failures at the spout", f.status("source").Failed, 0)
	})
}

func TestNothingIsAckedWhileTheDeadLettersCannotBeWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		obstacle := filepath.Join(f.dir, "dead-letters")
		if err := errors.Join(os.MkdirAll(f.dir, 0o700), os.WriteFile(obstacle, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		src := &source{n: 1}
		f.bolt("picky", f.spout("source", src).Shuffle(), func(call, int, ints) error { return topology.Permanent(errors.New("no")) })
		f.start()
		time.Sleep(time.Minute)
		wantEqual(t, "acks", src.acked.len(), 0)
		wantText(t, f.problems("picky"), "dead letters", obstacle)
		if err := os.Remove(obstacle); err != nil {
			t.Fatal(err)
		}
		f.finish()
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{0})
	})
}

func TestValuePastTheSizeLimitIsDeadLettered(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		blobs := topology.AddBolt(f.Topology, "inflate", f.spout("source", &source{n: 2}, topology.MaxTries(1)).Shuffle(),
			bolt.Func(func(c call, v int, out topology.Stream[[]byte]) error {
				out.Emit(c, make([]byte, v*65<<20))
				return nil
			}))
		topology.AddBolt(f.Topology, "leaf", blobs.Shuffle(), bolt.Sink(func(call, []byte) error { return nil }))
		f.run()
		letters, values := f.letters()
		wantInts(t, "dead letters", values, []int{1})
		wantText(t, letters[0].Error, "inflate[0]", "64 MiB")
	})
}

// brittle fails in Next at 3, and panics in Ack at 4, once each.
type brittle struct {
	*sourceInstance
	failed map[int]bool
}

func (b brittle) Next(ctx context.Context) (int, int, error) {
	if b.next == 3 && b.closed.len() == 0 {
		return 0, 0, errors.New("connection reset")
	}
	return b.sourceInstance.Next(ctx)
}

func (b brittle) Ack(v int) {
	if v == 4 && !b.failed[v] {
		b.failed[v] = true
		panic("four")
	}
	b.sourceInstance.Ack(v)
}

func TestFailedSpoutGetsItsAcksAndIsRebuilt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, failed := &source{n: 5}, map[int]bool{}
		values := topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (brittle, error) {
			return brittle{&sourceInstance{src, src.acked.len()}, failed}, nil
		})
		f.script("sum", values.Shuffle(), gather) // holds everything until it is flushed
		f.run()
		wantInts(t, "acks", src.acked.all(), upTo(5))
		wantInts(t, "acks at each Close", src.closed.all(), []int{3, 4, 5})
		wantText(t, f.status("source").LastError, "in Ack: panic: four")
	})
}

func TestSpoutOutageIsShownAndPermanentErrorEndsTheRun(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		over, sent := time.Now().Add(time.Minute), false
		values := topology.AddSpout(f.Topology, "source", spout.Func(func(context.Context) (int, error) {
			switch {
			case time.Now().Before(over):
				return 0, topology.Unavailable(errors.New("no broker"))
			case sent:
				return 0, topology.Permanent(errors.New("positions are damaged"))
			}
			sent = true
			return 7, nil
		}))
		got := f.collect("leaf", values.Shuffle())
		f.start()
		synctest.Wait()
		wantText(t, f.problems("source"), "no broker")
		wantError(t, <-f.result, "source[0]", "positions are damaged")
		wantInts(t, "values", got.all(), []int{7})
		wantEqual(t, "problems", f.problems("source"), "")
	})
}

func TestFactoryErrorStopsTheRunBeforeAnyInputIsRead(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 3}
		topology.AddBolt(f.Topology, "store", f.spout("source", src).Shuffle(), func(context.Context, topology.Task) (*scripted, error) {
			time.Sleep(time.Second)
			return nil, errors.New("no such file")
		})
		f.start()
		wantError(t, <-f.result, "store[0] cannot start: no such file")
		wantEqual(t, "emitted", f.status("source").Emitted, 0)
		wantEqual(t, "closes of the spout", src.closed.len(), 1)
	})
}

func TestFactoryOutageIsWaitedOut(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, over := &source{n: 3}, time.Now().Add(time.Minute)
		topology.AddBolt(f.Topology, "store", f.spout("source", src).Shuffle(), func(context.Context, topology.Task) (*scripted, error) {
			if time.Now().Before(over) {
				return nil, topology.Unavailable(errors.New("refused"))
			}
			return &scripted{execute: pass}, nil
		})
		f.start()
		synctest.Wait()
		wantText(t, f.problems("store"), "start: refused")
		f.finish()
		wantInts(t, "acks", src.acked.all(), upTo(3))
	})
}

func TestErrorThatWrapsEOFDoesNotEndTheSpout(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		results := []error{nil, fmt.Errorf("reading the reply: %w", io.EOF), nil, io.EOF}
		got := f.collect("leaf", topology.AddSpout(f.Topology, "source", spout.Func(func(context.Context) (int, error) {
			err := results[0]
			results = results[1:]
			return len(results), err
		})).Shuffle())
		f.run()
		wantInts(t, "values", got.all(), []int{3, 1})
	})
}

func TestSpoutsPermanentErrorStartsTheDrainThoughRootsArePending(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		results := []error{nil, topology.Permanent(errors.New("fenced"))}
		failing := topology.AddSpout(f.Topology, "failing", spout.Func(func(context.Context) (int, error) {
			err := results[0]
			results = results[1:]
			return 1, err
		}))
		f.script("window", topology.Merge(failing.Shuffle(), f.spout("other", &source{endless: true}).Shuffle()), gather)
		f.start()
		wantError(t, <-f.result, "failing[0]: fenced")
		wantEqual(t, "acked", f.status("failing").Acked, 1)
	})
}

func TestDeferredDoneDoesNotHideAPanic(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.bolt("fragile", f.spout("source", &source{n: 1}).Shuffle(), func(c call, _ int, _ ints) error {
			defer c.Hold().Done(nil)
			panic("half done")
		})
		f.run()
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{0})
	})
}
