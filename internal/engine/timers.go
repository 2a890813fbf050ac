package engine

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/keyed"
	"github.com/topo/topo/internal/stored"
	"github.com/topo/topo/internal/wait"
)

// longestSleep bounds a wait for a timer, which is set by a clock that can jump.
const longestSleep = time.Minute

// timerQueue is any keyed.Timers.
type timerQueue interface{ Earliest() (int64, bool) }

type timers struct {
	spec  *keyed.Spec
	queue timerQueue
}

// Now is the time by which the given timers fire. It is zero before a first watermark.
func (b *Bolt) Now(spec *keyed.Spec) time.Time {
	switch {
	case spec.Kind != keyed.EventTimers:
		return time.Unix(0, b.state.scope.Now).UTC()
	case b.state.eventTime == noTime:
		return time.Time{}
	}
	return time.Unix(0, b.state.eventTime).UTC()
}

// advance moves event time on. At the end of the input it moves with the timers that fire, so that a later run can
// tell what is late from what is new.
func (s *state) advance(to int64) {
	if s.inputOver = to == endOfTime; !s.inputOver {
		s.eventTime = max(s.eventTime, to)
	}
}

// due returns the timers that have the earliest one that is due, of the given kind, and its time.
func (s *state) due(kind keyed.Kind) (first *keyed.Spec, earliest int64) {
	earliest = s.scope.Now
	if kind == keyed.EventTimers {
		if earliest = s.eventTime; s.inputOver {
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

func (s *state) eventsDue() bool {
	spec, _ := s.due(keyed.EventTimers)
	return spec != nil
}

// fireTimers fires a batch of the timers that are due. Those of processing time rest during a drain, so that nothing
// is emitted after the last checkpoint.
func (b *Bolt) fireTimers() {
	s := &b.state
	for range maxBatch {
		spec, at := s.due(keyed.EventTimers)
		if spec == nil && !b.worker.stopping.Load() {
			spec, at = s.due(keyed.ProcessingTimers)
		}
		if spec == nil || !b.canExecute() || b.doomed != nil {
			return
		}
		if spec.Kind == keyed.EventTimers {
			s.eventTime = max(s.eventTime, at)
		}
		b.unflushed, b.unidled = true, true
		b.instance.Timers[spec](time.Unix(0, at).UTC())
	}
	wait.Wake(b.wake)
}

// armTimers has the task woken for its next timer, if nothing else will wake it.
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

// BindTimers returns the entry of BoltInstance.Timers that calls fire for the earliest of the given timers.
func BindTimers[K comparable](b *Bolt, spec *keyed.Spec, fire func(K, time.Time) error) func(time.Time) {
	queue := b.Store(spec).(*keyed.Timers[K])
	return func(at time.Time) {
		b.state.scope.Call++
		key, emitted := queue.Pop(), b.count.emitted
		err := Protect(func() error { return fire(key, at) })
		if err != nil {
			b.countFailures(causeOf(err), 1)
			err = b.undo(fmt.Errorf("timer %q: %w", spec.Name, err), emitted) // which sets the timer again
		}
		if IsUnavailable(err) {
			b.outages++
			b.retryAt = b.worker.now() + Backoff(b.outages)
			b.SetProblem(subjectOutage, err)
			return
		}
		if b.outages > 0 {
			b.outages = 0
			b.SetProblem(subjectOutage, nil)
		}
		if IsPermanent(err) {
			queue.Delete(key)
			b.giveUp(b.timerLetter(spec, key, err), nil, 0)
		} else if err != nil {
			b.doom(err)
		}
	}
}

// timerLetter is the dead letter of a timer. Its value is the key, and it cannot be replayed.
func (b *Bolt) timerLetter(spec *keyed.Spec, key any, cause error) deadletter.Letter {
	b.noteError(fmt.Errorf("dead letter: %w", cause))
	value, _ := stored.Marshal(key) // any key can be stored
	return deadletter.Letter{
		ID: deadletter.NewID(), Time: time.Now(), Component: b.component.Name, Task: b.index,
		Input: "(timer)/" + spec.Name, Type: spec.Key.String(), Error: errorText(cause), Value: value,
	}
}
