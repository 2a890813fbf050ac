package engine

import "github.com/topo/topo/internal/base/wait"

// A watermark must not overtake an input that came before it, because a held or parked input may still be executed
// again, or have values emitted for it. So a bolt's event time moves to a watermark only when all earlier inputs are
// settled. The watermark that the bolt passes on also stays behind its parked event timers.

// interval counts the inputs that have arrived between two watermarks.
type interval struct {
	open int // the number of these inputs that are held or parked
	end  watermark
}

func (e *interval) enter() {
	if e != nil {
		e.open++
	}
}

// intervals has the watermarks that a bolt has received and not yet passed on.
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

// end closes the present interval with a watermark.
func (ivs *intervals) end(m watermark) {
	e, last := ivs.present(), len(ivs.ended)-1
	if e.open == 0 && last >= 0 {
		ivs.ended[last].end = m
		return
	}
	if last >= 0 && ivs.ended[last].open == 0 { // drop a settled interval, so that one stuck input does not make the list grow
		ivs.ended = ivs.ended[:last]
	}
	e.end, ivs.current, ivs.ended = m, nil, append(ivs.ended, e)
}

// release advances reached to the last watermark that has no open input before it, and reports whether it advanced.
func (ivs *intervals) release() (moved bool) {
	for len(ivs.ended) > 0 && ivs.ended[0].open == 0 {
		ivs.reached, ivs.ended, ivs.unsent, moved = ivs.ended[0].end, ivs.ended[1:], true, true
	}
	return moved
}

// inputInterval returns the interval of the input that is being executed. It returns nil in a topology without state.
func (b *Bolt) inputInterval() *interval {
	switch {
	case !b.checkpointed:
		return nil
	case b.retrying != nil:
		return b.retrying.watermarkInterval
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

// eventTimeSettled reports whether the received watermarks can have no further effect before the next retry.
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

// moveEventTime fires the timers that are due, and passes the watermark on as far as parked timers allow.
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
