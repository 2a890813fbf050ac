package engine

import "github.com/topo/topo/internal/base/wait"

// A watermark must not overtake an input that came before it. One that is held or parked may yet be executed again, or
// have values emitted for it. So a bolt's event time moves to a watermark only when all earlier inputs are settled, and
// what the bolt passes on also stays behind the timers that it has parked.

// era is the inputs that have come between two watermarks.
type interval struct {
	open int // how many are held or parked
	end  watermark
}

func (e *interval) enter() {
	if e != nil {
		e.open++
	}
}

// eras is the watermarks that a bolt has taken and not yet passed on.
type intervals struct {
	current *interval
	ended   []*interval // oldest first
	reached watermark
	unsent  bool // reached has not been passed on in full
}

func (ivs *intervals) present() *interval {
	if ivs.current == nil {
		ivs.current = new(interval)
	}
	return ivs.current
}

// end ends the present era at a watermark.
func (ivs *intervals) end(m watermark) {
	e, last := ivs.present(), len(ivs.ended)-1
	if e.open == 0 && last >= 0 {
		ivs.ended[last].end = m
		return
	}
	if last >= 0 && ivs.ended[last].open == 0 { // so that one input which is stuck does not make the list grow
		ivs.ended = ivs.ended[:last]
	}
	e.end, ivs.current, ivs.ended = m, nil, append(ivs.ended, e)
}

// release moves on to the last watermark that no input is open before, and reports whether there was one.
func (ivs *intervals) release() (moved bool) {
	for len(ivs.ended) > 0 && ivs.ended[0].open == 0 {
		ivs.reached, ivs.ended, ivs.unsent, moved = ivs.ended[0].end, ivs.ended[1:], true, true
	}
	return moved
}

// inputEra is that of the input which is being executed. It is nil in a topology without state.
func (b *Bolt) inputInterval() *interval {
	switch {
	case !b.checkpointed:
		return nil
	case b.retrying != nil:
		return b.retrying.interval
	}
	return b.intervals.present()
}

func (b *Bolt) leaveInterval(e *interval) {
	if e == nil {
		return
	}
	e.open--
	if e.open == 0 && e != b.intervals.current {
		wait.Wake(b.wake)
	}
}

// heldBack reports whether the bolt's own inputs or timers keep a watermark waiting.
func (b *Bolt) heldBack() bool { return len(b.intervals.ended) > 0 || b.intervals.unsent }

// eventTimeSettled reports whether the watermarks have had all the effect that they can have before the next retry.
func (b *Bolt) eventTimeSettled() bool {
	ivs := &b.intervals
	return !b.state.eventsDue() && (len(ivs.ended) == 0 || ivs.ended[0].open > 0) && (!ivs.unsent || b.parking.len() > 0)
}

// takeWatermark takes the merged watermark of the bolt's senders. If nothing holds it back, the timers that it makes due
// fire before the next input. It returns false if the run is cut short.
func (b *Bolt) takeWatermark(m watermark) bool {
	b.intervals.end(m)
	return b.waitUntil(func() bool { return !b.state.eventsDue() })
}

// moveEventTime fires the timers that are due, and passes on as much of the watermarks as it may.
func (b *Bolt) moveEventTime() {
	if b.intervals.release() {
		b.state.advance(b.intervals.reached.at)
	}
	if len(b.state.timers) > 0 {
		b.fireTimers()
	}
	if !b.intervals.unsent || b.state.eventsDue() || b.restoreCause != nil {
		return
	}
	m := b.intervals.reached
	for i := 0; len(b.state.timers) > 0 && i < b.parking.len(); i++ {
		if p := b.parking.queue[i]; p.isEvent && p.timerAt <= m.at {
			m = watermark{at: p.timerAt - 1}
		}
	}
	b.intervals.unsent = m != b.intervals.reached
	b.sendWatermark(m)
}
