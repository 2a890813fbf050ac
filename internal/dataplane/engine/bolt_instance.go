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
	// quickBuild is less than a factory takes that connects to a server.
	quickBuild = 200 * time.Microsecond
)

// life is the instance of a bolt task, and the times at which the task must call or rebuild it.
type lifecycle struct {
	factory  func(context.Context, *Bolt) (*BoltInstance, error)
	instance *BoltInstance // nil until it is built, and after a panic
	ctx      context.Context
	cancel   context.CancelFunc

	tickAt  time.Duration
	buildAt time.Duration
	retryAt time.Duration // if not zero, neither Execute nor Flush is called before

	buildTook     time.Duration
	buildFailures int
	panics        int // with no input acked in between
	ackedAtPanic  uint64
	outages       int  // Unavailable errors in a row
	inOutage      bool // the last was of an input or a timer
	needsIdle     bool // it has had input since its last Idle
	needsFlush    bool // and since its last Flush
	flushErr      error
	flushedTo     uint64 // the task's successes, when Flush last had all of them
	tickWrote     bool   // a Tick has since written state, some of which may now be in the bolt's own fields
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
		_ = b.callHook("Tick", b.instance.Tick) // reported there
		if b.state.written() {
			b.needsFlush, b.tickWrote = true, true
		}
		b.noteTick()
		b.flush()
	}
	if b.clock >= b.retryAt {
		b.retryAt = 0
	}
	if b.call.serial && b.mayHaveBuffered() && b.retryAt == 0 { // so that the next input's Flush is of that input alone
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

// noteTick sets the time of the next tick. It keeps the beat, and skips what was missed.
func (b *Bolt) noteTick() {
	b.clock = b.worker.now()
	period := b.component.TickEvery
	b.tickAt = b.clock + period - (b.clock-b.tickAt)%period
}

// gathered reports whether the instance may have in its own fields what only its Flush passes on.
func (b *Bolt) mayHaveBuffered() bool {
	return b.instance != nil && b.instance.Flush != nil && (b.tickWrote || b.successes() > b.flushedTo)
}

// noteFlushed notes a Flush that has succeeded, and covers so many inputs that are yet to be counted as successes.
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

// discard drops an instance that has panicked, and fails what it held with cause. The chores build the next.
//
// With state, the inputs that it has acked are not executed again, so it is first flushed of what it has gathered. It
// also gets a little time to finish what it holds, which a bad record would otherwise have repeated at each of its tries.
func (b *Bolt) discard(cause error) {
	if b.checkpointed && (b.mayHaveBuffered() || b.holds.len() > 0) && b.restoreCause == nil && !b.aborted() {
		err := b.callAtomically("Flush", b.instance.Flush)
		if err == nil && b.holds.len() > 0 {
			b.noteFlushed(0)
			b.awaitHeld()
			if b.mayHaveBuffered() { // as it finished them
				err = b.callAtomically("Flush", b.instance.Flush)
			}
		}
		if err != nil && b.mayHaveBuffered() {
			b.restore(fmt.Errorf("in Flush: %w", err), againstOverlap)
		}
	}
	b.drop(cause)
}

// awaitHeld waits until the bolt holds nothing, for heldGrace at most.
func (b *Bolt) awaitHeld() {
	defer wait.Wake(b.wake) // what has woken the task may still need seeing to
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

// drop is discard for an instance that has nothing to pass on.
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
	if b.panics > 1 && b.buildTook >= quickBuild { // spares the server that the factory connects to, if it takes any time; short, since all inputs wait
		b.buildAt = b.worker.now() + min(Backoff(b.panics-1)/10, 4*b.buildTook)
	}
	b.setAlarm(max(b.buildAt, 1))
}

// callHook calls Tick, Idle or Flush, if the bolt has it. An outage is a problem until the method next succeeds.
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
			b.restore(err, againstOverlap) // what it had gathered may be gone, and is in no checkpoint
		}
		if isPanic(err) {
			b.discard(err) // any of the held inputs may be the cause, so this uses up their tries
		}
	}
	return err
}

// awaitRetry takes an outage that Execute or a timer has reported. Nothing else is executed before the next try.
func (b *Bolt) awaitRetry(err error) {
	b.countFailures(metrics.Unavailable, 1)
	b.backOff(b.worker.now())
	b.inOutage = true
	b.SetProblem(metrics.SubjectOutage, err)
}

// backOff counts an outage, and holds off Execute and Flush until the next try.
func (b *Bolt) backOff(now time.Duration) {
	b.outages++
	b.retryAt = now + Backoff(b.outages)
}

// endOutage follows a call that has not reported one.
func (b *Bolt) endOutage() {
	if b.inOutage {
		b.inOutage, b.outages = false, 0
		b.SetProblem(metrics.SubjectOutage, nil)
	}
}

// quiet is called when the task has no input to take.
func (b *Bolt) onIdle() {
	if b.instance != nil && b.needsIdle {
		b.needsIdle = false
		_ = b.callHook("Idle", b.instance.Idle) // reported there
	}
	if b.upstream == flowing {
		// The markers of a drain are behind input that a full bolt does not take, until a flush makes room.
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
	if b.instance == nil { // it has nothing to flush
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
		b.outages = 0
	}
	switch {
	case b.flushErr == nil:
	case b.checkpointed && b.instance != nil && b.holds.len() > 0: // they are executed again, so it must forget them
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
