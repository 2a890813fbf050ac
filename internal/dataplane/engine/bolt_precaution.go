package engine

import "time"

// A Precaution is something that a bolt does so that more of its failures can be undone.
type Precaution struct {
	Component string
	// Against is the name of a state, whose values are then copied before the bolt gets them, or one of those below.
	Against string
}

const (
	// inTimers follows the name of a state that is copied for timers only. A window's state can be large, and has many
	// inputs for each timer.
	inTimers = " (in timers)"
	// againstBursts: all that a call emits waits for its end, however much that is.
	againstBursts = "(bursts)"
	// againstOverlap: an input is flushed and, if held, done before the next is executed, all as one call.
	againstOverlap = "(overlap)"
)

// Lasts is how long the precaution is kept up after the last failure that needed it.
func (p Precaution) Lasts() time.Duration {
	if p.Against == againstOverlap { // it costs the most
		return 30 * time.Second
	}
	return 10 * time.Minute
}

// takePrecautions starts those that earlier attempts have found the bolt to need.
func (b *Bolt) takePrecautions() {
	b.call.precautions = map[string]time.Duration{}
	for _, p := range b.worker.cfg.Attempt.Precautions {
		if p.Component == b.component.Name {
			b.call.precautions[p.Against] = 0
		}
	}
	b.reviewPrecautions()
}

// prolong keeps up a precaution, if it is being taken.
func (b *Bolt) prolong(against string) {
	if _, taken := b.call.precautions[against]; taken {
		b.call.precautions[against] = 0
	}
}

// lapsed stands for the end of a precaution whose time was up at the last barrier.
const lapsed time.Duration = -1

// reviewPrecautions ends those that no failure has needed for a while. It is called at barriers, and ends one only at the
// second that finds its time up. The first is committed by then, so a checkpoint has got past the failure that the
// precaution was taken for.
func (b *Bolt) reviewPrecautions() {
	taken, now := b.call.precautions, b.worker.now()
	for against, until := range taken {
		switch {
		case until == 0:
			taken[against] = now + Precaution{Against: against}.Lasts()
		case until == lapsed:
			delete(taken, against)
		case until <= now:
			taken[against] = lapsed
		}
	}
	b.call.serial, b.journal.strict = taken[againstOverlap] != 0, taken[againstBursts] != 0
	for i, store := range b.state.stores {
		name := b.state.specs[i].Name
		store.KeepCopies(taken[name+inTimers] != 0 || taken[name] != 0, taken[name] != 0)
	}
}
