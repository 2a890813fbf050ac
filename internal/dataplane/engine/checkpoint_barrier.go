package engine

import (
	"fmt"

	"github.com/topo/topo/internal/base/wait"
)

// Barriers are aligned by their senders. A task that has sent a barrier sends nothing more until each junction below it
// has the barriers of all its senders, and has put the barrier in its bolts' inboxes. So a bolt never has to buffer
// input, which would hold credit that another sender needs to reach its own barrier. Only one barrier is in flight at a
// time, so barriers carry no numbers.

// sendBarrier sends a barrier behind all that the task has emitted.
func (t *Task) sendBarrier() {
	w := t.worker
	t.flushEmitters(w.now())
	t.unaligned.Store(int32(t.vertex.junctions))
	w.mergeBarrier(t.placement)
	w.sendFrame(t.vertex.receiverWorkers, frameBarrier, nil, t.id)
}

// aligning reports whether the task must still hold back its output.
func (t *Task) aligning() bool { return t.unaligned.Load() > 0 }

// mergeBarrier passes a sender's barrier to its receivers in this worker. When a receiver has all its barriers, its
// senders are released.
func (w *Worker) mergeBarrier(sender placement) {
	for _, j := range w.junctionsBelow[sender.vertex.number] {
		if j.countBarrier() {
			w.release(j.vertex)
			w.sendFrame(j.vertex.senderWorkers, frameAligned, nil, j.vertex.number)
		}
	}
}

// release tells a component's senders in this worker that one of its junctions has all its barriers.
func (w *Worker) release(receiver *vertex) {
	for _, sender := range receiver.senders {
		for _, t := range w.tasksOf[sender.number] {
			if t.unaligned.Add(-1) == 0 {
				wait.Wake(t.wake)
			}
		}
	}
}

// takeBarrier settles all the bolt's inputs, passes the barrier on, and takes the snapshot. It returns false if the run
// is cut short.
func (b *Bolt) takeBarrier() bool {
	w := b.worker
	if !b.waitUntil(b.settleAll) {
		return false
	}
	b.flush()
	if b.aborted() {
		return false
	}
	b.sendBarrier()
	cut := Cut{Component: b.component.Name, Done: true}
	if err := Protect(func() error { return b.snapshot(&cut) }); err != nil {
		w.abort(fmt.Errorf("%s cannot take a checkpoint: %w", b, err))
		return false
	}
	b.reportCut(cut)

	b.inRuntime.Store(true)
	for b.aligning() && !b.aborted() {
		b.await(blocked)
	}
	b.inRuntime.Store(false)
	return !b.aborted()
}

// settleAll flushes the bolt, and reports whether every effect of its inputs is now in its state or sent downstream.
func (b *Bolt) settleAll() bool {
	b.onIdle()
	if b.needsFlush && b.retryAt == 0 {
		b.callFlush()
	}
	b.finishSettled()
	b.freezeParked()
	return b.restoreCause == nil && !b.needsFlush && b.holds.len() == 0 && b.eventTimeSettled() && b.saveParked()
}
