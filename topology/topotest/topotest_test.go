package topotest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

var errPassing = errors.New("a passing failure")

func want[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// chain is a spout "in", a bolt "step" and a sink "out" that takes anything.
func chain[In, Out any](step func(*topology.Context, In, topology.Stream[Out]) error) *topology.Topology {
	t := topology.New("chain")
	in := topology.AddSpout(t, "in", spout.Values[In](), topology.Tasks(2))
	out := topology.AddBolt(t, "step", in.Shuffle(), bolt.Func(step), topology.Tasks(3))
	topology.AddBolt(t, "out", out.Shuffle(), bolt.Sink(func(*topology.Context, Out) error { return nil }))
	return t
}

func pass[T any](c *topology.Context, v T, out topology.Stream[T]) error { out.Emit(c, v); return nil }

func TestSendSettlesInOrderAndTakesNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt, began := topotest.New(t, chain(pass[int])), time.Now()
		in, out := topotest.Feed[int](tt, "in"), topotest.Collect[int](tt, "step")
		in.Send(1, 2, 3, 4, 5)
		want(t, out.Take(), 1, 2, 3, 4, 5)
		want(t, out.Take())
		want(t, in.Unacked())
		if time.Since(began) != 0 {
			t.Errorf("the clock has moved by %v", time.Since(began))
		}
	})
}

func TestFailuresAndReplays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, chain(pass[int]))
		in, emitted, stored := topotest.Feed[int](tt, "in"), topotest.Collect[int](tt, "step"), topotest.Sink[int](tt, "out")
		for _, c := range []struct {
			inject          func(string, error)
			err             error
			emitted, stored []int
		}{
			{tt.Fail, errPassing, []int{1, 1}, []int{1}},
			{tt.FailAfter, errPassing, []int{1, 1}, []int{1, 1}},
			{tt.Fail, topology.Unavailable(errPassing), []int{1}, []int{1}},
		} {
			c.inject("out", c.err)
			in.Send(1)
			want(t, in.Unacked(), 1)
			tt.Advance(time.Second)
			want(t, in.Unacked())
			want(t, emitted.Take(), c.emitted...)
			want(t, stored.Take(), c.stored...)
		}

		tt.Fail("step", topology.Permanent(errPassing))
		in.Send(2, 3)
		want(t, stored.Take(), 3)
		if letters := tt.DeadLetters(); len(letters) != 1 || letters[0].Component != "step" || tt.DeadLetters() != nil {
			t.Errorf("got the dead letters %v, want one from step, once", letters)
		}

		tt.Fail("out", errPassing)
		in.Send(4, 5)
		tt.Crash()
		want(t, stored.Take(), 5, 4)
	})
}

var total = topology.NewState[int, int]("total")

func TestStateCountsOnceThroughFailuresCrashesAndDrains(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("sum", topology.Checkpoints("s3://never-reached/by-a-test?endpoint=http://127.0.0.1:1"))
		numbers := topology.AddSpout(topo, "in", spout.Values[int](), topology.Tasks(2))
		topology.AddBolt(topo, "sum", topology.Fields(numbers, func(int) int { return 0 }),
			bolt.Func(func(c *topology.Context, n int, out topology.Stream[int]) error {
				*total.Update(c, 0) += n
				out.Emit(c, *total.Update(c, 0))
				return nil
			}), topology.Keep(total))
		tt := topotest.New(t, topo)
		in, sums := topotest.Feed[int](tt, "in"), topotest.Collect[int](tt, "sum")

		in.Send(1, 2)
		want(t, in.Unacked(), 1, 2)
		tt.Advance(5 * time.Second)
		want(t, in.Unacked())
		in.Send(10)
		tt.Crash()
		want(t, sums.Take(), 1, 3, 13, 13)

		tt.FailAfter("sum", errPassing)
		in.Send(100)
		tt.Crash() // between two attempts
		want(t, sums.Take(), 113, 13, 113)

		if err := tt.Drain(); err != nil {
			t.Fatal(err)
		}
		in.Send(1000)
		want(t, sums.Take(), 1113)
	})
}

// flushCounter counts the calls of its Flush.
type flushCounter struct{ flushes *int }

func (flushCounter) Execute(*topology.Context, int, topology.None) error { return nil }
func (f flushCounter) Flush(*topology.Context, topology.None) error      { *f.flushes++; return nil }

func TestACrashStartsNoDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo, flushes := topology.New("crash", topology.Logger(slog.New(slog.DiscardHandler))), 0
		numbers := topology.AddSpout(topo, "in", spout.Values[int]())
		topology.AddBolt(topo, "count", numbers.Shuffle(), func(context.Context, topology.Task) (flushCounter, error) {
			return flushCounter{&flushes}, nil
		})
		tt := topotest.New(t, topo)
		in := topotest.Feed[int](tt, "in")
		for i := range 500 { // a flush that races with the crash wins only now and then
			in.Send(i)
			tt.Crash()
		}
		if flushes != 0 {
			t.Errorf("%d crashes called Flush", flushes)
		}
	})
}

var minuteEnds = topology.NewTimers[int]("ends", topology.EventTime)

type minutes struct{}

type minutesOut struct{ Ended, Late topology.Stream[int] }

func (minutes) Execute(c *topology.Context, at time.Time, out minutesOut) error {
	if end := at.Truncate(time.Minute).Add(time.Minute); end.After(minuteEnds.Now(c)) {
		minuteEnds.Set(c, at.Minute(), end)
	} else {
		out.Late.Emit(c, at.Minute())
	}
	return nil
}

func (minutes) End(c *topology.Context, minute int, _ time.Time, out minutesOut) error {
	out.Ended.Emit(c, minute)
	return nil
}

func TestEventTimeFollowsEachValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("minutes")
		times := topology.AddSpout(topo, "in", spout.Values[time.Time](), topology.Tasks(2),
			topology.Watermarks(func(at time.Time) time.Time { return at }, 0))
		topology.AddBolt(topo, "minutes", topology.Fields(times, time.Time.Minute),
			func(context.Context, topology.Task) (minutes, error) { return minutes{}, nil },
			topology.OnTimer(minuteEnds, minutes.End))
		tt := topotest.New(t, topo)
		in := topotest.Feed[time.Time](tt, "in")
		ended, late := topotest.Collect[int](tt, "minutes/Ended"), topotest.Collect[int](tt, "minutes/Late")

		at := func(minute int) time.Time { return time.Date(2026, 3, 1, 9, minute, 0, 0, time.UTC) }
		in.Send(at(1), at(3), at(2))
		want(t, ended.Take(), 1)
		want(t, late.Take(), 2)
		in.End()
		want(t, ended.Take(), 3)
	})
}

// A recorder is a test that keeps its failures.
type recorder struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }
func (r *recorder) Fatal(args ...any)                 { r.Fatalf("%s", fmt.Sprint(args...)) }
func (r *recorder) Failed() bool                      { return len(r.failures) > 0 }
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }

// wantFailure fails unless test fails just once, with the text.
func wantFailure(t *testing.T, text string, test func(testing.TB)) {
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			for _, f := range slices.Backward(r.cleanups) {
				f()
			}
		}()
		test(r)
	}()
	<-done
	if len(r.failures) != 1 || !strings.Contains(r.failures[0], text) {
		t.Errorf("got the failures %q, want one with %q", r.failures, text)
	}
}

// sending returns a test that sends values through a step.
func sending[In, Out any](step func(*topology.Context, In, topology.Stream[Out]) error, values ...In) func(testing.TB) {
	return func(t testing.TB) { topotest.Feed[In](topotest.New(t, chain(step)), "in").Send(values...) }
}

// using returns a test that uses a tester of integers.
func using(use func(*topotest.Tester)) func(testing.TB) {
	return func(t testing.TB) { use(topotest.New(t, chain(pass[int]))) }
}

// price loses its cents on the way, and cannot be negative.
type price struct{ euros, cents int }

func (p price) MarshalBinary() ([]byte, error) {
	if p.euros < 0 {
		return nil, errors.New("a debt")
	}
	return []byte(strconv.Itoa(p.euros)), nil
}

func (p *price) UnmarshalBinary(data []byte) (err error) {
	p.euros, err = strconv.Atoi(string(data))
	return err
}

func TestMistakesFailTheTest(t *testing.T) {
	priced := func(c *topology.Context, n int, out topology.Stream[price]) error { return pass(c, price{n, 50}, out) }
	reused := make([]int, 1)
	for text, test := range map[string]func(testing.TB){
		`a value of "step" would arrive changed`: sending(priced, 1, 2),
		`a value of "step" cannot travel`:        sending(priced, -1),
		`"step" has changed a value after emitting it`: sending(func(c *topology.Context, n int, out topology.Stream[[]int]) error {
			reused[0] = n
			return pass(c, reused, out)
		}, 1, 2),
		`"step" has changed a value that it got from "in"`: sending(
			func(_ *topology.Context, m map[string]int, _ topology.Stream[int]) error { m["seen"]++; return nil },
			map[string]int{}),
		"left dead letters (1)": sending(func(*topology.Context, int, topology.Stream[int]) error { panic("a bug") }, 1),
		"at the end of the test": sending(
			func(c *topology.Context, _ int, _ topology.Stream[int]) error { c.Hold(); return nil }, 1),

		`no component "inn", only in, step, out`:   using(func(tt *topotest.Tester) { topotest.Feed[int](tt, "inn") }),
		`the values of "in" are int, not string`:   using(func(tt *topotest.Tester) { topotest.Feed[string](tt, "in") }),
		`the values of "step" are int, not string`: using(func(tt *topotest.Tester) { topotest.Sink[string](tt, "out") }),
		`which "step" is not`:                      using(func(tt *topotest.Tester) { topotest.Feed[int](tt, "step") }),
		`"in" is a spout`:                          using(func(tt *topotest.Tester) { tt.Fail("in", errPassing) }),
		`"out" emits nothing`:                      using(func(tt *topotest.Tester) { topotest.Collect[int](tt, "out") }),
		`no stream "step/Late", only step`:         using(func(tt *topotest.Tester) { topotest.Collect[int](tt, "step/Late") }),
		`bolt "out" got no input to fail`:          using(func(tt *topotest.Tester) { tt.Fail("out", errPassing) }),
		"call Collect before":                      using(func(tt *topotest.Tester) { tt.Settle(); topotest.Collect[int](tt, "in") }),
		"has a Sink already":                       using(func(tt *topotest.Tester) { topotest.Sink[int](tt, "out"); topotest.Sink[int](tt, "out") }),
		"Send after the End":                       using(func(tt *topotest.Tester) { in := topotest.Feed[int](tt, "in"); in.End(); in.Send(1) }),

		"it has no spout": func(t testing.TB) { topotest.New(t, topology.New("empty")) },
		"declare a new one": func(t testing.TB) {
			topo := chain(pass[int])
			topotest.New(t, topo).Settle()
			topotest.New(t, topo)
		},
		"cannot start: no database": func(t testing.TB) {
			topo := topology.New("broken")
			topology.AddBolt(topo, "store", topology.AddSpout(topo, "in", spout.Values(1)).Shuffle(),
				func(context.Context, topology.Task) (topology.Bolt[int, topology.None], error) {
					return nil, errors.New("no database")
				})
			topotest.New(t, topo).Settle()
		},
	} {
		t.Run(text, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { wantFailure(t, text, test) }) })
	}
	wantFailure(t, "inside synctest.Test", using(func(*topotest.Tester) {}))
}

func TestValuesThatOnlySeemToDifferPass(t *testing.T) {
	type value struct {
		At      time.Time
		Ratio   float64
		Message *wrapperspb.StringValue
	}
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, chain(pass[value]))
		in, out := topotest.Feed[value](tt, "in"), topotest.Sink[value](tt, "out")
		sent := value{time.Now().In(time.FixedZone("CST", 8*3600)), math.NaN(), wrapperspb.String("hello")}
		in.Send(sent)
		got := out.Take()[0]
		if !got.At.Equal(sent.At) || !math.IsNaN(got.Ratio) || !proto.Equal(got.Message, sent.Message) {
			t.Errorf("got %v, want %v", got, sent)
		}
		got.Message.Value = "the test's own"
	})
}

func TestAChainedBoltWaitsOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("chained")
		topology.AddBolt(topo, "step", topology.AddSpout(topo, "in", spout.Values[int]()).Chain(), bolt.Func(pass[int]))
		tt := topotest.New(t, topo)
		in, out := topotest.Feed[int](tt, "in"), topotest.Collect[int](tt, "step")
		for range 3 {
			tt.Fail("step", topology.Unavailable(errPassing))
		}
		in.Send(1)
		tt.Advance(10 * time.Second)
		want(t, out.Take(), 1)
	})
}
