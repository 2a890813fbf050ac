package topology_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/base/wait"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// broker is a source whose values are their own times, in seconds. A test adds to its partitions and takes them away.
// Its spout reads the first partition by name that has anything, so each backlog waits for those before it.
type broker struct {
	pace time.Duration // that each value takes

	mu         sync.Mutex
	partitions map[string][]int
	away       map[string]bool
	err        error // from every call of Next
	polls      int   // calls of CaughtUp
	changed    chan struct{}
}

func newBroker(partitions map[string][]int) *broker {
	return &broker{partitions: partitions, away: map[string]bool{}, changed: make(chan struct{})}
}

// change lets what it does take effect.
func (b *broker) change(do func()) {
	b.mu.Lock()
	do()
	close(b.changed)
	b.changed = make(chan struct{})
	b.mu.Unlock()
	time.Sleep(2 * time.Second)
}

func (b *broker) add(partition string, seconds ...int) {
	b.change(func() { b.partitions[partition] = append(b.partitions[partition], seconds...) })
}

func (b *broker) setAway(partition string, away bool) { b.change(func() { b.away[partition] = away }) }

func (b *broker) fail(err error) { b.change(func() { b.err = err }) }

// blindSpout reads a broker, and cannot tell whether it is caught up.
type blindSpout struct {
	*broker
	next map[string]int64
}

type tellingSpout struct{ *blindSpout }

func (s *blindSpout) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.partitions {
		s.next[name] = saved[name]
	}
	return maps.Clone(s.next), nil
}

func (s *blindSpout) Next(ctx context.Context) (int, topology.Position, error) {
	for wait.Sleep(ctx, s.pace) {
		s.mu.Lock()
		err, changed := s.err, s.changed
		for _, name := range slices.Sorted(maps.Keys(s.partitions)) {
			if values, i := s.partitions[name], s.next[name]; err == nil && !s.away[name] && int(i) < len(values) {
				s.next[name]++
				s.mu.Unlock()
				return values[i], topology.Position{Partition: name, Next: i + 1}, nil
			}
		}
		s.mu.Unlock()
		if err != nil {
			return 0, topology.Position{}, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return 0, topology.Position{}, ctx.Err()
}

func (*blindSpout) Ack(topology.Position) {}

func (s tellingSpout) CaughtUp(partition string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.polls++
	return !s.away[partition] && int(s.next[partition]) == len(s.partitions[partition])
}

func (s tellingSpout) TaskPartitions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.partitions))
}

// timed adds a spout of a broker, with watermarks that have no delay.
func (f *fixture) timed(name string, b *broker, tells bool, opts ...topology.Option) ints {
	build := func(context.Context, topology.Task) (topology.Spout[int, topology.Position], error) {
		s := &blindSpout{b, map[string]int64{}}
		if tells {
			return tellingSpout{s}, nil
		}
		return s, nil
	}
	return topology.AddSpout(f.Topology, name, build, append(opts, topology.Watermarks(second, 0))...)
}

// onFakeClock runs a test of a topology that takes a checkpoint every ten seconds.
func onFakeClock(t *testing.T, body func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		body(t, newStateful(t, 0, t.TempDir(), topology.CheckpointEvery(10*time.Second)))
	})
}

// eventTime returns what the status has on the event time of the bolt "alarms".
func (f *fixture) eventTime() *topov1.EventTime {
	tasks := f.Status()
	return tasks[slices.IndexFunc(tasks, func(r *topov1.TaskReport) bool { return r.Component == "alarms" })].GetEventTime()
}

func (f *fixture) wantEventTime(seconds int) {
	f.t.Helper()
	if got := f.eventTime().GetTime().AsTime(); !got.Equal(second(seconds)) {
		f.t.Fatalf("event time is %v, want %v", got, second(seconds))
	}
}

func TestAPartitionIsIdleOnlyOnceItHasBeenCaughtUpForIdleAfter(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(50), "b": upTo(10)})
		a := f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		time.Sleep(20 * time.Second)
		b.setAway("b", true)
		time.Sleep(time.Hour)
		f.wantEventTime(9)

		b.setAway("b", false)
		time.Sleep(27 * time.Second)
		f.wantEventTime(9)
		time.Sleep(3 * time.Second)
		f.wantEventTime(49)

		b.setAway("b", true) // it is idle no longer, though it has given nothing
		b.add("a", 50, 51, 52)
		b.add("b", 50)
		time.Sleep(time.Hour)
		b.setAway("b", false)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
	})
}

func TestASlowlyReadBacklogHasNoLateValue(t *testing.T) {
	for _, tells := range []bool{true, false} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			b := newBroker(map[string][]int{"a": upTo(100), "b": upTo(100), "c": upTo(100)})
			b.pace = time.Second
			a := f.alarms(f.timed("source", b, tells), topology.EventTime, nil)
			f.start()
			time.Sleep(10 * time.Minute)
			f.wantEventTime(99)
			f.drain()
			wantInts(t, "late values", a.late.all(), nil)
		})
	}
}

func TestASpoutThatIsNotBeingReadIsNotIdle(t *testing.T) {
	for name, err := range map[string]error{
		"an outage": topology.Unavailable(errors.New("down")), "rebuilds": errors.New("broken"),
	} {
		for _, tells := range []bool{true, false} {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				t.Log(name, tells)
				failing, other := newBroker(map[string][]int{"a": upTo(10)}), newBroker(map[string][]int{"a": upTo(10)})
				in := topology.Merge(f.timed("failing", failing, tells).Shuffle(), f.timed("other", other, tells).Shuffle())
				f.alarms(f.bolt("pass", in, pass), topology.EventTime, nil)
				f.start()
				time.Sleep(time.Minute) // so both are idle, or quiet
				failing.fail(err)
				for v := 10; v < 100; v++ {
					other.add("a", v)
				}
				f.wantEventTime(9)

				failing.fail(nil)
				for v := 100; v < 130; v++ {
					other.add("a", v)
				}
				f.wantEventTime(129)
				f.drain()
			})
		}
	}
}

func TestASpoutThatRunsASlowChainedBoltIsNotIdle(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		const n = 200
		b := newBroker(map[string][]int{"a": upTo(n)})
		b.pace = time.Second // so that the bolt is idle when a batch comes, and its sender runs it
		backlog := f.timed("slow", b, false, topology.IdleAfter(10*time.Second))
		f.bolt("pause", backlog.Chain(), func(call, int, ints) error {
			time.Sleep(20 * time.Second)
			return nil
		})
		other := newBroker(map[string][]int{"a": upTo(4 * n)})
		other.pace = time.Second
		ahead := f.timed("ahead", other, true)
		a := f.alarms(f.bolt("merge", topology.Merge(backlog.Shuffle(), ahead.Shuffle()), pass), topology.EventTime, nil)
		f.start()
		time.Sleep(n*20*time.Second + time.Minute)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
	})
}

func TestABoltThatIsSlowToLeaveIdlenessHoldsEventTime(t *testing.T) {
	for _, beside := range []string{"another task", "another bolt", "the spout"} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			b := newBroker(map[string][]int{"a": upTo(10)})
			source := f.timed("source", b, true)
			pause := func(c call, v int, out ints) error {
				if v == 10 {
					time.Sleep(5 * time.Second)
				}
				return pass(c, v, out)
			}
			var in topology.Input[int]
			switch beside {
			case "another task":
				in = f.bolt("slow", source.Shuffle(), pause, topology.Tasks(2)).Shuffle()
			case "another bolt":
				in = topology.Merge(f.bolt("slow", source.Shuffle(), pause).Shuffle(), f.bolt("quick", source.Shuffle(), pass).Shuffle())
			default:
				in = topology.Merge(f.bolt("slow", source.Shuffle(), pause).Shuffle(), source.Shuffle())
			}
			a := f.alarms(f.bolt("merge", in, pass), topology.EventTime, nil)
			f.start()
			time.Sleep(time.Minute + 2*time.Second) // so all are idle, and no checkpoint is near
			b.add("a", 10, 11, 12, 13)
			time.Sleep(5 * time.Second)
			f.wantEventTime(13)
			f.drain()
			wantInts(t, "late values beside "+beside, a.late.all(), nil)
		})
	}
}

func TestEventTimeWaitsForPartitionsThatAppearLate(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{})
		b.pace = time.Second
		a := f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		time.Sleep(time.Minute)
		b.change(func() { b.partitions["a"], b.partitions["b"], b.partitions["empty"] = upTo(100), upTo(100), nil })
		time.Sleep(5 * time.Minute)
		f.wantEventTime(99)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
	})
}

func TestPartitionsOfOneValueEachMoveEventTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{})
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		time.Sleep(time.Second)
		for i := range 100 {
			b.add(strconv.Itoa(i), 600*i)
			time.Sleep(5 * time.Second)
		}
		f.wantEventTime(600 * 96) // the last four are not idle yet
		f.drain()
	})
}

func TestAnEmptyPartitionBecomesIdleUnderBackPressure(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(1000), "empty": nil})
		slow := f.bolt("slow", f.timed("source", b, true, topology.MaxPending(5)).Shuffle(), func(c call, v int, out ints) error {
			time.Sleep(100 * time.Millisecond)
			return pass(c, v, out)
		})
		a := f.alarms(slow, topology.EventTime, nil)
		f.start()
		time.Sleep(50 * time.Second)
		if fired := len(a.fired.all()); fired < 400 {
			t.Errorf("%d timers have fired, after about 500 values", fired)
		}
		f.drain()
	})
}

func TestAWaitingSpoutIsAskedOnceASecond(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": nil})
		b.away["a"] = true
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		time.Sleep(1000 * time.Second)
		f.drain()
		if b.polls > 1200 { // and at each checkpoint
			t.Errorf("CaughtUp was called %d times in 1,000 s", b.polls)
		}
	})
}

func TestAWrongTimeMakesNoSuccessorLateAtAnyPaceOrAcrossRuns(t *testing.T) {
	const wrong = 3000
	for _, before := range []int{0, 1, 2, 200} { // values before the wrong one, which is the last of its run
		for _, pace := range []time.Duration{0, time.Second} {
			synctest.Test(t, func(t *testing.T) {
				store, b := t.TempDir(), newBroker(map[string][]int{"a": append(upTo(before), wrong)})
				b.pace = pace
				for _, more := range [][]int{nil, upTo(before + 10)[before:]} {
					f := newStateful(t, 0, store, topology.CheckpointEvery(10*time.Second))
					a := f.alarms(f.timed("source", b, true), topology.EventTime, nil)
					f.start()
					b.add("a", more...)
					time.Sleep(10 * time.Minute)
					f.drain()
					wantInts(t, "late values", a.late.all(), nil)
					if more != nil {
						f.wantEventTime(before + 9)
					}
				}
			})
		}
	}
}

func TestAJumpIsConfirmedAcrossRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, b := t.TempDir(), newBroker(map[string][]int{"a": upTo(5)})
		for _, run := range []struct{ value, eventTime int }{{1000, 4}, {2000, 4}, {3000, 3000}, {4000, 4000}} {
			f := newStateful(t, 0, store, topology.CheckpointEvery(10*time.Second))
			f.alarms(f.timed("source", b, false), topology.EventTime, nil)
			f.start()
			b.add("a", run.value)
			f.wantEventTime(run.eventTime)
			f.drain()
		}
	})
}

// panickySpout panics the first time that it is asked.
type panickySpout struct {
	tellingSpout
	first func(int) bool
}

func (s panickySpout) CaughtUp(partition string) bool {
	if s.first(0) {
		panic("confused")
	}
	return s.tellingSpout.CaughtUp(partition)
}

func TestAPanicInCaughtUpHasTheSpoutRebuilt(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b, first := newBroker(map[string][]int{"a": upTo(10), "empty": nil}), once()
		source := topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (panickySpout, error) {
			return panickySpout{tellingSpout{&blindSpout{b, map[string]int64{}}}, first}, nil
		}, topology.Watermarks(second, 0))
		f.alarms(source, topology.EventTime, nil)
		f.start()
		time.Sleep(time.Minute)
		wantText(t, f.status("source").LastError, "in CaughtUp or TaskPartitions")
		f.wantEventTime(9)
		f.drain()
	})
}

func TestABurstAfterAnIdleSpellHasNoLateValues(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(10)})
		source := f.timed("source", b, true)
		slow := func(c call, v int, out ints) error {
			if v == 10 { // longer than any grace period
				time.Sleep(5 * time.Minute)
			}
			return pass(c, v, out)
		}
		var halves []topology.Input[int]
		for half := range 2 {
			own := f.bolt(fmt.Sprint("half", half), source.Shuffle(), func(c call, v int, out ints) error {
				if v%2 != half {
					return nil
				}
				return slow(c, v, out)
			}, topology.Tasks(2))
			halves = append(halves, own.Shuffle())
		}
		a := f.alarms(f.bolt("both", topology.Merge(halves...), pass), topology.EventTime, nil)
		f.start()
		time.Sleep(time.Minute)
		b.add("a", upTo(16)[10:]...)
		time.Sleep(10 * time.Minute)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
		wantInts(t, "timers fired", a.fired.all(), upTo(16))
	})
}

func TestABurstThatReachesTwoSpoutsInTurnHasNoLateValues(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		first, second := newBroker(map[string][]int{"a": {0, 2}}), newBroker(map[string][]int{"a": {1, 3}})
		both := topology.Merge(f.timed("first", first, true).Shuffle(), f.timed("second", second, true).Shuffle())
		a := f.alarms(f.bolt("both", both, pass), topology.EventTime, nil)
		f.start()
		time.Sleep(time.Minute)
		first.add("a", 4, 6, 8)
		second.add("a", 5, 7, 9)
		time.Sleep(time.Minute)
		f.drain()
		wantInts(t, "late values", a.late.all(), nil)
		wantInts(t, "timers fired", a.fired.all(), upTo(10))
	})
}
