package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/internal/metrics"
)

const subjectOutage = metrics.SubjectOutage

// life is the instance of a bolt task, and the times at which the task must call or rebuild it.
type life struct {
	factory  func(context.Context, *Bolt) (*BoltInstance, error)
	instance *BoltInstance // nil until it is built, and after a panic
	ctx      context.Context
	cancel   context.CancelFunc

	tickAt  time.Duration
	buildAt time.Duration
	retryAt time.Duration // if not zero, neither Execute nor Flush is called before

	buildFailures int
	panics        int // with no input acked in between
	ackedAtPanic  uint64
	outages       int  // Unavailable errors in a row
	unidled       bool // it has had input since its last Idle
	unflushed     bool // and since its last Flush
	flushErr      error
}

// Context returns the context of the present instance.
func (b *Bolt) Context() context.Context { return b.ctx }

func (b *Bolt) callWhatIsDue() {
	if b.instance == nil && b.clock >= b.buildAt {
		b.build()
	}
	if b.instance != nil && b.tickAt != 0 && b.clock >= b.tickAt {
		_ = b.callHook("Tick", b.instance.Tick)        // reported there
		b.unflushed = b.unflushed || b.state.written() // it may have moved some of the state to the bolt's own fields
		b.clock = b.worker.now()
		period := b.component.TickEvery
		b.tickAt = b.clock + period - (b.clock-b.tickAt)%period // keep the beat, and skip what was missed
		b.flush()
	}
	if b.clock >= b.retryAt {
		b.retryAt = 0
	}
	if len(b.state.timers) > 0 {
		b.fireTimers()
	}
	if b.instance == nil {
		b.setAlarm(max(b.buildAt, 1))
	} else {
		b.setAlarm(b.tickAt)
	}
	b.setAlarm(b.retryAt)
}

func (b *Bolt) build() {
	b.ctx, b.cancel = context.WithCancel(b.worker.ctx)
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
	b.buildFailures = 0
	if b.component.TickEvery > 0 {
		b.tickAt = b.clock + b.component.TickEvery
	}
}

// discard drops an instance that has panicked, and fails what it held with cause. The chores build the next.
func (b *Bolt) discard(cause error) {
	b.closeInstance(b.instance.Close, false)
	b.cancel()
	b.instance = nil
	b.failHeld(cause)
	if b.worker.checkpointed() { // its state may be half written
		b.concludeSettled()
		b.doom(cause)
	}
	if b.count.acked != b.ackedAtPanic {
		b.panics, b.ackedAtPanic = 0, b.count.acked
	}
	if b.panics++; b.panics > 1 { // spares the server that the factory connects to; short, since all inputs wait
		b.buildAt = b.worker.now() + Backoff(b.panics-1)/10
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
		if isPanic(err) {
			b.discard(err) // any of the held inputs may be the cause, so this uses up their tries
		}
	}
	return err
}

// awaitRetry takes an outage that Execute has reported. What the call emitted stays in the input's trees.
func (b *Bolt) awaitRetry(err error) {
	if b.children != 0 {
		for _, a := range b.inputAnchors() {
			b.outbox.ack(a.Root, b.children)
		}
	}
	b.countFailures(metrics.Unavailable, 1)
	b.unusual = true
	b.outages++
	b.retryAt = b.worker.now() + Backoff(b.outages)
	b.SetProblem(subjectOutage, err)
}

// quiet is called when the task has no input to take.
func (b *Bolt) quiet() {
	if b.instance != nil && b.unidled {
		b.unidled = false
		_ = b.callHook("Idle", b.instance.Idle) // reported there
	}
	if b.upstream == flowing {
		// The markers of a drain are behind input that a full bolt does not take, until a flush makes room.
		if b.full() && b.worker.stopping.Load() && b.unflushed && b.retryAt == 0 {
			b.callFlush()
		}
		return
	}
	if b.flow == flowing {
		b.unflushed = true
	}
	if b.unflushed && b.retryAt == 0 {
		b.callFlush()
	}
	if !b.unflushed {
		b.announce(dry)
	}
}

func (b *Bolt) callFlush() {
	if b.instance == nil { // it has nothing to flush
		b.unflushed = false
		return
	}
	b.flushErr = b.callHook("Flush", b.instance.Flush)
	if IsUnavailable(b.flushErr) {
		b.outages++
		b.retryAt = b.worker.now() + Backoff(b.outages)
		b.setAlarm(b.retryAt)
		return
	}
	b.outages, b.unflushed = 0, false
	if b.flushErr != nil {
		b.failHeld(b.flushErr)
		if b.worker.checkpointed() && !IsPermanent(b.flushErr) { // what it had gathered is in no checkpoint
			b.concludeSettled()
			b.doom(b.flushErr)
		}
	}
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
