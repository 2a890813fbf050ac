package engine

import "github.com/topo/topo/internal/base/wait"

// A watermark must not overtake an input that came before it. One that is held or parked may yet be executed again, or
// have values emitted for it. So a bolt's event time moves to a watermark only when all earlier inputs are settled, and
// what the bolt passes on also stays behind the timers that it has parked.

// era is the inputs that have come between two watermarks.
type era struct {
	open int // how many are held or parked
	end  watermark
}

func (e *era) enter() {
	if e != nil {
		e.open++
	}
}

// eras is the watermarks that a bolt has taken and not yet passed on.
type eras struct {
	current *era
	ended   []*era // oldest first
	reached watermark
	unsent  bool // reached has not been passed on in full
}

func (es *eras) present() *era {
	if es.current == nil {
		es.current = new(era)
	}
	return es.current
}

// end ends the present era at a watermark.
func (es *eras) end(m watermark) {
	e, last := es.present(), len(es.ended)-1
	if e.open == 0 && last >= 0 {
		es.ended[last].end = m
		return
	}
	if last >= 0 && es.ended[last].open == 0 { // so that one input which is stuck does not make the list grow
		es.ended = es.ended[:last]
	}
	e.end, es.current, es.ended = m, nil, append(es.ended, e)
}

// release moves on to the last watermark that no input is open before, and reports whether there was one.
func (es *eras) release() (moved bool) {
	for len(es.ended) > 0 && es.ended[0].open == 0 {
		es.reached, es.ended, es.unsent, moved = es.ended[0].end, es.ended[1:], true, true
	}
	return moved
}

// inputEra is that of the input which is being executed. It is nil in a topology without state.
func (b *Bolt) inputEra() *era {
	switch {
	case !b.checkpointed:
		return nil
	case b.retrying != nil:
		return b.retrying.era
	}
	return b.eras.present()
}

func (b *Bolt) leaveEra(e *era) {
	if e == nil {
		return
	}
	e.open--
	if e.open == 0 && e != b.eras.current {
		wait.Wake(b.wake)
	}
}

// heldBack reports whether the bolt's own inputs or timers keep a watermark waiting.
func (b *Bolt) heldBack() bool { return len(b.eras.ended) > 0 || b.eras.unsent }

// eventTimeSettled reports whether the watermarks have had all the effect that they can have before the next retry.
func (b *Bolt) eventTimeSettled() bool {
	es := &b.eras
	return !b.state.eventsDue() && (len(es.ended) == 0 || es.ended[0].open > 0) && (!es.unsent || b.parking.len() > 0)
}

// takeWatermark takes the merged watermark of the bolt's senders. If nothing holds it back, the timers that it makes due
// fire before the next input. It returns false if the run is cut short.
func (b *Bolt) takeWatermark(m watermark) bool {
	b.eras.end(m)
	return b.waitUntil(func() bool { return !b.state.eventsDue() })
}

// moveEventTime fires the timers that are due, and passes on as much of the watermarks as it may.
func (b *Bolt) moveEventTime() {
	if b.eras.release() {
		b.state.advance(b.eras.reached.at)
	}
	if len(b.state.timers) > 0 {
		b.fireTimers()
	}
	if !b.eras.unsent || b.state.eventsDue() || b.doomed != nil {
		return
	}
	m := b.eras.reached
	for i := 0; len(b.state.timers) > 0 && i < b.parking.len(); i++ {
		if p := b.parking.queue[i]; p.isEvent && p.timerAt <= m.at {
			m = watermark{at: p.timerAt - 1}
		}
	}
	b.eras.unsent = m != b.eras.reached
	b.sendWatermark(m)
}
