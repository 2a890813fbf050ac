package engine

import (
	"fmt"
	"runtime/pprof"

	"github.com/petermattis/goid"

	"github.com/topo/topo/internal/base/wait"
)

// A bolt task belongs to the goroutine that holds its runLock. The task's own goroutine releases the lock only while it
// waits for input. A chained sender that finds the lock free executes its batch at once, which wakes no goroutine and
// keeps the batch in one core's cache. Otherwise the sender queues the batch as usual, so ticks, markers and retries
// need no second mechanism.

// taskLock is a mutex. It is built on a channel because synctest's fake clock does not advance while a goroutine waits
// for a sync.Mutex, and the lock's holder may be sleeping until a retry.
type taskLock chan struct{}

func (b taskLock) Lock()   { b <- struct{}{} }
func (b taskLock) Unlock() { <-b }

func (b taskLock) TryLock() bool {
	select {
	case b <- struct{}{}:
		return true
	default:
		return false
	}
}

// awaitWork waits for a wake-up, and releases runLock meanwhile. The watchdog looks for this function's name in stacks.
func (b *Bolt) awaitWork() {
	b.setActivity(b.idleActivity(), b.worker.now())
	b.runLock.Unlock()
	<-b.wake
	if !b.runLock.TryLock() {
		wait.Wake(b.wake) // the sender that holds the lock may be waiting for this wake-up
		b.runLock.Lock()
	}
	b.enter()
}

func (b *Bolt) idleActivity() activity {
	if b.full() {
		return full
	}
	return idle
}

// takeFrom executes a batch on its sender's goroutine. It returns false, and does nothing, if the bolt is not idle.
func (b *Bolt) takeFrom(sender *Task, d delivery) bool {
	if b.searching() || !b.runLock.TryLock() { // a search for a poison record must tell the two tasks' calls apart
		return false
	}
	defer b.runLock.Unlock()
	if !b.inbox.empty() || b.full() || !b.canExecute() || b.restoreCause != nil || b.flags.Load() != 0 {
		return false
	}
	b.enter()
	began := b.worker.now()
	sender.setActivity(blocked, began)
	inRuntime := sender.inRuntime.Swap(true)
	pprof.SetGoroutineLabels(b.labels)

	b.clock, b.waited = began, false
	ok := b.take(d) && b.restoreCause == nil
	if ok {
		b.pause()
	}
	if !ok || b.waited { // the call may have consumed a wake-up that the task's own goroutine needs
		wait.Wake(b.wake)
	}

	now := b.worker.now()
	b.setActivity(b.idleActivity(), now)
	pprof.SetGoroutineLabels(sender.labels)
	sender.inRuntime.Store(inRuntime)
	sender.setActivity(busy, now)
	if above, ok := sender.executor.(*Bolt); ok {
		above.timing.began += now - began
	}
	return true
}

// enter records the calling goroutine as the one on which the bolt's methods run.
func (b *Bolt) enter() { b.goroutine.Store(goid.Get()) }

// onOwnGoroutine reports whether the caller is within one of the bolt's methods.
func (b *Bolt) onOwnGoroutine() bool { return goid.Get() == b.goroutine.Load() }

// refuseGoroutine stops the worker, because a goroutine other than the bolt's has done the described action.
func (b *Bolt) refuseGoroutine(description string) {
	b.worker.abort(fmt.Errorf("%s %s from another goroutine, which only its own methods may do: "+
		"have the goroutine pass its result back over a channel, and take it from there in Execute, Tick and Flush", b, description))
}
