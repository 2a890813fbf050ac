package engine

import (
	"runtime/pprof"

	"github.com/topo/topo/internal/base/wait"
)

// A bolt's task belongs to whoever has its baton. The task's own goroutine lets go of that only while it waits for
// input. A chained sender that finds it free executes its batch at once, which wakes nobody and keeps the batch in one
// core's cache. One that does not queues the batch as usual, so ticks, markers and retries need no second mechanism.

// baton is a lock. It is a channel because a fake clock stands still while a goroutine waits for a mutex, and a sender
// that has the baton may be waiting for a retry.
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

// rest waits for work, and leaves the baton free meanwhile.
func (b *Bolt) awaitWork() {
	b.setActivity(b.idleActivity(), b.worker.now())
	b.runLock.Unlock()
	<-b.wake
	if !b.runLock.TryLock() {
		wait.Wake(b.wake) // the sender that has the baton may be waiting for this very signal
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

// takeFrom executes a batch on its sender's goroutine, and reports whether the bolt was free to.
func (b *Bolt) takeFrom(sender *Task, d delivery) bool {
	if b.searching() || !b.runLock.TryLock() { // a search must tell the calls apart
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
	if !ok || b.waited { // it has used up a signal that the task's own goroutine may need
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
