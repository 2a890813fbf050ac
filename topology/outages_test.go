package topology_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

var errRefused = fmt.Errorf("saving: %w", &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED})

// withEachSink runs a test with and without state, and with a sink that returns its errors and one that gives them to Done.
// add declares all that, around the given write.
func withEachSink(t *testing.T, body func(t *testing.T, f *fixture, add func(*journal, func(int) error))) {
	for _, stateful := range []bool{false, true} {
		for _, holds := range []bool{false, true} {
			t.Run(fmt.Sprintf("state %t, held %t", stateful, holds), func(t *testing.T) {
				inBubble(t, func(t *testing.T, f *fixture) {
					body(t, f, func(j *journal, write func(int) error) {
						in := topology.AddSpout(f.Topology, "source", func(ctx context.Context, task topology.Task) (*journalReader, error) {
							r := &journalReader{j, task, map[int]int64{}}
							_, err := r.Resume(ctx, nil)
							return r, err
						})
						if stateful {
							_, in = f.tally(in, pass)
						}
						f.bolt("sink", in.Shuffle(), func(c call, v int, _ ints) error {
							if !holds {
								return write(v)
							}
							held := c.Hold()
							time.AfterFunc(time.Millisecond, func() { held.Done(write(v)) })
							return nil
						})
					})
				})
			})
		}
	}
}

func TestANetworkOutageMakesNoDeadLetters(t *testing.T) {
	for name, c := range map[string]struct {
		lasts, gap time.Duration
		spared     func(int) bool // values that need no server
	}{
		"seconds":            {8 * time.Second, 10 * time.Millisecond, is()},
		"ten minutes":        {10 * time.Minute, time.Second, is()},
		"one record":         {15 * time.Second, time.Minute, is()},
		"half of the inputs": {10 * time.Minute, 100 * time.Millisecond, func(v int) bool { return v%2 == 0 }},
		"one input in 20":    {10 * time.Second, 10 * time.Millisecond, func(v int) bool { return v%20 != 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			withEachSink(t, func(t *testing.T, f *fixture, add func(*journal, func(int) error)) {
				j, stored, back := newJournal(0, false), new(list[int]), time.Now().Add(c.lasts)
				add(j, func(v int) error {
					if time.Now().Before(back) && !c.spared(v) {
						return errRefused
					}
					stored.add(v)
					return nil
				})
				f.start()
				n := 0
				for ; n < 300 && time.Now().Before(back); time.Sleep(c.gap) {
					n++
					j.growTo(n)
				}
				if time.Until(back) > time.Minute {
					wantText(t, f.problems("sink"), "connection refused")
				}
				time.Sleep(time.Until(back) + 10*time.Second)
				wantInts(t, "values stored", sorted(stored.all()), upTo(n))
				wantEqual(t, "problems", f.problems("sink"), "")
				f.drain()
				_, values := f.letters()
				wantInts(t, "dead letters", values, nil)
			})
		})
	}
}

func TestANetworkOutageLeavesAnInputItsTries(t *testing.T) {
	withEachSink(t, func(t *testing.T, f *fixture, add func(*journal, func(int) error)) {
		var triesSince atomic.Int64
		back := time.Now().Add(8 * time.Second)
		add(newJournal(1, true), func(int) error {
			if time.Now().Before(back) {
				return errRefused
			}
			if triesSince.Add(1) == 1 {
				return errors.New("the database is starting up")
			}
			return nil
		})
		f.run()
		_, values := f.letters()
		wantInts(t, "dead letters", values, nil)
	})
}

func TestAnInputWhoseRetryMeetsANetworkOutageIsSpared(t *testing.T) {
	withEachSink(t, func(t *testing.T, f *fixture, add func(*journal, func(int) error)) {
		began := time.Now()
		add(newJournal(10, true), func(v int) error {
			switch since := time.Since(began); {
			case since < 100*time.Millisecond && v == 0:
				return errors.New("deadlock detected")
			case since >= 100*time.Millisecond && since < 8*time.Second:
				return errRefused
			}
			return nil
		})
		f.run()
		_, values := f.letters()
		wantInts(t, "dead letters", values, nil)
	})
}

func TestInputsThatSucceedDoNotBlameATimerForANetworkOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j, back := newJournal(1, false), time.Now().Add(8*time.Second)
		a := f.alarms(f.read(j), topology.ProcessingTime, func(int) error {
			if time.Now().Before(back) {
				return errRefused
			}
			return nil
		})
		f.start()
		time.Sleep(2500 * time.Millisecond)
		j.growTo(2) // an input that succeeds before the first timer's fifth try, and whose own timer fails only after it
		time.Sleep(20 * time.Second)
		f.drain()
		wantInts(t, "timers fired", sorted(a.fired.all()), []int{0, 1})
	})
}

func TestAHeldInputWithNoAnchorWaitsOutAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		const n = 10
		source := topology.AddSpout(f.Topology, "source", spout.Values(upTo(n)...))
		loose := f.bolt("loosen", source.Shuffle(), func(c call, v int, out ints) error {
			out.EmitAnchored(c, v)
			return nil
		})
		write := failing(7, topology.Unavailable(errRefused), is(3))
		f.bolt("sink", loose.Shuffle(), func(c call, v int, _ ints) error {
			c.Hold().Done(write(v))
			return nil
		})
		f.start()
		time.Sleep(time.Minute)
		f.drain()
		wantEqual(t, "values acked by the sink", f.status("sink").Acked, n)
	})
}

func TestAServerThatIsDownIsNotFlooded(t *testing.T) {
	withEachSink(t, func(t *testing.T, f *fixture, add func(*journal, func(int) error)) {
		const n = 1000
		var calls atomic.Int64
		back := time.Now().Add(5 * time.Minute)
		add(newJournal(n, true), func(int) error {
			if time.Now().After(back) {
				return nil
			}
			calls.Add(1)
			return errRefused
		})
		f.run()
		if calls.Load() > n+200 {
			t.Errorf("%d calls in five minutes", calls.Load())
		}
		wantEqual(t, "values acked by the sink", f.status("sink").Acked, n)
	})
}

func TestRecordsThatAlwaysTimeOutAreDeadLetters(t *testing.T) {
	everyThird := slices.DeleteFunc(upTo(100), func(v int) bool { return v%3 != 1 })
	for _, bad := range [][]int{{50}, {99}, {98, 99}, {0, 1, 2}, {10, 11, 60}, upTo(50)[30:], everyThird} {
		t.Run(fmt.Sprint(bad), func(t *testing.T) {
			withEachSink(t, func(t *testing.T, f *fixture, add func(*journal, func(int) error)) {
				add(newJournal(100, true), failing(always, context.DeadlineExceeded, is(bad...)))
				f.start()
				time.Sleep(3 * time.Minute)
				synctest.Wait()
				_, values := f.letters()
				wantInts(t, "dead letters", sorted(values), bad)
				wantEqual(t, "values acked by the sink", f.status("sink").Acked, uint64(100-len(bad)))
				f.drain()
			})
		})
	}
}

// callsInFlight adds a sink that holds each input for as long as its call takes.
func (f *fixture) callsInFlight(in ints, answer func(v int) (time.Duration, error)) {
	f.bolt("sink", in.Shuffle(), func(c call, v int, _ ints) error {
		held := c.Hold()
		took, err := answer(v)
		time.AfterFunc(took, func() { held.Done(err) })
		return nil
	})
}

func TestTimeOutsThatEndLastAreNoOutageAndHoldUpNoCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(0, false)
		_, out := f.tally(f.read(j), pass)
		f.callsInFlight(out, func(v int) (time.Duration, error) {
			if v%10 == 3 {
				return time.Duration(4000+v) * time.Millisecond, context.DeadlineExceeded
			}
			return time.Millisecond, nil
		})
		f.start()
		for round := 1; round <= 5; round++ {
			j.growTo(200 * round)
			time.Sleep(12 * time.Second)
			wantEqual(t, "values acked by the sink", f.status("sink").Acked, uint64(180*round))
		}
		time.Sleep(2 * time.Minute)
		letters, _ := f.letters()
		wantEqual(t, "dead letters", len(letters), 100)
		f.drain()
	})
}

func TestFailuresThatEndBeforeEarlierSuccessesAreAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		back := time.Now().Add(10 * time.Minute)
		_, out := f.tally(f.read(newJournal(100, true)), pass)
		f.callsInFlight(out, func(v int) (time.Duration, error) {
			if v >= 95 && time.Now().Before(back) {
				return time.Millisecond, errRefused
			}
			return time.Second, nil
		})
		f.run()
		wantEqual(t, "values acked by the sink", f.status("sink").Acked, 100)
	})
}
