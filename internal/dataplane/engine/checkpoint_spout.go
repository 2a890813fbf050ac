package engine

// startRound reports whether checkpoints let a spout's task emit new values.
func (s *spoutTask[T, ID]) startRound() bool {
	l := s.ledger
	if l != nil && l.timeOf != nil {
		l.startRound()
	}
	return l == nil || l.wait == noWait && !s.aligning()
}

// endRound sees to barriers and watermarks, and reports whether the task, if it is active, may go on emitting.
func (s *spoutTask[T, ID]) endRound(active bool) bool {
	l := s.ledger
	if l.timeOf != nil {
		s.noteInterruptions()
	}
	if len(s.retries) == 0 {
		s.passBarrier()
	}
	if l.timeOf != nil {
		s.watchEventTime()
	}
	return active && l.wait == noWait && !s.aligning()
}

// passBarrier has a spout's task act on a commit and on a barrier, in that order, if they are due. It must have no
// root that waits to be emitted.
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
	if !s.ackLettered(true) {
		return
	}
	s.tellWatermark()
	s.sendBarrier()
	cut := l.cut()
	last := len(l.toAck) - 1 // any before it are of checkpoints that were given up, and have been prepared
	if prepare := s.instance.prepare; prepare != nil && last >= 0 && !prepare(l.toAck[last].ids) {
		return
	}
	s.cutLetters(&cut)
	w.cfg.Attempt.Cut(cut)
}
