package engine

import (
	"fmt"
	"time"

	"github.com/petermattis/goid"
)

// In a checkpointed topology each call of a bolt is atomic: if it fails, its writes to the state are undone and its emits
// are withdrawn, so it can be made again. A few things can be undone only at a price that a bolt which never fails
// should not pay. The first such failure restores the last checkpoint, and the bolt then takes a precaution for a while,
// under which the same failure needs no restore.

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

// call is what a bolt keeps to make its calls atomic.
type call struct {
	before uint64 // the count of emits, less those of the present call that can be withdrawn
	// overlaps says that the present call has emitted for another input, or acked one. Undoing the call would then also
	// undo what it has done for that input.
	overlaps bool
	doneErr  error // the error with which Execute has called Done for its own input

	precautions map[string]time.Duration // by Against: when each may end
	serial      bool                     // againstOverlap is among them
}

func (b *Bolt) beginCall() {
	b.state.scope.Call++
	b.call.before, b.call.overlaps = b.count.emitted, false
	b.journal.begin()
}

// hasEffects reports whether the present call has written or emitted.
func (b *Bolt) hasEffects() bool { return b.count.emitted != b.call.before || b.state.written() }

// atomically opens a call for each input. One that needs more than a plain ack is left open, for endInput.
func atomically[T any](b *Bolt, handle func(T) error) func(T) error {
	return func(v T) error {
		b.beginCall()
		b.unusual = b.unusual || b.call.serial
		err := handle(v)
		if err == nil && !b.unusual {
			b.journal.commit()
		}
		return err
	}
}

// endInput ends the call of an input, given what Execute has returned. It returns the call's result.
func (b *Bolt) endInput(err error) error {
	if err == nil {
		err = b.call.doneErr
	}
	if err == nil && b.call.serial {
		err = b.finishSerially()
	}
	b.call.doneErr = nil
	h := b.holding.hold
	if err == nil {
		if h != nil {
			h.effects = h.effects || b.hasEffects()
		}
		b.journal.commit()
		return nil
	}
	if h != nil {
		if b.hasEffects() {
			b.prolong(againstOverlap)
		}
		h.revoked = b.holding.serial
	}
	b.undoCall(err)
	return err
}

// finishSerially flushes the bolt and waits for the input that it holds, within that input's call.
func (b *Bolt) finishSerially() error {
	b.executing = false
	defer func() { b.executing = true }()
	if err := b.callWithin("Flush", b.instance.Flush); err != nil {
		return err
	}
	b.noteFlushed(1)
	h := b.holding.hold
	for h != nil {
		b.concludeSettled()
		if b.settledEarly {
			return h.err
		}
		if b.takeFlags()&flagAbort != 0 {
			return errCutShort
		}
		if b.tickAt != 0 && b.worker.now() >= b.tickAt {
			if err := b.callWithin("Tick", b.instance.Tick); err != nil {
				return err
			}
			b.noteTick()
			continue
		}
		b.setAlarm(b.tickAt)
		b.await(busy)
	}
	return nil
}

// callWithin calls a hook as a part of an input's call. If it fails, the instance may still have that input among its
// fields, so it is not used again.
func (b *Bolt) callWithin(name string, hook func() error) error {
	if hook == nil {
		return nil
	}
	err := Protect(hook)
	if err != nil {
		b.spoiled = true
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// callAtomically makes a call of Tick, Idle or Flush. If it fails after writing to the state it is undone, since the
// next starts from the same state. Otherwise its emits stand: they come from the bolt's fields, which nothing undoes.
func (b *Bolt) callAtomically(name string, hook func() error) error {
	if hook == nil {
		return nil
	}
	if !b.checkpointed {
		return Protect(hook)
	}
	b.beginCall()
	err := Protect(hook)
	if err != nil && b.state.written() {
		b.undoCall(fmt.Errorf("%s: %w", name, err))
	} else {
		b.journal.commit()
	}
	return err
}

// undoCall takes back the writes and the emits of a call that has failed, by a restore if there is no other way.
func (b *Bolt) undoCall(cause error) {
	var against []string
	if b.call.overlaps && !b.call.serial && b.hasEffects() {
		against = append(against, againstOverlap)
	}
	for i, store := range b.state.stores {
		name := b.state.specs[i].Name
		if _, forAll := b.call.precautions[name]; b.state.scope.Timer && !forAll {
			name += inTimers
		}
		if store.Written() {
			b.prolong(name)
		}
		if !store.Rollback() {
			against = append(against, name)
		}
	}
	if b.journal.sealedBytes > stagedBytes {
		b.prolong(againstBursts)
	}
	if !b.journal.withdraw() {
		against = append(against, againstBursts)
	}
	b.count.emitted, b.children = b.call.before, 0
	if len(against) > 0 {
		b.restore(cause, against...)
	}
}

// restore stops a bolt whose state or output can no longer be trusted, and ends the attempt.
func (b *Bolt) restore(cause error, against ...string) {
	if b.doomed != nil || b.aborted() {
		return
	}
	b.doomed = cause
	b.raise(flagAlarm) // to leave the hot loop
	b.noteError(cause)
	setback := &RestoreError{Reason: fmt.Sprintf("%s: %s", b, errorText(cause))}
	for _, name := range against {
		setback.Precautions = append(setback.Precautions, Precaution{b.component.Name, name})
	}
	b.worker.setBack(setback)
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

// enter makes the calling goroutine the one on which the bolt's methods run.
func (b *Bolt) enter() { b.goroutine.Store(goid.Get()) }

// onOwnGoroutine reports whether the caller is within one of the bolt's methods.
func (b *Bolt) onOwnGoroutine() bool { return goid.Get() == b.goroutine.Load() }

// refuseGoroutine stops the worker, because another goroutine than the bolt's has done what is described.
func (b *Bolt) refuseGoroutine(what string) {
	b.worker.abort(fmt.Errorf("%s %s from another goroutine, which only its own methods may do: "+
		"have the goroutine pass its result back over a channel, and take it from there in Execute, Tick and Flush", b, what))
}
