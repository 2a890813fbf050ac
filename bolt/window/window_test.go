package window_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// list starts a job that lists the ids in each window.
func list(j *job, in window.Input[event, string], shape window.Shape) *job {
	noteOutput(j, window.Aggregate(j.Topology, "windows", in, shape, ids(false), topology.Tasks(2)))
	j.start()
	return j
}

func TestAWindowWaitsForTheSlowestPartitionUntilThatIsIdle(t *testing.T) {
	for _, spouts := range []int{1, 2, 3} { // of which one may have no partition
		synctest.Test(t, func(t *testing.T) {
			j, p := newJob(t, t.TempDir()), newTopic(2)
			list(j, timed(j.read(p, 0, topology.Tasks(spouts), topology.IdleAfter(10*time.Second))), window.Tumbling(10*time.Second))
			p.send(0, 1, 15, 25)
			j.want()
			p.send(1, 2, 11)
			j.want("k 0..10 [1 2]")

			p.send(0, 26, 27, 28, 29, 30, 31, 32, 33)
			j.want("k 0..10 [1 2]")
			p.send(0, 34, 35)
			closed := []string{"k 0..10 [1 2]", "k 10..20 [15 11]", "k 20..30 [25 26 27 28 29]"}
			j.want(closed...)

			p.send(1, 12, 36) // it is back, and holds time again
			p.send(0, 50)
			j.want(append(closed, "late 12")...)
			j.drain()
			var late uint64
			for _, task := range j.Status() {
				late += task.GetCounters()["late_values"]
			}
			if late != 1 {
				t.Errorf("the status shows %d late values, want 1", late)
			}
		})
	}
}

func TestAQuietSourceClosesNoWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, p := newJob(t, t.TempDir()), newTopic(2)
		list(j, timed(j.read(p, 0)), window.Tumbling(10*time.Second))
		p.send(0, 1, 11)
		time.Sleep(time.Hour)
		p.send(1, 12, 13)
		j.drain()
		j.want("k 0..10 [1]")
	})
}

func TestADrainKeepsWindowsOpenAndTheEndClosesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, p := t.TempDir(), newTopic(1)
		start := func() *job {
			j := newJob(t, dir)
			return list(j, timed(j.read(p, 0)), window.Tumbling(10*time.Second))
		}
		j := start()
		p.send(0, 1, 2)
		j.drain()
		j.want()

		j = start()
		p.send(0, 3)
		p.setEnded(true)
		j.finish()
		j.want("k 0..10 [1 2 3]")

		p.send(0, 4, 10)
		j = start()
		j.finish()
		j.want("k 0..10 [1 2 3]", "late 4", "k 10..20 [10]")
	})
}

func TestAWrongTimeAtTheEndOfARunMakesNothingLateInTheNext(t *testing.T) {
	for shape, want := range map[window.Shape][]string{
		window.Tumbling(10 * time.Second): {"k 0..10 [1 2 3]", "k 3000..3010 [3000]", "late 4", "k 10..20 [14 15]"},
		window.Session(10 * time.Second):  {"k 1..13 [1 2 3]", "k 3000..3010 [3000]", "late 4", "k 14..25 [14 15]"},
	} {
		for _, first := range [][]int{{3000, 1, 2, 3}, {1, 2, 3000, 3}, {1, 2, 3, 3000}} {
			synctest.Test(t, func(t *testing.T) {
				dir, p := t.TempDir(), newTopic(1)
				p.setEnded(true)
				var j *job
				for _, seconds := range [][]int{first, {4, 14, 15}} {
					p.send(0, seconds...)
					j = newJob(t, dir)
					list(j, timed(j.read(p, 0)), shape).finish()
				}
				j.want(want...)
			})
		}
	}
}

func TestTheDiagnosisSaysWhereLateValuesWent(t *testing.T) {
	for want, build := range map[string]func(*job, window.Input[event, string]) window.Output[event, string, int64]{
		"2 late values (2 dead-lettered)": func(j *job, in window.Input[event, string]) window.Output[event, string, int64] {
			return window.Count(j.Topology, "windows", in, window.Tumbling(time.Second))
		},
		"2 late values (2 dropped)": func(j *job, in window.Input[event, string]) window.Output[event, string, int64] {
			return window.Count(j.Topology, "windows", in.DropLate(), window.Tumbling(time.Second))
		},
		"2 late values (2 sent on its stream": func(j *job, in window.Input[event, string]) window.Output[event, string, int64] {
			out := window.Count(j.Topology, "windows", in, window.Tumbling(time.Second))
			note(j, out.Late, lateLine)
			return out
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			j, p := newJob(t, t.TempDir()), newTopic(1)
			note(j, build(j, timed(j.read(p, 0))).Results, func(window.Result[string, int64]) string { return "" })
			j.start()
			defer j.drain()
			p.send(0, 10, 11, 1, 2, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24)
			if got := fmt.Sprint(j.Diagnosis()); !strings.Contains(got, want) || strings.Contains(got, "keeps up") {
				t.Errorf("got the diagnosis %s, want one of %q", got, want)
			}
			time.Sleep(time.Hour)
			if got := fmt.Sprint(j.Diagnosis()); strings.Contains(got, "late") {
				t.Errorf("an hour later, the diagnosis is %s", got)
			}
		})
	}
}

func TestTheEndLeavesWindowsOfArrivalToTheNextRun(t *testing.T) {
	for shape, want := range map[window.Shape]string{
		window.TumblingCount(3):    "k [1 2 3]",
		window.Tumbling(time.Hour): "k 86400..90000 [1 2 3]",
	} {
		synctest.Test(t, func(t *testing.T) {
			dir, p := t.TempDir(), newTopic(1)
			start := func() *job {
				j := newJob(t, dir)
				return list(j, window.Keyed(j.read(p, 0), keyOf), shape)
			}
			p.send(0, 1, 2)
			p.setEnded(true)
			j := start()
			j.finish()
			j.want()

			p.setEnded(false)
			j = start()
			p.send(0, 3)
			time.Sleep(time.Hour)
			j.drain()
			j.want(want)
		})
	}
}

// Each bubble's clock starts at the same time, so the second run's is behind the first's.
func TestACountWindowTimesOutThoughItsTimerIsBehind(t *testing.T) {
	for _, shape := range []window.Shape{window.TumblingCount(2), window.SlidingCount(4, 2)} {
		synctest.Test(t, func(t *testing.T) {
			dir, p := t.TempDir(), newTopic(1)
			start := func() *job {
				j := newJob(t, dir)
				held := topology.AddBolt(j.Topology, "hold", j.read(p, 0).Shuffle(),
					bolt.Func(func(c *topology.Context, e event, out topology.Stream[event]) error {
						if e.ID == 2 {
							time.Sleep(5 * time.Second)
						}
						out.Emit(c, e)
						return nil
					}))
				return list(j, window.Keyed(held, keyOf), shape.Timeout(4*time.Second))
			}
			j := start()
			p.send(0, 1, 2)
			j.drain() // during which timers rest
			j.want("k [1]")

			j = start()
			time.Sleep(time.Minute)
			j.drain()
			j.want("k [1]", "k [2]")
		})
	}
}

func TestAClockThatGoesBackReopensNoWindow(t *testing.T) {
	dir := t.TempDir()
	var sent []event
	run := func(wait, after time.Duration, want ...string) {
		synctest.Test(t, func(t *testing.T) {
			j, p := newJob(t, dir), newTopic(1)
			time.Sleep(wait)
			sent = append(sent, event{ID: len(sent), Key: "k"})
			p.add(0, sent...)
			list(j, keyed(topology.AddSpout(j.Topology, "source", p.spout)), window.Sliding(20*time.Second, 10*time.Second))
			time.Sleep(after)
			j.drain()
			j.want(want...)
		})
	}
	run(105*time.Second, 10*time.Second, "k 86490..86510 [0]")
	run(0, 3*time.Minute, "k 86490..86510 [0]", "k 86500..86520 [0 1]", "k 86510..86530 [1]")
}

func TestImplausibleTimestampsAreDeadLettersAndMoveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, p := t.TempDir(), newTopic(1)
		reasons := []string{"has no time", "before the year 1700", "over an hour ahead", "over an hour ahead"}
		for _, at := range []time.Time{{}, epoch.AddDate(-400, 0, 0), time.Now().Add(2 * time.Hour), epoch.AddDate(50000, 0, 0)} {
			p.add(0, event{-1, "k", at})
		}
		p.setEnded(true)
		var j *job
		for _, at := range []int{1, 11} {
			p.send(0, at)
			j = newJob(t, dir)
			list(j, timed(j.read(p, 0)), window.Tumbling(10*time.Second)).finish()
		}
		j.want("k 0..10 [1]", "k 10..20 [11]")
		for letter, err := range topology.ReadDeadLetters(filepath.Join(dir, "test")) {
			if err != nil || len(reasons) == 0 || !strings.Contains(letter.Error, reasons[0]) {
				t.Fatalf("got the letter %q and the error %v, want the letters %q", letter.Error, err, reasons)
			}
			reasons = reasons[1:]
		}
		if len(reasons) > 0 {
			t.Errorf("no dead letter for %q", reasons)
		}
	})
}

func TestResultsCanBeWindowedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type count = window.Result[string, int64]
		const day = 86400
		j, p := newJob(t, t.TempDir()), newTopic(1)
		counts := window.Count(j.Topology, "counts", timed(j.read(p, 0)), window.Tumbling(12*time.Hour), topology.Tasks(2))
		sums := window.Aggregate(j.Topology, "sums", window.Timed(counts.Results, func(count) string { return "all" }, count.Time),
			window.Tumbling(24*time.Hour), window.Sum(func(c count) int64 { return c.Value }))
		note(j, sums.Results, func(r count) string { return line(r.Key, r.Start, r.End, r.Value) })
		j.start()
		p.send(0, 1, 2, day/2, day-1, day) // the last window ends far ahead of the clock
		j.want("all 0..86400 4")
		p.setEnded(true)
		j.finish()
		j.want("all 0..86400 4", "all 86400..172800 1")
	})
}

// slide runs an aggregator over three seconds at a time, with a restore after each event.
func slide[A, R any](t *testing.T, agg window.Aggregator[event, A, R], want ...string) {
	synctest.Test(t, func(t *testing.T) {
		dir, p := t.TempDir(), newTopic(1)
		var j *job
		for at, id := range []int{5, 9, 2, 4} {
			j = newJob(t, dir)
			noteOutput(j, window.Aggregate(j.Topology, "windows", timed(j.read(p, 0)), window.Sliding(3*time.Second, time.Second), agg))
			j.start()
			p.add(0, event{id, "k", second(at)})
			p.setEnded(at == 3)
			time.Sleep(time.Second)
			j.drain()
		}
		var got []string
		for _, line := range j.all() {
			got = append(got, strings.SplitN(line, " ", 3)[2])
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestTheReadyMadeAggregators(t *testing.T) {
	id := func(e event) int { return e.ID }
	slide(t, window.Sum(id), "5", "14", "16", "15", "6", "4")
	slide(t, window.Sum(func(e event) float64 { return 1 / math.Sqrt(float64(e.ID-5)*float64(e.ID-5)) * 12 }),
		"+Inf", "+Inf", "+Inf", "19", "16", "12")
	slide(t, window.Reduce(id, func(a, b int) int { return max(a, b) }), "5", "9", "9", "9", "4", "4")
	slide(t, window.Reduce(id, func(first, _ int) int { return first }), "5", "5", "5", "9", "2", "4")
	slide(t, window.Collect(func(events []event) int { // a median, which reorders its argument
		slices.SortFunc(events, func(a, b event) int { return a.ID - b.ID })
		return events[len(events)/2].ID
	}), "5", "9", "5", "4", "4", "4")
}

func TestAnotherShapeDoesNotStartFromTheOldWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, p := t.TempDir(), newTopic(1)
		start := func(shape window.Shape, settings ...topology.Setting) *job {
			j := newJob(t, dir, settings...)
			return list(j, timed(j.read(p, 0)), shape)
		}
		j := start(window.Tumbling(time.Minute))
		p.send(0, 1)
		j.drain()

		p.setEnded(true)
		for name, shape := range map[string]window.Shape{
			"tumbling-2m0s":      window.Tumbling(2 * time.Minute),
			"tumbling-1m0s-55s":  window.Tumbling(time.Minute).Offset(-5 * time.Second),
			"sliding-1m0s-500ms": window.Sliding(time.Minute, time.Second/2),
			"session-1m0s":       window.Session(time.Minute),
		} {
			bolttest.WantError(t, <-start(shape).result, `"windows/tumbling-1m0s"`, `"windows/`+name+`"`, "topology.Forget")
		}
		p.send(0, 2)
		j = start(window.Session(time.Minute), topology.Forget("windows"))
		j.finish()
		j.want("k 2..62 [2]")
	})
}

func TestMistakesAreRefused(t *testing.T) {
	type (
		top    = *topology.Topology
		events = topology.Stream[event]
	)
	shaped := func(s window.Shape) func(top, events) {
		return func(t top, in events) { window.Count(t, "w", window.Keyed(in, keyOf), s) }
	}
	other := func(t top) events { return topology.AddSpout(t, "other", spout.Values[event]()) }
	minute := window.Tumbling(time.Minute)
	for want, declare := range map[string]func(top, events){
		"window.Shape is zero":               shaped(window.Shape{}),
		"10ns is no duration":                shaped(window.Tumbling(10)),
		"0s is no duration":                  shaped(window.Sliding(time.Minute, 0).Offset(time.Second)),
		"-1s is no duration":                 shaped(window.Session(-time.Second)),
		"5ns is no duration":                 shaped(window.TumblingCount(2).Timeout(5)),
		"up to ten years":                    shaped(window.Tumbling(math.MaxInt64)),
		"give the size first":                shaped(window.Sliding(time.Second, time.Minute)),
		"would be in 86400000 windows":       shaped(window.Sliding(24*time.Hour, time.Millisecond)),
		"windows of 0 values":                shaped(window.TumblingCount(0)),
		"longer than their size":             shaped(window.SlidingCount(2, 3)),
		"Offset is for":                      shaped(window.Session(time.Minute).Offset(time.Second)),
		"offset is 8ns":                      shaped(minute.Offset(8)),
		"Timeout is for":                     shaped(minute.Timeout(time.Second)),
		"use window.Keyed, not":              func(t top, in events) { window.Count(t, "w", timed(in), window.TumblingCount(2)) },
		"has no function for the time":       func(t top, in events) { window.Count(t, "w", window.Timed(in, keyOf, nil), minute) },
		"key: the function is nil":           func(t top, in events) { window.Count(t, "w", window.Keyed[event, int](in, nil), minute) },
		"needs topology.Watermarks":          func(t top, _ events) { window.Count(t, "w", timed(other(t)), minute) },
		"give both the same clock":           func(t top, in events) { window.Join(t, "w", timed(in), keyed(other(t)), minute) },
		"a join needs windows of time":       func(t top, in events) { window.Join(t, "w", keyed(in), keyed(other(t)), window.TumblingCount(2)) },
		"input of window_test.event goes by": func(t top, in events) { window.Join(t, "w", timed(in), timed(other(t)), minute) },
		"was given a nil function":           func(t top, in events) { window.Aggregate(t, "w", timed(in), minute, window.Sum[event, int](nil)) },
		"its aggregator has no merge": func(t top, in events) {
			window.Aggregate(t, "w", timed(in), window.Session(time.Minute),
				window.Fold(func(*int, event) {}, nil, func(*int) int { return 0 }))
		},
		"Acc.hidden is unexported": func(t top, in events) {
			type acc struct{ hidden int }
			window.Aggregate(t, "w", timed(in), minute,
				window.Fold(func(a *acc, _ event) { a.hidden++ }, nil, func(a *acc) int { return a.hidden }))
		},
	} {
		j := newJob(t, os.DevNull)
		declare(j.Topology, j.read(newTopic(1), 0))
		_, err := j.Graph()
		bolttest.WantError(t, err, `bolt "w"`, want)
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("one mistake has several errors: %v", err)
		}
	}
}

func TestTheLongestShapeIsAccepted(t *testing.T) {
	const long = 3660*24*time.Hour - time.Millisecond
	j := newJob(t, os.DevNull)
	window.Count(j.Topology, "w", timed(j.read(newTopic(1), 0)),
		window.Sliding(long, long-time.Second).Offset(-time.Second))
	if _, err := j.Graph(); err != nil {
		t.Error(err)
	}
}

func TestTheDiagnosisSaysWhenEveryValueIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, p := newJob(t, t.TempDir()), newTopic(1)
		out := window.Count(j.Topology, "windows", timed(j.read(p, 0)).DropLate(), window.Tumbling(time.Second))
		note(j, out.Results, func(window.Result[string, int64]) string { return "" })
		j.start()
		defer j.drain()
		p.send(0, 1, 2, 3000, 3001, 3002)
		for second := range 10 {
			time.Sleep(30 * time.Second)
			p.send(0, 3+second)
			if got := j.Diagnosis()[0]; second > 3 && !strings.HasPrefix(got.GetText(), "every value is late for windows") {
				t.Errorf("after %d late values the gravest finding is %v", second+1, got)
			}
		}
	})
}
