package engine

import (
	"context"
	"time"
)

// This file has the steps that a spout task takes only in a checkpointed topology. The task's loop calls them in both
// delivery modes, and each does nothing when the task has no ledger.

// resume starts a new instance at the checkpointed positions. If that fails, it closes the instance.
func (s *spoutTask[T, ID]) resume(ctx context.Context) error {
	if s.ledger == nil {
		return nil
	}
	err := Protect(func() error { return s.ledger.resume(ctx, &s.instance) })
	if err != nil {
		s.closeInstance(s.instance.Close, false)
	}
	return err
}

// awaitingCommit reports whether the task must not emit or close until a checkpoint covers all that it has emitted.
func (s *spoutTask[T, ID]) awaitingCommit() bool { return s.ledger != nil && s.ledger.wait != noWait }

// mayEmit reports whether checkpointing allows the task to emit new values.
func (s *spoutTask[T, ID]) mayEmit() bool { return !s.awaitingCommit() && !s.aligning() }

func (s *spoutTask[T, ID]) hasWatermarks() bool { return s.ledger != nil && s.ledger.timeOf != nil }

// startRound reads the wall clock once for all the values of a round.
func (s *spoutTask[T, ID]) startRound() {
	if s.hasWatermarks() {
		s.ledger.horizon = time.Now().Add(maxLead).UnixNano()
	}
}

// endRound handles the commit, the barrier and the watermark that are due after a round of emits.
func (s *spoutTask[T, ID]) endRound(readerDone bool) {
	if l := s.ledger; l != nil && readerDone && !l.exhausted && s.reader.waiting() == 0 {
		l.exhausted, l.ended = true, isEnd(s.reader.err)
		l.awaitCommit() // so that Close follows the last Ack
	}
	if s.hasWatermarks() {
		s.noteInterruptions()
	}
	if len(s.retries) == 0 {
		s.passBarrier()
	}
	if s.hasWatermarks() {
		s.watchEventTime()
	}
}

// awaitLastCheckpoint keeps passing barriers until a checkpoint in which every spout is done has been committed.
func (s *spoutTask[T, ID]) awaitLastCheckpoint() bool {
	if s.ledger == nil {
		return true
	}
	s.ledger.done = true
	s.ledger.awaitCommit()
	return s.waitUntil(s.worker.lastCommitted.Load)
}

// passBarrier handles a pending commit, and then a pending barrier. No root may be waiting to be emitted.
func (s *spoutTask[T, ID]) passBarrier() {
	l, w := s.ledger, s.worker
	if l == nil {
		return
	}
	due := s.flags.Load() & (flagCommit | flagBarrier)
	if due&flagCommit != 0 {
		s.flags.And(^flagCommit)
		s.protectAck(l.commit)
	}
	// The first checkpoint must contain the positions that a spout starts from, so it waits for Resume.
	if due&flagBarrier == 0 || !l.resumed && !w.stopping.Load() || s.aligning() || s.aborted() {
		return
	}
	s.flags.And(^flagBarrier)
	s.updateWatermark()
	s.sendBarrier()
	cut := l.cut()
	last := len(l.toAck) - 1 // earlier entries belong to abandoned checkpoints, and are already prepared
	if prepare := s.instance.prepare; prepare != nil && last >= 0 && !prepare(l.toAck[last].ids) {
		return
	}
	s.reportCut(cut)
}
