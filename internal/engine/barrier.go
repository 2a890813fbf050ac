package engine

import (
	"fmt"

	"github.com/topo/topo/internal/wait"
)

// Barriers are aligned by their senders. A task that has sent one sends nothing more until each of its receivers has
// heard from all its other senders too. So a receiver never has to put input aside, which would hold credit that
// another sender needs to reach its own barrier. One barrier is under way at a time, so they carry no numbers.

// sendBarrier sends a barrier behind all that the task has emitted.
func (t *Task) sendBarrier() {
	w := t.worker
	t.flushEmitters(w.now())
	t.unaligned.Store(int32(len(w.layout.receivers(t.component))))
	t.broadcast(delivery{kind: deliversBarrier, sender: t.id}, appendFrame(nil, frameBarrier, 0, t.id))
}

// broadcast gives a marker to the task's receivers: as it is in this worker, and as a frame to the others.
func (t *Task) broadcast(marker delivery, frame []byte) {
	w := t.worker
	w.deliverMarker(marker)
	for worker := range workersOf(w.layout.receivers(t.component)) {
		if worker != w.cfg.Self {
			w.peers[worker].sendFrame(frame)
		}
	}
}

// aligning reports whether the task must still hold back its output.
func (t *Task) aligning() bool { return t.unaligned.Load() > 0 }

// release tells a receiver's senders in this worker that it has all its barriers.
func (w *Worker) release(receiver seat) {
	for _, s := range w.layout.senders(receiver.component) {
		if t := w.tasks[s.id]; t != nil && t.unaligned.Add(-1) == 0 {
			wait.Wake(t.wake)
		}
	}
}

// takeBarrier counts a barrier. At the last, the bolt settles all its inputs, passes the barrier on, and takes its
// snapshot. It returns false if the run is cut short.
func (b *Bolt) takeBarrier() bool {
	w := b.worker
	if b.barriers++; b.barriers < b.upstream.size() {
		return true
	}
	b.barriers = 0
	w.release(b.seat)
	for worker := range workersOf(w.layout.senders(b.component)) {
		if worker != w.cfg.Self {
			w.peers[worker].sendFrame(appendFrame(nil, frameAligned, 0, b.id))
		}
	}

	if !b.waitUntil(b.settleAll) {
		return false
	}
	if b.flush(); b.aborted() { // which may have left dead letters unwritten
		return false
	}
	b.sendBarrier()
	cut := Cut{Component: b.component.Name, Done: true}
	if err := Protect(func() error { return b.snapshot(&cut) }); err != nil {
		w.abort(fmt.Errorf("%s cannot take a checkpoint: %w", b, err))
		return false
	}
	w.cfg.Attempt.Cut(cut)

	b.excused.Store(true)
	for b.aligning() && !b.aborted() {
		b.await(blocked)
	}
	b.excused.Store(false)
	return !b.aborted()
}

// settleAll flushes the bolt, and reports whether all that its inputs have caused is now in its state or sent on.
func (b *Bolt) settleAll() bool {
	b.quiet()
	if b.unflushed && b.retryAt == 0 {
		b.callFlush()
	}
	b.concludeSettled()
	return b.doomed == nil && !b.unflushed && b.holds.len() == 0
}
