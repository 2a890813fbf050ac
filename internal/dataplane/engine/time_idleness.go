package engine

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// A partition is idle once its spout has said for idleAfter, without a break, that it is caught up, and it has given
// nothing meanwhile. Silence alone proves nothing: a partition is also silent behind a backlog of the others, under a
// rate limit and in an outage. So a spout that cannot say has no idle partitions, and is only ever quiet as a whole.

const (
	// slowestPoll is how often a spout that gives nothing is asked whether it is still caught up.
	slowestPoll = time.Second
	// never is a time that no worker's clock reaches, and that a period can still be added to.
	never time.Duration = math.MaxInt64 / 2
)

// idleness is what a spout's task knows about the silence of its source.
type idleness struct {
	idleAfter, pollEvery time.Duration
	reviewAt             time.Duration // when the clock alone may change something

	// expected has the partitions that the spout has named since its Resume, until they give a value.
	expected map[string]*idleState
	allIdle  bool

	// interrupted is true while the source is not being read: the spout has stopped, is in an outage or is deactivated.
	interrupted bool
	backOffs    int64         // the reader's count, as last seen
	wasFull     bool          // the task was at its pending limit after the last round
	silentSince time.Duration // since when Next has been called and has not returned
}

// standing is how close one partition is to being idle.
type idleState struct {
	produced   bool          // it has given a value since the last review
	producedAt time.Duration // the review that last found so
	// awaited is set while event time waits for the partition's own times: from when Resume announces it, or it gives
	// a time that it can confirm by itself, until it is idle.
	awaited bool

	caughtUp bool
	idleAt   time.Duration // if it stays caught up
	// Once idleAt has come, the task must still take what the reader had read by then, which may be this partition's.
	due      bool
	readUpTo int64
	idle     bool
}

// restart has the partition hold event time again, for all of idleAfter.
func (st *idleState) restart() { st.caughtUp, st.due, st.idle = false, false, false }

// source is a partition that event time may have to wait for.
type sourcePartition struct {
	name string
	checkpoint.Progress
	*idleState
}

// sources yields the partitions that the task reads, and those that it expects to.
func (l *ledger[T, ID]) sources() iter.Seq[sourcePartition] {
	return func(yield func(sourcePartition) bool) {
		for name, p := range l.partitions {
			if p.Next >= 0 && !yield(sourcePartition{name, p.Progress, &p.idleState}) {
				return
			}
		}
		for name, st := range l.expected {
			if !yield(sourcePartition{name, l.saved[name].Progress, st}) {
				return
			}
		}
	}
}

// noteInterruptions starts all waiting for idleness afresh if the source has not been read without a break.
func (s *spoutTask[T, ID]) noteInterruptions() {
	l, r := s.ledger, s.reader
	backOffs := r.backOffs.Load()
	interrupted := backOffs%2 == 1 || r.done.Load() || s.broken != nil || s.worker.paused.Load()
	if interrupted != l.interrupted || backOffs != l.backOffs {
		l.interrupted, l.backOffs = interrupted, backOffs
		l.silentSince, l.reviewAt = s.clock, s.clock
		for p := range l.sources() {
			p.restart()
		}
	}
	s.noteActivity()
}

// noteActivity ends the silence of a source that has given a value, or that was not asked for one.
func (s *spoutTask[T, ID]) noteActivity() {
	if l := s.ledger; l.wasFull || l.stale || s.reader.waiting() > 0 {
		l.silentSince = s.clock
	}
}

// reviewIdleness brings the standing of each partition up to date, and returns the state of the task as a whole.
func (s *spoutTask[T, ID]) reviewIdleness() sourceState {
	l := s.ledger
	// The first partition to return from a general silence must not run away with the time.
	if l.allIdle && l.stale {
		for _, p := range l.partitions {
			p.restart()
		}
	}
	for p := range l.sources() {
		if p.produced {
			p.restart()
			p.produced, p.producedAt = false, s.clock
			p.awaited = p.awaited || p.Ahead[0] == 0
		}
	}
	l.allIdle, l.reviewAt = false, never
	if l.interrupted {
		return sourceActive
	}
	s.noteActivity() // the round may have been long, as when the task has run a chained bolt
	if err := Protect(s.pollSpout); err != nil {
		s.broken = fmt.Errorf("in CaughtUp or TaskPartitions: %w", err)
		s.noteError(s.broken)
		s.noteInterruptions()
		return sourceActive
	}

	l.allIdle = true
	for p := range l.sources() {
		l.allIdle = l.allIdle && p.idle
	}
	switch quietAt := l.silentSince + l.idleAfter; {
	case l.allIdle && s.reader.waiting() == 0:
		return sourceIdle
	case s.instance.CaughtUp != nil:
	case s.clock >= quietAt:
		return sourceQuiet
	default:
		l.reviewAt = min(l.reviewAt, quietAt)
	}
	return sourceActive
}

// pollSpout asks the spout which partitions it has, and which of them are caught up.
func (s *spoutTask[T, ID]) pollSpout() error {
	l := s.ledger
	if s.instance.TaskPartitions != nil {
		l.expect(s.instance.TaskPartitions(), s.clock)
		l.reviewAt = s.clock + l.pollEvery
	}
	if s.instance.CaughtUp == nil {
		return nil
	}
	l.reviewAt = s.clock + l.pollEvery
	for p := range l.sources() {
		if !s.instance.CaughtUp(p.name) {
			p.restart()
			continue
		}
		if !p.caughtUp {
			p.caughtUp, p.idleAt = true, s.clock+l.idleAfter
		}
		if s.clock < p.idleAt {
			l.reviewAt = min(l.reviewAt, p.idleAt)
			continue
		}
		if !p.due {
			p.due, p.readUpTo = true, s.reader.written.Load()
		}
		p.idle = s.reader.taken.Load() >= p.readUpTo
		p.awaited = p.awaited && !p.idle
	}
	return nil
}

// expect makes the named partitions that the task does not read yet the expected ones.
//
// One that is caught up from the start, such as an old file, has nothing to wait for. It holds event time just for a
// moment, in case its last value is on its way from Next to the ring.
func (l *ledger[T, ID]) expect(names []string, now time.Duration) {
	var listed map[string]bool
	for _, name := range names {
		if p := l.partitions[name]; p != nil && p.Next >= 0 {
			continue
		}
		if listed == nil {
			listed = map[string]bool{}
		}
		listed[name] = true
		if l.expected[name] == nil {
			l.expected[name] = &idleState{caughtUp: true, idleAt: now + watermarkEvery}
		}
	}
	maps.DeleteFunc(l.expected, func(name string, _ *idleState) bool { return !listed[name] })
}
