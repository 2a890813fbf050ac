package engine

import "time"

// A Precaution is extra work that a bolt does so that more of its failures can be undone without a restore. See
// bolt_undo.go.
type Precaution struct {
	Component string
	// Against is one of the constants below, or the name of a state whose values are copied before the bolt gets them.
	Against string
}

const (
	// inTimers is appended to the name of a state whose values are copied only for timer calls. A window's state can be
	// large, and has many inputs for each timer, so copying for inputs too would be costly.
	inTimers = " (in timers)"
	// againstBursts buffers all of a call's emits until the call ends, even past stagedBytes.
	againstBursts = "(bursts)"
	// againstOverlap turns on serial mode: an input is executed, flushed and, if held, settled as one call before the
	// next input starts.
	againstOverlap = "(overlap)"
)

// Lasts returns how long the precaution stays in force after the last failure that needed it.
func (p Precaution) Lasts() time.Duration {
	if p.Against == againstOverlap { // the most expensive precaution
		return 30 * time.Second
	}
	return 10 * time.Minute
}

// takePrecautions starts the precautions that earlier attempts found this bolt to need.
func (b *Bolt) takePrecautions() {
	b.call.precautions = map[string]time.Duration{}
	for _, p := range b.worker.cfg.Attempt.Precautions {
		if p.Component == b.component.Name {
			b.call.precautions[p.Against] = 0
		}
	}
	b.reviewPrecautions()
}

// renewPrecaution restarts the period of a precaution, if it is in force.
func (b *Bolt) renewPrecaution(against string) {
	if _, taken := b.call.precautions[against]; taken {
		b.call.precautions[against] = 0
	}
}

// lapsed marks a precaution whose time was already up at the last barrier.
const lapsed time.Duration = -1

// reviewPrecautions ends the precautions that no failure has needed for a while, and applies the others. It runs at
// barriers, and ends a precaution only at the second barrier after its time is up. The first barrier is committed by
// then, so a checkpoint has got past the failure that the precaution was taken for.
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
