package engine

import (
	"fmt"
	"time"
)

// In a checkpointed topology each call of a bolt is atomic. If the call fails, its state writes are undone and its
// emits are withdrawn, so it can be made again. A few effects can be undone only at a cost that a bolt which never
// fails should not pay. The first failure with such an effect restores the last checkpoint. The bolt then takes a
// Precaution for a while, so that the same failure needs no second restore.

// call is what a bolt keeps to make its calls atomic.
type call struct {
	before uint64 // the value to which count.emitted returns if the call is undone
	// overlaps says that the present call has emitted for another input, or acked another input. Undoing the call would
	// also undo that work.
	overlaps bool
	doneErr  error // the error that Execute has passed to Done for its own input

	precautions map[string]time.Duration // when each may end, by Precaution.Against; zero until the next review
	serial      bool                     // againstOverlap is in force
}

func (b *Bolt) beginCall() {
	b.state.scope.Call++
	b.calls++
	b.call.before, b.call.overlaps = b.count.emitted, false
	b.journal.begin()
}

// hasEffects reports whether the present call has written or emitted.
func (b *Bolt) hasEffects() bool { return b.count.emitted != b.call.before || b.state.written() }

// atomically wraps a handler so that each input is one call. A call that needs more than a plain ack is left open for
// endInput.
func atomically[T any](b *Bolt, handle func(T) error) func(T) error {
	return func(v T) error {
		b.beginCall()
		b.slowPath = b.slowPath || b.call.serial
		err := handle(v)
		if err == nil && !b.slowPath {
			b.journal.commit()
		}
		return err
	}
}

// endInput commits or undoes the call of an input, given the error that Execute returned. It returns the call's result.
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
			b.renewPrecaution(againstOverlap)
		}
		h.revoked = b.holding.serial
	}
	b.undoCall(err)
	return err
}

// finishSerially flushes the bolt and waits until the present input is settled, all within that input's call.
func (b *Bolt) finishSerially() error {
	b.executing = false
	defer func() { b.executing = true }()
	if err := b.callWithin("Flush", b.instance.Flush); err != nil {
		return err
	}
	b.noteFlushed(1)
	h := b.holding.hold
	for h != nil {
		b.finishSettled()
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

// callWithin calls a hook as part of an input's call. If the hook fails, the instance may still have the input in its
// fields, so it is rebuilt.
func (b *Bolt) callWithin(name string, hook func() error) error {
	if hook == nil {
		return nil
	}
	if err := Protect(hook); err != nil {
		b.mustRebuild = true
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// callAtomically calls Tick, Idle or Flush. A call that fails after writing state is undone, since the next call starts
// from the same state. Any other failed call keeps its emits, because they came from the bolt's own fields, which
// cannot be rolled back.
func (b *Bolt) callAtomically(name string, hook func() error) error {
	if hook == nil {
		return nil
	}
	if !b.checkpointed {
		b.calls++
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

// undoCall takes back the writes and the emits of a failed call. If that is impossible, it requests a restore.
func (b *Bolt) undoCall(cause error) {
	var precautionsNeeded []string
	if b.call.overlaps && !b.call.serial && b.hasEffects() {
		precautionsNeeded = append(precautionsNeeded, againstOverlap)
	}
	for i, store := range b.state.stores {
		name := b.state.specs[i].Name
		if _, forAll := b.call.precautions[name]; b.state.scope.Timer && !forAll {
			name += inTimers
		}
		if store.Written() {
			b.renewPrecaution(name)
		}
		rolledBack := store.Rollback()
		if !rolledBack {
			precautionsNeeded = append(precautionsNeeded, name)
		}
	}
	if b.journal.sealedBytes > stagedBytes {
		b.renewPrecaution(againstBursts)
	}
	withdrawn := b.journal.withdraw()
	if !withdrawn {
		precautionsNeeded = append(precautionsNeeded, againstBursts)
	}
	b.count.emitted, b.children = b.call.before, 0
	if len(precautionsNeeded) > 0 {
		b.restore(cause, precautionsNeeded...)
	}
}

// restore stops a bolt whose state or output can no longer be trusted, and ends the worker's attempt.
func (b *Bolt) restore(cause error, precautions ...string) {
	if b.restoreCause != nil || b.aborted() {
		return
	}
	b.restoreCause = cause
	b.raise(flagAlarm) // to leave the hot loop
	b.noteError(cause)
	restore := &RestoreError{Reason: fmt.Sprintf("%s: %s", b, errorText(cause))}
	for _, name := range precautions {
		restore.Precautions = append(restore.Precautions, Precaution{b.component.Name, name})
	}
	b.worker.requestRestore(restore)
}
