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

// startRound reports whether checkpoints let a spout's task emit new values.
func (s *spoutTask[T, ID]) startRound() bool {
	l := s.ledger
	if l != nil && l.timeOf != nil {
		l.startRound(s.clock)
	}
	return l == nil || l.wait == noWait && !s.aligning()
}

// endRound sees to barriers and watermarks, and reports whether the task, if it is active, may go on emitting.
func (s *spoutTask[T, ID]) endRound(active bool) bool {
	l, limit := s.ledger, s.reader.limit
	if len(s.retries) == 0 && len(s.lettered) == 0 {
		s.passBarrier()
	}
	taking := active && l.wait == noWait && !s.aligning()
	if l.timeOf != nil {
		if s.clock >= l.tellAt {
			s.tellWatermark()
		}
		l.listening = taking && !s.blocked() && s.slab.Len() < limit.tuples && l.bytes-s.acked.bytes < limit.bytes
		if l.listening && (!l.allIdle || !s.told.idle) {
			s.setAlarm(l.tellAt)
		}
	}
	return taking
}

// passBarrier has a spout's task act on a commit and on a barrier, in that order, if they are due. It must have no
// root that waits to be emitted or to be written as a dead letter.
func (s *spoutTask[T, ID]) passBarrier() {
	l, w := s.ledger, s.worker
	due := s.attention.Load() & (flagCommit | flagBarrier)
	if due&flagCommit != 0 {
		s.attention.And(^flagCommit)
		if err := Protect(l.commit); err != nil {
			s.ackPanicked(err)
		}
	}
	// A first checkpoint must have the positions that a spout starts from.
	if due&flagBarrier == 0 || !l.resumed && !w.stopping.Load() || s.aligning() || s.aborted() {
		return
	}
	s.attention.And(^flagBarrier)
	s.tellWatermark()
	s.sendBarrier()
	w.cfg.Attempt.Cut(l.cut())
}
