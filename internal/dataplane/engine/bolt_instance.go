package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/metrics"
)

const (

	// heldGrace is how long an instance that has panicked gets to finish its held inputs, in a topology with state.
	heldGrace = 5 * time.Second
	// quickBuild is a build time below which a factory cannot have connected to a server.
	quickBuild = 200 * time.Microsecond
)

// lifecycle has the instance of a bolt task, and the times at which the task must call or rebuild the instance.
type lifecycle struct {
	factory  func(context.Context, *Bolt) (*BoltInstance, error)
	instance *BoltInstance // nil until it is built, and after a panic
	ctx      context.Context
	cancel   context.CancelFunc

	tickAt  time.Duration
	buildAt time.Duration
	retryAt time.Duration // if not zero, neither Execute nor Flush is called before this time

	buildTook     time.Duration
	buildFailures int
	panics        int // panics in a row, with no input acked in between
	ackedAtPanic  uint64
	backOffs      int  // the number of back-offs in a row, which sets the length of the next
	inOutage      bool // the last Unavailable error came from an input or a timer
	needsIdle     bool // there has been input since the last Idle
	needsFlush    bool // there has been input since the last Flush
	flushErr      error
	flushedTo     uint64 // the task's count of successes at the last Flush
	tickWrote     bool   // a Tick has written state since the last Flush, and may have moved some into the bolt's fields
	mustRebuild   bool   // the instance must be replaced once the present input's call has ended
	timersFired   uint64
}

// Context returns the context of the present instance.
func (b *Bolt) Context() context.Context { return b.ctx }

func (b *Bolt) callWhatIsDue() {
	if b.instance == nil && b.clock >= b.buildAt {
		b.build()
	}
	if b.instance != nil && b.tickAt != 0 && b.clock >= b.tickAt {
		_ = b.callHook("Tick", b.instance.Tick) // callHook reports the error
		if b.state.written() {
			b.needsFlush, b.tickWrote = true, true
		}
		b.noteTick()
		b.flush()
	}
	if b.clock >= b.retryAt {
		b.retryAt = 0
	}
	if b.call.serial && b.mayHaveBuffered() && b.retryAt == 0 { // in serial mode, the next input's Flush must cover only that input
		b.callFlush()
	}
	if b.parking.len() > 0 {
		b.retryParked()
	}
	b.moveEventTime()
	if b.instance == nil {
		b.setAlarm(max(b.buildAt, 1))
	} else {
		b.setAlarm(b.tickAt)
	}
	b.setAlarm(b.retryAt)
}

// noteTick sets the time of the next tick. Ticks keep their phase, and missed ticks are skipped.
func (b *Bolt) noteTick() {
	b.clock = b.worker.now()
	period := b.component.TickEvery
	b.tickAt = b.clock + period - (b.clock-b.tickAt)%period
}

// mayHaveBuffered reports whether the instance may have data in its own fields that only its Flush passes on.
func (b *Bolt) mayHaveBuffered() bool {
	return b.instance != nil && b.instance.Flush != nil && (b.tickWrote || b.successes() > b.flushedTo)
}

// noteFlushed records a successful Flush. uncounted is the number of flushed inputs that are not yet counted as
// successes.
func (b *Bolt) noteFlushed(uncounted uint64) {
	b.flushedTo, b.tickWrote = b.successes()+uncounted, false
}

func (b *Bolt) build() {
	b.ctx, b.cancel = context.WithCancel(context.WithValue(b.worker.ctx, boltKey{}, b))
	began := b.worker.now()
	err := Protect(func() (err error) {
		b.instance, err = b.factory(b.ctx, b)
		return err
	})
	b.noteBuild(err)
	b.clock = b.worker.now()
	if err != nil {
		b.cancel()
		b.buildFailures++
		b.buildAt = b.clock + Backoff(b.buildFailures)
		return
	}
	b.buildFailures, b.buildTook = 0, b.clock-began
	b.guardInstance()
	if b.component.TickEvery > 0 {
		b.tickAt = b.clock + b.component.TickEvery
	}
}

// discard drops an instance that has panicked, and fails its held inputs with cause. callWhatIsDue builds the next
// instance.
//
// With state, inputs that were acked are not executed again, so discard first flushes the data that the instance has
// buffered. The instance also gets heldGrace to finish its held inputs. Otherwise each try of one bad record would
// repeat them all.
func (b *Bolt) discard(cause error) {
	if b.checkpointed && (b.mayHaveBuffered() || b.holds.len() > 0) && b.restoreCause == nil && !b.aborted() {
		err := b.callAtomically("Flush", b.instance.Flush)
		if err == nil && b.holds.len() > 0 {
			b.noteFlushed(0)
			b.awaitHeld()
			if b.mayHaveBuffered() { // finishing the held inputs may have buffered more
				err = b.callAtomically("Flush", b.instance.Flush)
			}
		}
		if err != nil && b.mayHaveBuffered() {
			b.restore(fmt.Errorf("in Flush: %w", err), againstOverlap)
		}
	}
	b.drop(cause)
}

// awaitHeld waits until the bolt holds no input, for heldGrace at most.
func (b *Bolt) awaitHeld() {
	defer wait.Wake(b.wake) // the wait may have consumed a wake-up that was meant for the main loop
	for until := b.worker.now() + heldGrace; ; {
		b.clock = b.worker.now()
		b.finishSettled()
		if b.holds.len() == 0 || b.clock >= until || b.takeFlags()&flagAbort != 0 || b.restoreCause != nil {
			return
		}
		if b.tickAt != 0 && b.clock >= b.tickAt {
			if b.callAtomically("Tick", b.instance.Tick) != nil {
				return
			}
			b.noteTick()
			continue
		}
		b.flushEmitters(b.clock)
		b.sendOutcomes()
		b.setAlarm(b.tickAt)
		b.setAlarm(until)
		b.await(busy)
	}
}

// drop is discard without the flush and the grace period.
func (b *Bolt) drop(cause error) {
	b.closeInstance(b.instance.Close, false)
	b.cancel()
	b.instance, b.mustRebuild = nil, false
	b.failHeld(cause)
	b.noteFlushed(0)
	if b.count.acked != b.ackedAtPanic {
		b.panics, b.ackedAtPanic = 0, b.count.acked
	}
	b.panics++
	// After repeated panics, delay the rebuild to spare the server that the factory connects to. The delay is short,
	// because all inputs wait for it.
	if b.panics > 1 && b.buildTook >= quickBuild {
		b.buildAt = b.worker.now() + min(Backoff(b.panics-1)/10, 4*b.buildTook)
	}
	b.setAlarm(max(b.buildAt, 1))
}

// callHook calls Tick, Idle or Flush, if the bolt has the method, and reports its error. An outage is shown as a
// problem until the method next succeeds.
func (b *Bolt) callHook(name string, hook func() error) error {
	if hook == nil {
		return nil
	}
	err := b.callAtomically(name, hook)
	switch {
	case b.aborted():
	case err == nil || IsUnavailable(err):
		b.SetProblem(name, err)
	default:
		err = fmt.Errorf("%s: %w", name, err)
		b.noteError(err)
		if name == "Flush" && b.checkpointed && b.mayHaveBuffered() && !IsPermanent(err) {
			b.restore(err, againstOverlap) // the buffered data may be gone, and no checkpoint has it
		}
		if isPanic(err) {
			b.discard(err) // any of the held inputs may be the cause, so this uses up their tries
		}
	}
	return err
}

// awaitRetry handles an outage that Execute or a timer has reported. Nothing else is executed before the next try.
func (b *Bolt) awaitRetry(err error) {
	b.countFailures(metrics.Unavailable, 1)
	b.backOff(b.worker.now())
	b.inOutage = true
	b.SetProblem(metrics.SubjectOutage, err)
}

// backOff counts an outage, and holds off Execute and Flush until the next try.
func (b *Bolt) backOff(now time.Duration) {
	b.backOffs++
	b.retryAt = now + Backoff(b.backOffs)
}

// endOutage clears the outage problem after a call that has not reported an outage.
func (b *Bolt) endOutage() {
	if b.inOutage {
		b.inOutage, b.backOffs = false, 0
		b.SetProblem(metrics.SubjectOutage, nil)
	}
}

// onIdle is called when the task has no input to take. It calls Idle and, once the senders are draining, Flush.
func (b *Bolt) onIdle() {
	if b.instance != nil && b.needsIdle {
		b.needsIdle = false
		_ = b.callHook("Idle", b.instance.Idle) // callHook reports the error
	}
	if b.upstream == flowing {
		// A drain's markers are queued behind input that a full bolt does not take. Only a flush can make room.
		if b.full() && b.worker.stopping.Load() && b.needsFlush && b.retryAt == 0 {
			b.callFlush()
		}
		return
	}
	if b.flow == flowing {
		b.needsFlush = true
	}
	if b.needsFlush && b.retryAt == 0 {
		b.callFlush()
	}
	if !b.needsFlush {
		b.announce(draining)
	}
}

func (b *Bolt) callFlush() {
	if b.instance == nil {
		b.needsFlush = false
		return
	}
	b.flushErr = b.callHook("Flush", b.instance.Flush)
	if IsUnavailable(b.flushErr) {
		b.backOff(b.worker.now())
		b.setAlarm(b.retryAt)
		return
	}
	b.needsFlush = false
	if !b.parking.down {
		b.backOffs = 0
	}
	switch {
	case b.flushErr == nil:
	case b.checkpointed && b.instance != nil && b.holds.len() > 0: // the held inputs will be executed again, so the instance must forget them
		b.drop(b.flushErr)
	default:
		b.failHeld(b.flushErr)
	}
	b.finishSettled()
	b.noteFlushed(0)
}

// finish ends the task, after a whole drain or when the run is cut short.
func (b *Bolt) finish() {
	if b.instance != nil {
		b.closeInstance(b.instance.Close, true)
		b.cancel()
	}
	if b.aborted() {
		return
	}
	if b.flushErr != nil {
		b.worker.keepError(fmt.Errorf("%s: %w", b, b.flushErr))
	}
	b.count.finished = true
	b.publish(b.clock)
	b.announce(ended)
}
