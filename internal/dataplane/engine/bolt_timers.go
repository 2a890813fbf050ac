package engine

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
)

// longestSleep bounds a wait for a timer, because timers follow the wall clock, which can jump.
const longestSleep = time.Minute

// timerQueue is any keyed.Timers.
type timerQueue interface{ Earliest() (int64, bool) }

type timers struct {
	spec  *keyed.Spec
	queue timerQueue
}

// Now returns the time by which the given timers fire. Event time is the zero time before the first watermark.
func (b *Bolt) Now(spec *keyed.Spec) time.Time {
	if spec.Kind != keyed.EventTimers {
		return wallTime(b.state.scope.Now)
	}
	return wallTime(b.state.now(b.retrying))
}

// advance moves event time forward. At the end of the input, event time instead follows the timers as they fire, so
// that a later run can tell late values from new values.
func (s *keyedState) advance(to int64) {
	if s.inputOver = to == endOfTime; !s.inputOver {
		s.eventTime, s.watermark = max(s.eventTime, to), max(s.watermark, to)
	}
}

// due finds the earliest due timer of the given kind, and returns its spec and its time. The spec is nil if no timer is
// due.
func (s *keyedState) due(kind keyed.Kind) (first *keyed.Spec, earliest int64) {
	earliest = s.scope.Now
	if kind == keyed.EventTimers {
		earliest = s.eventTime
		if s.inputOver {
			earliest = endOfTime
		}
	}
	for _, t := range s.timers {
		if at, ok := t.queue.Earliest(); ok && t.spec.Kind == kind && at <= earliest {
			first, earliest = t.spec, at
		}
	}
	return first, earliest
}

func (s *keyedState) eventsDue() bool {
	spec, _ := s.due(keyed.EventTimers)
	return spec != nil
}

// fireTimers fires up to maxBatch of the timers that are due. Processing-time timers do not fire during a drain, so
// that nothing is emitted after the last checkpoint.
func (b *Bolt) fireTimers() {
	s := &b.state
	for range maxBatch {
		spec, at := s.due(keyed.EventTimers)
		if spec == nil && !b.worker.stopping.Load() {
			spec, at = s.due(keyed.ProcessingTimers)
		}
		if spec == nil || !b.canExecuteNew() || b.restoreCause != nil {
			return
		}
		if spec.Kind == keyed.EventTimers {
			s.eventTime = max(s.eventTime, at)
		}
		b.fireTimer(spec, at)
	}
	wait.Wake(b.wake)
}

func (b *Bolt) fireTimer(spec *keyed.Spec, at int64) {
	b.needsFlush, b.needsIdle = true, true
	b.instance.Timers[spec](time.Unix(0, at).UTC())
}

// armTimers arranges a wake-up for the task's next timer.
func (b *Bolt) armTimers() {
	for _, t := range b.state.timers {
		at, ok := t.queue.Earliest()
		switch {
		case !ok || !b.canExecute():
		case t.spec.Kind == keyed.ProcessingTimers && !b.worker.stopping.Load():
			wait := time.Duration(max(at, b.state.scope.Now) - b.state.scope.Now)
			b.setAlarm(b.clock + min(wait, longestSleep))
		case b.state.eventsDue():
			wait.Wake(b.wake)
		}
	}
}

// BindTimers returns an entry for BoltInstance.Timers. The entry calls fire for the earliest timer of spec, or for the
// timer that is being retried.
func BindTimers[K comparable](b *Bolt, spec *keyed.Spec, fire func(K, time.Time) error) func(time.Time) {
	queue := b.Store(spec).(*keyed.Timers[K])
	fire = guardTimers(b, spec, exposeTimers(b, spec, fire))
	return func(at time.Time) {
		p := b.retrying
		var key K
		if p != nil {
			key = p.key.(K)
			if set, ok := queue.Get(key); !ok || set != p.timerAt {
				return // the bolt has cancelled or moved the timer meanwhile
			}
		}
		b.beginCall()
		if p == nil {
			key = queue.Pop()
		} else {
			queue.Delete(key)
		}
		b.state.scope.Timer = true
		err := Protect(func() error { return fire(key, at) })
		if err == nil {
			b.state.scope.Timer = false
			b.journal.commit()
			b.timersFired++
			b.endOutage()
			return
		}
		err = fmt.Errorf("timer %q: %w", spec.Name, err)
		b.undoCall(err) // this also sets the timer again
		b.state.scope.Timer = false
		switch last := b.failTimer(p, spec, key, at.UnixNano(), err); {
		case last != nil:
			b.deadLetter(b.timerLetter(spec, key, at, last), nil, 0)
			b.state.scope.Call++
			queue.Delete(key)
			b.abandonTimer(spec, key, at)
		case !IsUnavailable(err):
			queue.Suspend(key)
		}
		if isPanic(err) && b.instance != nil {
			b.discard(Unavailable(fmt.Errorf("rebuilt after a panic in a timer: %w", err)))
		}
	}
}

// failTimer schedules the next try of a failed timer. If no try is left, it returns the error for the dead letter.
func (b *Bolt) failTimer(p *parked, spec *keyed.Spec, key any, at int64, err error) error {
	if b.restoreCause != nil || b.aborted() {
		return nil
	}
	if IsUnavailable(err) {
		b.awaitRetry(err)
		return nil
	}
	b.endOutage()
	b.countRepeatedFailure(nil, p != nil)
	if p == nil {
		p = b.newParked(nil)
		p.key, p.timerAt, p.isEvent, p.bytes = key, at, spec.Kind == keyed.EventTimers, holdOverhead
		p.retry = func() {
			if p.isEvent || !b.worker.stopping.Load() {
				b.fireTimer(spec, at)
			}
		}
	}
	last := b.scheduleRetry(p, 0, err)
	if last == nil {
		b.park(p)
	}
	return last
}

// abandonTimer lets the bolt clear away the state of a timer that has become a dead letter.
func (b *Bolt) abandonTimer(spec *keyed.Spec, key any, at time.Time) {
	if abandon := b.instance.Abandon[spec]; abandon != nil {
		b.tickWrote = true
		_ = b.callHook("OnTimerFailure", func() error { return abandon(key, at) }) // callHook reports the error
	}
}

// timerLetter makes the dead letter of a timer. Its value is the timer's key, and it cannot be replayed.
func (b *Bolt) timerLetter(spec *keyed.Spec, key any, at time.Time, cause error) deadletter.Letter {
	from := &Stream{Owner: &Component{Name: "(timer)"}, Name: spec.Name, Type: spec.Key.String()}
	return b.newLetter(from, key, uint64(at.UnixNano()), cause)
}
