package topology_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

var errFlaky = errors.New("flaky")

// failing returns a function that gives err for the first so many calls with each value that bad selects.
func failing(times int, err error, bad func(v int) bool) func(int) error {
	calls := new(list[int])
	return func(v int) error {
		if !bad(v) {
			return nil
		}
		calls.add(v)
		if len(slices.DeleteFunc(calls.all(), func(u int) bool { return u != v })) > times {
			return nil
		}
		return err
	}
}

func is(values ...int) func(int) bool { return func(v int) bool { return slices.Contains(values, v) } }

const always = 1 << 30

// wantNoRestore goes by the values that the source has emitted.
func (f *fixture) wantNoRestore(n int) {
	f.t.Helper()
	wantEqual(f.t, "values emitted by the source", f.status("source").Emitted, uint64(n))
}

func TestAFailedCallHasItsEmitsWithdrawn(t *testing.T) {
	// A call emits enough to fill several batches, and for three tasks, so withdrawing has to reach sealed ones too.
	const n, copies = 60, 700
	for name, err := range map[string]error{"plain": errFlaky, "outage": topology.Unavailable(errFlaky)} {
		t.Run(name, func(t *testing.T) {
			everywhereStateful(t, func(t *testing.T, f *fixture) {
				j, fail := newJournal(n, false), failing(2, err, is(7, 8, 40))
				spread := f.bolt("spread", f.read(j).Shuffle(), func(c call, v int, out ints) error {
					for i := range copies {
						out.Emit(c, v*copies+i)
					}
					if v == n-1 {
						return topology.Permanent(errFlaky)
					}
					return fail(v)
				})
				k, _ := f.tally(spread, nil, topology.Tasks(3))
				f.runThrough(j)
				k.want(t, (n-1)*copies)
				f.wantNoRestore(n)
			})
		})
	}
}

func TestAPassingErrorKeepsTheOrderOfInputs(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		fail := failing(1, errFlaky, func(v int) bool { return v%50 == 3 })
		_, out := f.tally(f.read(newJournal(2000, true)), func(c call, v int, out ints) error {
			out.Emit(c, v)
			return fail(v)
		})
		got := f.collect("sink", out.Shuffle())
		began := time.Now()
		f.run()
		wantInts(t, "the output", got.all(), upTo(2000))
		wantEqual(t, "the time", time.Since(began), 0)
	})
}

func TestBadRecordsHoldUpNeitherTheirNeighboursNorCheckpoints(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(0, false)
		var tries, good atomic.Int64
		k, _ := f.tally(f.read(j), func(_ call, v int, _ ints) error {
			if v%100 == 7 {
				tries.Add(1)
				return errFlaky
			}
			good.Add(1)
			return nil
		})
		f.start()
		var bad []int
		for round := 1; round <= 40; round++ {
			j.growTo(100 * round)
			bad = append(bad, 100*round-93)
			synctest.Wait()
			wantEqual(t, "good values executed at once", good.Load(), int64(99*round))
			time.Sleep(250 * time.Millisecond)
			// Each round's bad value has its last try 12 rounds on, and is not acked before.
			if acked := j.committed() / 100; acked < round-13 || acked > max(round-12, 0) {
				t.Fatalf("after %d rounds, %d are acked", round, acked)
			}
		}
		f.drain()
		k.want(t, 4000, bad...)
		_, values := f.letters()
		wantInts(t, "dead letters", sorted(values), bad)
		wantEqual(t, "tries", tries.Load(), 5*40)
		f.wantNoRestore(4000)
	}, topology.CheckpointEvery(100*time.Millisecond))
}

// awaitParked waits until the tally has so many parked inputs, and has settled all others, and then for a checkpoint of that.
func (f *fixture) awaitParked(store string, j *journal, parked int) {
	f.t.Helper()
	poll.Until(f.t, "the parked inputs", func() bool {
		r := f.status("tally")
		return int(r.Pending) == parked && int(r.Acked) == int(j.length.Load())-parked
	})
	newest := func() (number int) {
		names, _ := filepath.Glob(filepath.Join(store, "test", "checkpoints", "*.checkpoint"))
		_, _ = fmt.Sscanf(strings.TrimLeft(filepath.Base(slices.Max(append(names, ""))), "0"), "%d", &number) // or 0
		return number
	}
	before := newest()
	poll.Until(f.t, "a checkpoint", func() bool { return newest() >= before+2 })
	wantEqual(f.t, "all values are acked", j.committed() == int(j.length.Load()), false)
}

func TestParkedInputsSurviveAKillAndFollowTheirKeys(t *testing.T) {
	t.Parallel()
	store, j := t.TempDir(), newJournal(1000, false)
	f := newStateful(t, 2, store)
	f.tally(f.read(j, topology.MaxTries(1000)), func(_ call, v int, _ ints) error {
		if v%10 == 0 {
			return errFlaky
		}
		return nil
	}, topology.Tasks(2))
	f.startRig(rig.Config{})
	f.awaitParked(store, j, 100)
	f.rig.Kill(0)
	f.rig.Kill(1)

	f = newStateful(t, 0, store)
	j.ends = true
	k, _ := f.tally(f.read(j), nil, topology.Tasks(5))
	f.run()
	k.want(t, 1000)
	f.wantNoRestore(0)
}

func TestAParkedInputThatNoLongerFitsIsADeadLetter(t *testing.T) {
	t.Parallel()
	store, j := t.TempDir(), newJournal(10, false)
	f := newStateful(t, 1, store)
	fail := failing(always, errFlaky, is(4))
	f.tally(f.read(j, topology.MaxTries(1000)), func(_ call, v int, _ ints) error { return fail(v) })
	f.start()
	f.awaitParked(store, j, 1)
	f.rig.Kill(0)

	f = newStateful(t, 0, store)
	j.ends = true
	f.tally(f.bolt("between", f.read(j).Shuffle(), pass), nil)
	f.run()
	letters, values := f.letters()
	wantInts(t, "dead letters", values, []int{4})
	wantText(t, letters[0].Error, "flaky", `no longer has the input "source/default"`)
}

func TestChangesInPlaceCostOneRestore(t *testing.T) {
	lists := topology.NewState[int, map[int]int]("lists")
	for name, change := range map[string]func(c call, v int) map[int]int{
		"Update": func(c call, v int) map[int]int {
			m := lists.Update(c, 0)
			if *m == nil {
				*m = map[int]int{}
			}
			(*m)[v]++
			return *m
		},
		"Get and Put": func(c call, v int) map[int]int {
			m, ok := lists.Get(c, 0)
			if !ok {
				m = map[int]int{}
			}
			m[v]++
			lists.Put(c, 0, m)
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				fail := failing(2, errFlaky, func(v int) bool { return v%20 == 5 })
				var last map[int]int
				var firsts int
				f.bolt("b", topology.Fields(f.read(newJournal(200, true)), func(int) int { return 0 }),
					func(c call, v int, _ ints) error {
						if v == 1 {
							firsts++
						}
						last = change(c, v)
						return fail(v)
					}, topology.Keep(lists))
				f.run()
				for v := range 200 {
					wantEqual(t, fmt.Sprint("the count of ", v), last[v], 1)
				}
				wantEqual(t, "attempts", firsts, 2)
			})
		})
	}
}

func TestACallThatEmitsTooMuchToHoldBackCostsOneRestore(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		const copies = 100_000
		fail := failing(3, errFlaky, is(1))
		k, _ := f.tally(f.bolt("spread", f.read(newJournal(2, true)).Shuffle(), func(c call, v int, out ints) error {
			for i := range copies {
				out.Emit(c, v*copies+i)
			}
			return fail(v)
		}), nil)
		f.run()
		k.want(t, 2*copies)
		wantEqual(t, "values emitted by the source", f.status("source").Emitted, 4)
	})
}

func TestAHeldInputThatFailsIsExecutedAgain(t *testing.T) {
	for name, err := range map[string]error{"plain": errFlaky, "outage": topology.Unavailable(errFlaky)} {
		for _, writes := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", with a write: ", writes), func(t *testing.T) {
				inBubble(t, func(t *testing.T, f *fixture) {
					const n = 500
					fail, stored := failing(3, err, func(v int) bool { return v%50 == 9 }), new(list[int])
					write := func(c call, v int, _ ints) error {
						held := c.Hold()
						time.AfterFunc(time.Millisecond, func() {
							err := fail(v)
							if err == nil {
								stored.add(v)
							}
							held.Done(err)
						})
						return nil
					}
					var k *tally
					if writes {
						k, _ = f.tally(f.read(newJournal(n, true)), write)
					} else {
						var out ints
						k, out = f.tally(f.read(newJournal(n, true)), pass)
						f.bolt("sink", out.Shuffle(), write)
					}
					f.run()
					time.Sleep(time.Second)
					k.want(t, n)
					wantInts(t, "values stored", distinct(stored.all()), upTo(n))
					if emitted := f.status("source").Emitted; !writes && emitted != n || emitted > 2*n {
						t.Errorf("the source has emitted %d values", emitted)
					}
				})
			})
		}
	}
}

// lookups emits each input a while after it came, from later calls, as a bolt with calls in flight does.
func lookups(delay func(v int) time.Duration, fail func(int) error) func() scripted {
	type lookup struct {
		held topology.Held
		v    int
		done time.Time
	}
	return func() scripted {
		var open []lookup
		answer := func(c call, out ints) error {
			open = slices.DeleteFunc(open, func(l lookup) bool {
				if time.Now().Before(l.done) {
					return false
				}
				out.EmitAnchored(c, l.v, l.held)
				l.held.Done(nil)
				return true
			})
			return nil
		}
		return scripted{
			execute: func(c call, v int, out ints) error {
				_ = answer(c, out)
				if err := fail(v); err != nil {
					return err
				}
				open = append(open, lookup{c.Hold(), v, time.Now().Add(delay(v))})
				return nil
			},
			tick: answer,
		}
	}
}

func TestAPrecautionLastsUntilACheckpointIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Taken one at a time, the inputs before the first barrier outlast the precaution. The bad one follows that barrier.
		const bad = 40
		f, j := newStateful(t, 0, t.TempDir(), topology.CheckpointEvery(time.Hour)), newJournal(bad+1, true)
		doneAfter := func(d time.Duration, result func(int) error) func(call, int, ints) error {
			return func(c call, v int, out ints) error {
				held := c.Hold()
				out.Emit(c, v)
				time.AfterFunc(d, func() { held.Done(result(v)) })
				return nil
			}
		}
		_, counted := f.tally(f.read(j, topology.MaxPending(bad)), pass)
		called := f.bolt("call", counted.Shuffle(), doneAfter(time.Second, failing(always, errFlaky, is(bad))))
		f.bolt("sink", called.Shuffle(), doneAfter(5*time.Second, failing(0, nil, is())))
		f.start()
		time.Sleep(5 * time.Minute)
		wantEqual(t, "values committed", j.committed(), bad+1)
		f.drain()
	})
}

func TestWhatAFailedCallEmittedForOtherInputsStands(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		fail := failing(2, errFlaky, func(v int) bool { return v%7 == 3 })
		k, _ := f.tally(f.script("lookup", f.read(newJournal(300, true)).Shuffle(),
			lookups(func(int) time.Duration { return 0 }, fail), topology.TickEvery(time.Millisecond)), nil)
		f.run()
		k.want(t, 300)
		f.wantNoRestore(300)
	})
}

func TestWatermarksWaitBehindHeldAndParkedInputs(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(0, false)
		delay := func(v int) time.Duration { return time.Duration(v%5) * 300 * time.Millisecond }
		source := f.read(j, topology.Watermarks(second, 0))
		looked := f.script("lookup", source.Shuffle(), lookups(delay, failing(4, errFlaky, is(13, 77, 150))),
			topology.TickEvery(10*time.Millisecond), topology.Tasks(2))
		a := f.alarms(looked, topology.EventTime, nil)
		f.start()
		for round := 1; round <= 20; round++ {
			j.growTo(10 * round)
			time.Sleep(200 * time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
		wantInts(t, "timers fired", a.fired.all()[:190], upTo(190))
	}, topology.CheckpointEvery(time.Second))
}

func TestAPanicLosesNothingThatTheBoltHadGathered(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		first := once()
		gathered := f.script("gather", f.read(newJournal(300, true)).Shuffle(), func() scripted {
			var values []int
			return scripted{
				execute: func(_ call, v int, _ ints) error {
					if v%100 == 50 && first(v) {
						panic("flaky")
					}
					values = append(values, v)
					return nil
				},
				flush: func(c call, out ints) error {
					for _, v := range values {
						out.Emit(c, v)
					}
					values = nil
					return nil
				},
			}
		})
		k, _ := f.tally(gathered, nil)
		f.run()
		k.want(t, 300)
		f.wantNoRestore(300)
	})
}

// slowStore takes a while over each batch, and stores nothing if it is closed meanwhile.
type slowStore struct{ stored *list[int] }

func (s slowStore) Write(ctx context.Context, values []int) error {
	select {
	case <-time.After(10 * time.Millisecond):
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, v := range values {
		s.stored.add(v)
	}
	return nil
}

func TestRecordsThatPanicNeitherSlowNorRepeatTheirNeighbours(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		_, out := f.tally(f.read(newJournal(1000, true)), pass)
		stored := new(list[int])
		topology.AddBolt(f.Topology, "sink", out.Shuffle(), bolt.BatchOf(
			func(v int) (int, error) { return v / min(v%20, 1), nil }, bolt.BatchConfig[int]{},
			func(context.Context, topology.Task) (slowStore, error) { return slowStore{stored}, nil }))
		began := time.Now()
		f.run()
		wantInts(t, "values stored", stored.all(), slices.DeleteFunc(upTo(1000), func(v int) bool { return v%20 == 0 }))
		letters, _ := f.letters()
		wantEqual(t, "dead letters", len(letters), 50)
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}

func TestAPanicLetsABoltWithNoFlushFinishWhatItHolds(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		executed := new(list[int])
		look := lookups(func(int) time.Duration { return 50 * time.Millisecond }, func(v int) error {
			executed.add(100 / (v - 30))
			return nil
		})
		k, _ := f.tally(topology.AddBolt(f.Topology, "lookup", f.read(newJournal(60, true)).Shuffle(),
			func(context.Context, topology.Task) (*unflushed, error) { return &unflushed{look()}, nil },
			topology.TickEvery(10*time.Millisecond)), nil)
		f.run()
		k.want(t, 60, 30)
		wantEqual(t, "calls for good records", executed.len(), 59)
	})
}

// unflushed is a scripted bolt with only Execute and Tick.
type unflushed struct{ s scripted }

func (u *unflushed) Execute(c call, v int, out ints) error { return u.s.Execute(c, v, out) }
func (u *unflushed) Tick(c call, out ints) error           { return u.s.Tick(c, out) }

func TestARecordThatFailsEveryFlushIsADeadLetter(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		_, out := f.tally(f.read(newJournal(100, true)), pass)
		stored := new(list[int])
		f.script("sink", out.Shuffle(), func() scripted {
			var values []int
			return scripted{
				execute: func(_ call, v int, _ ints) error { values = append(values, v); return nil },
				flush: func(call, ints) error {
					batch := values
					values = nil
					if slices.Contains(batch, 42) {
						return errFlaky
					}
					for _, v := range batch {
						stored.add(v)
					}
					return nil
				},
			}
		})
		f.run()
		wantInts(t, "values stored", distinct(stored.all()), slices.Delete(upTo(100), 42, 43))
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{42})
	})
}

// forgetful keeps each input for its Flush, even one whose call then fails.
type forgetful struct {
	result func(int) error
	values []int
	held   []topology.Held
}

func (b *forgetful) Execute(c call, v int, _ ints) error {
	b.values, b.held = append(b.values, v), append(b.held, c.Hold())
	return b.result(v)
}

func (b *forgetful) Flush(c call, out ints) error {
	for i, held := range b.held {
		out.EmitAnchored(c, b.values[i], held)
		held.Done(nil)
	}
	b.values, b.held = nil, nil
	return nil
}

func TestNothingIsEmittedForTheFailedTriesOfAHeldInput(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		b := &forgetful{result: failing(2, errFlaky, is(3))}
		k, _ := f.tally(topology.AddBolt(f.Topology, "forgetful", f.read(newJournal(10, true)).Shuffle(),
			func(context.Context, topology.Task) (*forgetful, error) { return b, nil }), nil)
		f.run()
		k.want(t, 10)
	})
}

func TestATimerThatAlwaysFailsCostsOneTimer(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		source := f.read(newJournal(50, true), topology.Watermarks(second, 0))
		never, twice := failing(always, errFlaky, is(10)), failing(2, errFlaky, is(20))
		a := f.alarms(source, topology.EventTime, func(key int) error { return errors.Join(never(key), twice(key)) })
		f.start()
		synctest.Wait()
		wantEqual(t, "timers fired at once", a.fired.len(), 48)
		f.finish()
		wantInts(t, "timers fired", sorted(a.fired.all()), slices.Delete(upTo(50), 10, 11))
		letters, keys := f.letters()
		wantInts(t, "dead letters", keys, []int{10})
		wantText(t, letters[0].Error, "try 5, the last", `timer "alarms": flaky`)
		f.wantNoRestore(50)
	})
}

func TestAPanicInAKeyFunctionOfASpoutReachesNoSubscriber(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		source := f.read(newJournal(20, true))
		k, _ := f.tally(source, nil)
		f.collect("other", topology.Fields(source, func(v int) int { return 1 / (v - 5) }), topology.Tasks(2))
		f.run()
		k.want(t, 20, 5)
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{5})
	})
}

func TestCheckpointsComeEarlyAfterARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, j := t.TempDir(), newJournal(10, true)
		f := newStateful(t, 0, store)
		f.tally(f.read(j), nil)
		f.run()

		f = newStateful(t, 0, store, topology.CheckpointEvery(time.Hour))
		j.ends = false
		j.growTo(20)
		f.tally(f.read(j), nil)
		f.start()
		time.Sleep(time.Second)
		wantEqual(t, "values in a checkpoint", j.committed(), 20)
		f.drain()
	})
}
