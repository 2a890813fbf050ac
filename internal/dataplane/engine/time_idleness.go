package engine

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// A partition is idle once its spout has reported it as caught up for idleAfter without a break, and it has produced
// nothing meanwhile. Silence alone proves nothing, because a partition is also silent behind the backlog of other
// partitions, under a rate limit and in an outage. So a spout without a CaughtUp method has no idle partitions, and can
// only be quiet as a whole.

const (
	// slowestPoll is the longest interval at which a silent spout is asked whether it is still caught up.
	slowestPoll = time.Second
	// never is a time that no worker's clock reaches, and that a period can be added to without overflow.
	never time.Duration = math.MaxInt64 / 2
)

// idleness is what a spout's task knows about the silence of its source.
type idleness struct {
	idleAfter, pollEvery time.Duration
	reviewAt             time.Duration // the next time at which a partition's state can change without a new value

	// expected has the partitions that TaskPartitions has named since Resume, until they produce a value.
	expected map[string]*idleState
	allIdle  bool

	// interrupted is true while the source is not being read: the spout has stopped, is in an outage or is deactivated.
	interrupted bool
	backOffs    int64         // the value of reader.backOffs, as last seen
	wasFull     bool          // the task was at its pending limit after the last round
	silentSince time.Duration // since when the task has been waiting for Next to return a value
}

// idleState says how close one partition is to being idle.
type idleState struct {
	produced   bool          // the partition has produced a value since the last review
	producedAt time.Duration // the time of the last review that found produced set
	// awaited is set while event time waits for the partition's own timestamps. That begins when Resume announces the
	// partition, or when it produces a timestamp that needs no confirmation, and ends when it is idle.
	awaited bool

	caughtUp bool
	idleAt   time.Duration // when the partition becomes idle if it stays caught up
	// due is set once idleAt has come. The task must then still take the first readUpTo values from the ring, because
	// some may belong to this partition.
	due      bool
	readUpTo int64
	idle     bool
}

// restart makes the partition hold event time back again, for all of idleAfter.
func (st *idleState) restart() { st.caughtUp, st.due, st.idle = false, false, false }

// sourcePartition is a partition that event time may have to wait for.
type sourcePartition struct {
	name string
	checkpoint.Progress
	*idleState
}

// sources yields the partitions that the task reads, and the partitions that it expects to read.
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

// noteInterruptions restarts every partition's wait for idleness if reading has been interrupted or has resumed.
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

// noteActivity restarts the silence of a source that has produced a value, or that was not asked for one because the
// task was full.
func (s *spoutTask[T, ID]) noteActivity() {
	if l := s.ledger; l.wasFull || l.stale || s.reader.waiting() > 0 {
		l.silentSince = s.clock
	}
}

// reviewIdleness updates the idleState of each partition, and returns the state of the task as a whole.
func (s *spoutTask[T, ID]) reviewIdleness() sourceState {
	l := s.ledger
	// When all partitions were idle and one produces again, the others count again too. Otherwise the first partition
	// would move event time past their values.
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

// expect sets expected to the named partitions that the task does not read yet.
//
// A partition that is caught up from the start, such as an old file, has nothing to wait for. It holds event time back
// only for a moment, in case its last value is on its way from Next to the ring.
func (l *ledger[T, ID]) expect(names []string, now time.Duration) {
	listed := map[string]bool{}
	for _, name := range names {
		if p := l.partitions[name]; p != nil && p.Next >= 0 {
			continue
		}
		listed[name] = true
		if l.expected[name] == nil {
			l.expected[name] = &idleState{caughtUp: true, idleAt: now + watermarkEvery}
		}
	}
	maps.DeleteFunc(l.expected, func(name string, _ *idleState) bool { return !listed[name] })
}
