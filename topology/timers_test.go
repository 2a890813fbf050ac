package topology_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/topology"
)

// epoch is a day before a bubble's clock starts.
var epoch = time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC)

func second(v int) time.Time { return epoch.Add(time.Duration(v) * time.Second) }

// alarms sets a timer for each value: at that second in event time, or that many seconds on in processing time.
type alarms struct {
	timers topology.Timers[int]
	clock  topology.Clock
	result func(key int) error
	fired  list[int]
	late   list[int]
}

func (f *fixture) alarms(in ints, clock topology.Clock, result func(int) error) *alarms {
	a := &alarms{timers: topology.NewTimers[int]("alarms", clock), clock: clock, result: result}
	topology.AddBolt(f.Topology, "alarms", topology.Fields(in, func(v int) int { return v }),
		func(context.Context, topology.Task) (*alarms, error) { return a, nil },
		topology.OnTimer(a.timers, (*alarms).Ring))
	return a
}

func (a *alarms) Execute(c call, v int, _ none) error {
	switch now := a.timers.Now(c); {
	case a.clock == topology.ProcessingTime:
		a.timers.Set(c, v, now.Add(time.Duration(v)*time.Second))
	case second(v).Before(now):
		a.late.add(v)
	default:
		a.timers.Set(c, v, second(v))
	}
	return nil
}

func (a *alarms) Ring(c call, key int, at time.Time, _ none) error {
	if now := a.timers.Now(c); now.Before(at) {
		return topology.Permanent(fmt.Errorf("the timer for %v fired at %v", at, now))
	}
	if a.result != nil {
		if err := a.result(key); err != nil {
			return err
		}
	}
	a.fired.add(key)
	return nil
}

func TestProcessingTimersFireOnTimeAndSurviveAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, j := t.TempDir(), newJournal(10, false)
		for _, want := range [][]int{{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}} {
			f := newStateful(t, 0, store, topology.CheckpointEvery(time.Hour))
			a := f.alarms(f.read(j), topology.ProcessingTime, nil)
			f.start()
			time.Sleep(4600 * time.Millisecond)
			f.drain()
			wantInts(t, "timers fired", a.fired.all(), want)
		}
	})
}

func TestATimersErrorsHaveTheirUsualMeaning(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		first := once()
		a := f.alarms(f.read(newJournal(5, false)), topology.ProcessingTime, func(key int) error {
			switch {
			case key == 1 && first(key):
				return topology.Unavailable(errors.New("down"))
			case key == 2:
				return topology.Permanent(errors.New("bad"))
			case key == 3 && first(key):
				return errors.New("passing")
			}
			return nil
		})
		f.start()
		time.Sleep(time.Minute)
		f.drain()
		wantInts(t, "timers fired", distinct(a.fired.all()), []int{0, 1, 3, 4})
		letters, keys := f.letters()
		wantInts(t, "dead letters", distinct(keys), []int{2})
		wantText(t, letters[0].Error, `timer "alarms": bad`)
	})
}

func TestEventTimeStaysWithTheSlowestPartitionOfASpoutThatCannotTell(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(20, false) // the partitions end at 16, 17, 18 and 19
		source := f.read(j, topology.Tasks(2), topology.Watermarks(second, 2*time.Second), topology.IdleAfter(time.Minute))
		a := f.alarms(f.bolt("pass", source.Shuffle(), pass, topology.Tasks(3)), topology.EventTime, nil)
		f.start()
		time.Sleep(50 * time.Second)
		wantInts(t, "timers fired", a.fired.all(), upTo(15))
		time.Sleep(3 * time.Minute)
		wantInts(t, "timers fired after a silence, which may be an outage", a.fired.all(), upTo(15))
		f.drain()
		wantInts(t, "timers fired after a drain", a.fired.all(), upTo(15))
		wantInts(t, "late values", a.late.all(), nil)
	})
}

func TestBackPressureMakesNoPartitionIdle(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(3000, true)
		source := f.read(j, topology.Tasks(4), topology.Watermarks(second, 0), topology.IdleAfter(time.Second))
		slow := f.bolt("slow", topology.Fields(source, func(v int) int { return v % partitions }),
			func(c call, v int, out ints) error {
				if v == 401 {
					time.Sleep(time.Minute)
				}
				return pass(c, v, out)
			}, topology.Tasks(8))
		a := f.alarms(slow, topology.EventTime, nil)
		f.run()
		wantInts(t, "late values", a.late.all(), nil)
		wantInts(t, "timers fired", a.fired.all(), upTo(3000))
	})
}

func TestTheEndOfTheInputFiresEveryEventTimer(t *testing.T) {
	everywhereStateful(t, func(t *testing.T, f *fixture) {
		j := newJournal(2000, true)
		a := f.alarms(f.read(j, topology.Tasks(5), topology.Watermarks(second, time.Hour)), topology.EventTime, nil)
		f.runThrough(j)
		wantInts(t, "timers fired", a.fired.all(), upTo(2000))
	})
}

func TestEventTimeIsRestoredAndAnImplausibleTimeDoesNotMoveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, j := t.TempDir(), newJournal(0, true)
		timeOf := func(v int) time.Time { return second(v) }
		f := newStateful(t, 0, store, topology.CheckpointEvery(time.Hour))
		j.growTo(8)
		f.alarms(f.read(j, topology.Watermarks(timeOf, 0)), topology.EventTime, nil)
		f.run()

		f = newStateful(t, 0, store, topology.CheckpointEvery(time.Hour))
		j.growTo(12)
		j.ends = false
		implausible := func(int) time.Time { return epoch.AddDate(1, 0, 0) }
		back := f.bolt("back", f.read(j, topology.Watermarks(implausible, 0)).Shuffle(),
			func(c call, v int, out ints) error { return pass(c, (v-8)*4, out) })
		a := f.alarms(back, topology.EventTime, nil)
		f.start()
		time.Sleep(time.Minute)
		wantText(t, f.status("source").LastError, "over an hour ahead")
		f.drain()
		wantInts(t, "late values", a.late.all(), []int{0, 4})
		wantInts(t, "timers fired", a.fired.all(), nil)
	})
}
