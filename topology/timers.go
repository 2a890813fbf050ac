package topology

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
)

// Clock selects the kind of time that timers and windows use: [ProcessingTime] or [EventTime]. To read the time, call
// [Timers.Now].
type Clock int

const (
	// ProcessingTime is the clock of the task's host.
	ProcessingTime Clock = iota
	// EventTime is the time in the records themselves. It advances with the [Watermarks] upstream of a bolt.
	EventTime
)

// Timers names a set of timers, in which each key can have one timer. Like [State], timers survive crashes and move
// with their keys. [OnTimer] gives them to a bolt.
type Timers[K comparable] struct{ spec *keyed.Spec }

// NewTimers declares timers.
func NewTimers[K comparable](name string, clock Clock) Timers[K] {
	kind := keyed.ProcessingTimers
	if clock == EventTime {
		kind = keyed.EventTimers
	}
	return Timers[K]{keyed.DeclareTimers[K](name, kind)}
}

func (t Timers[K]) queue(c *Context) *keyed.Timers[K] { return c.bolt.Store(t.spec).(*keyed.Timers[K]) }

// Set makes the key's timer fire once the clock has reached the given time. It replaces the key's earlier timer.
func (t Timers[K]) Set(c *Context, key K, at time.Time) { t.queue(c).Put(key, engine.Nanos(at)) }

// Get returns the time of the key's timer, and whether it has one.
func (t Timers[K]) Get(c *Context, key K) (time.Time, bool) {
	if at, ok := t.queue(c).Get(key); ok {
		return time.Unix(0, at).UTC(), true
	}
	return time.Time{}, false
}

// Cancel removes the key's timer, if it has one.
func (t Timers[K]) Cancel(c *Context, key K) { t.queue(c).Delete(key) }

// Now returns the time on these timers' clock, which is read once for each batch of inputs. Event time never goes back,
// not even from one run to the next, and is zero before the first watermark.
func (t Timers[K]) Now(c *Context) time.Time { return c.bolt.Now(t.spec) }

// OnTimer gives a bolt timers, and the method that is called with the key and the time of each as it fires:
//
//	topology.AddBolt(t, "sessions", byUser, newSessions, topology.OnTimer(timeouts, (*sessions).Expire))
//
// Timers fire between inputs, earliest first. Processing-time timers do not fire during a drain. When all upstream
// spouts with watermarks have ended, all of a bolt's event-time timers fire, so a timer that always sets another keeps
// the bolt from ending.
//
// Inputs can be ahead of event time, and far ahead in a backlog. An input may therefore find that its key has a timer
// which is earlier than the input's own time and has not fired yet. Check for that with [Timers.Get] before you replace
// the timer, or use a session window.
//
// A call that fails is undone. After an [Unavailable] error the timer fires again, and everything else waits. After any
// other error the timer is retried while the bolt continues. Its key becomes a dead letter after [MaxTries], or at once
// if the error is [Permanent]. See [OnTimerFailure].
func OnTimer[B any, K comparable, Out any](t Timers[K], method func(B, *Context, K, time.Time, Out) error) Option {
	return Option{apply: func(c *component) error {
		if method == nil {
			return errors.New("OnTimer needs one of the bolt's methods")
		}
		c.timers = append(c.timers, t.spec)
		addMethod(c, "OnTimer", nil, func(instance *engine.BoltInstance, b B, c *Context, out Out) {
			fire := func(key K, at time.Time) error { return method(b, c, key, at, out) }
			instance.Timers[t.spec] = engine.BindTimers(c.bolt, t.spec, fire)
		})
		return c.keep(t.spec)
	}}
}

// OnTimerFailure gives a bolt a method that is called once after one of its timers has become a dead letter, with the
// timer's key and time. The failed calls have been undone, so this is the place to delete the state that the timer was
// meant to clear, or to set the key's next timer. An error is reported, as an error from Tick is.
func OnTimerFailure[B any, K comparable, Out any](t Timers[K], method func(B, *Context, K, time.Time, Out) error) Option {
	return Option{apply: func(c *component) error {
		if c.isSpout || method == nil {
			return errors.New("OnTimerFailure is for bolts, and needs one of the bolt's methods")
		}
		addMethod(c, "OnTimerFailure", t.checkGiven, func(instance *engine.BoltInstance, b B, c *Context, out Out) {
			instance.Abandon[t.spec] = func(key any, at time.Time) error { return method(b, c, key.(K), at, out) }
		})
		return nil
	}}
}

func (t Timers[K]) checkGiven(c *component) error {
	if !slices.Contains(c.timers, t.spec) {
		return errors.New("OnTimerFailure names timers that the bolt is not given with OnTimer")
	}
	return nil
}

// Watermarks gives a spout's values an event time, for the downstream timers and windows that use [EventTime].
//
// Each partition of the source has a watermark: the highest time seen in it, minus the delay. A bolt's event time is
// the lowest watermark of its upstream partitions. The delay is thus how far out of order one partition may be.
// Different partitions may be read at any pace.
//
// A partition's first time, and a time that jumps ahead by much more than the partition's recent steps, count only once
// the next values confirm them. A zero time, or a time over an hour ahead of the clock, moves no watermark.
func Watermarks[T any](timeOf func(T) time.Time, delay time.Duration) Option {
	var invalid error
	if timeOf == nil || delay < 0 {
		invalid = errors.New("Watermarks needs a function, and a delay of zero or more")
	}
	return spoutOption("Watermarks", invalid, func(c *component) { c.TimeOf, c.Delay = timeOf, delay })
}

// IdleAfter sets how long a spout's partition must have had nothing to read before it is idle, and stops holding event
// time back. The default is 30 s. Values that the partition delivers afterwards may be late. A spout reports that it
// has nothing to read by implementing [CatchUpReporter]. See also [PartitionLister].
func IdleAfter(d time.Duration) Option {
	return spoutOption("IdleAfter", checkPeriod("IdleAfter", d), func(c *component) { c.IdleAfter = d })
}

func checkTimeOf[T any](c *component) error {
	if _, ok := c.TimeOf.(func(T) time.Time); !ok && c.TimeOf != nil {
		return fmt.Errorf("Watermarks has a %T, and the spout's values are %s", c.TimeOf, reflect.TypeFor[T]())
	}
	if c.TimeOf == nil && c.IdleAfter != 0 {
		return errors.New("IdleAfter has no use without Watermarks")
	}
	return nil
}
