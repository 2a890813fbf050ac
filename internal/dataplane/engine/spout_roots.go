package engine

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
)

// root is a value that a spout has returned. It is kept until its tree is complete.
type root[T, ID any] struct {
	readResult[T, ID]
	order     uint64 // the value's sequence number in the spout's output
	origin    uint64 // see deadletter_origin.go
	takenAt   time.Duration
	emittedAt time.Duration // when the present attempt was emitted
	tries     int32         // failures that count towards MaxTries
	failures  int32         // all failures, for the back-off
	// letter is set once the root has used up its tries, if a bolt subscribes to dead letters. It is then emitted in
	// place of the value.
	letter *deadletter.Letter
}

// takeReadings emits the values in the ring, until a receiver's credit runs out.
func (s *spoutTask[T, ID]) takeReadings() {
	r := s.reader
	taken := r.taken.Load()
	end := min(r.written.Load(), taken+maxBatch)
	s.emitAll(func() int {
		if taken == end || s.awaitingCommit() {
			return -1
		}
		slot := s.slab.Reserve()
		if slot == len(s.roots) {
			s.roots = append(s.roots, root[T, ID]{})
		}
		from, to := r.slot(taken), &s.roots[slot]
		to.readResult, to.order, to.takenAt = *from, s.count.emitted, s.clock
		s.tookBytes += from.bytes
		*from = readResult[T, ID]{}
		taken++
		s.count.emitted++
		return slot
	})
	if count := taken - r.taken.Load(); count > 0 {
		s.ages.enter(s.clock, int(count))
		s.count.tookAt = s.clock
	}
	r.advance(taken, s.clock)
}

// emitAll emits the root in each slot that next returns, until next returns -1 or the task is blocked. A panic, for
// example in a key function, fails the root that caused it.
func (s *spoutTask[T, ID]) emitAll(next func() int) {
	searching := s.searching()
	emit := func() error {
		for !s.blocked() {
			slot := next()
			if slot < 0 {
				break
			}
			r := &s.roots[slot]
			r.emittedAt = s.clock
			s.root, s.children = s.slab.Begin(slot), 0
			var err error
			switch {
			case r.letter != nil:
				s.edges = acker.Edges(s.random.Next())
				err = s.routeLetter(*r.letter)
			case searching:
				err = s.routeGuarded(r)
			case s.locate == nil:
				err = s.out.routeRoot(&r.value, r.bytes)
			default:
				err = s.routeLocated(r)
			}
			if err != nil {
				s.slab.Fail(s.root)
				s.deadLetter(slot, err)
			} else if s.slab.Ack(s.root, s.children) { // the stream has no subscriber
				s.countComplete(slot)
				s.release(slot)
			}
		}
		return nil
	}
	for err := Protect(emit); err != nil && !s.aborted(); err = Protect(emit) {
		s.journal.withdraw()
		s.noteError(err)
		s.fail(failure{root: s.root, counted: true, reason: fmt.Sprintf("%s: %s", s, errorText(err))}, metrics.Panic)
		if s.aborted() {
			return
		}
	}
}

// routeLocated emits a root that has a position. With state it goes to all of its subscribers, or to none.
func (s *spoutTask[T, ID]) routeLocated(r *root[T, ID]) error {
	at := s.locate(&r.value, &r.id)
	r.origin = s.originAt(at, &r.id)
	s.edges = acker.Edges(r.origin)
	if r.origin == 0 {
		s.edges = acker.Edges(s.random.Next())
	}
	if s.ledger != nil {
		s.ledger.admit(r, at)
	}
	if s.ledger == nil || !s.out.fansOut() {
		return s.out.routeRoot(&r.value, r.bytes)
	}
	s.journal.begin()
	s.journal.strict = true
	err := s.out.routeRoot(&r.value, r.bytes)
	s.journal.commit()
	return err
}

func (s *spoutTask[T, ID]) readMail() {
	s.mailbox.collect(&s.mail)
	for acks := s.mail.acks; len(acks) > 0; {
		acks = s.applyAcks(acks)
	}
	for _, f := range s.mail.failures {
		s.fail(f, metrics.Downstream)
	}
	if s.mail.lost {
		lost := 0
		for r := range s.slab.Live() {
			s.slab.Fail(r)
			s.retryAt(r.Slot(), s.clock)
			lost++
		}
		if lost > 0 {
			s.countFailures(metrics.Lost, lost)
			s.log.Warn("a stream between workers broke; replaying the pending roots", "roots", lost)
		}
	}
}

// applyAcks folds acks into their trees, and acks the completed roots to the spout. If the spout's Ack method panics,
// it returns the remaining acks.
func (s *spoutTask[T, ID]) applyAcks(acks []acker.Anchor) (rest []acker.Anchor) {
	i := 0
	defer func() {
		if p := recover(); p != nil {
			s.ackPanicked(recovered(p))
			rest = acks[i+1:]
		}
	}()
	for ; i < len(acks); i++ {
		if a := acks[i]; s.slab.Ack(a.Root, a.Edges) {
			s.countComplete(a.Root.Slot())
			s.instance.Ack(s.forget(a.Root.Slot()))
		}
	}
	return nil
}

func (s *spoutTask[T, ID]) countComplete(slot int) {
	if s.roots[slot].letter == nil {
		s.count.acked++
	} else {
		s.count.deadLettered++
	}
}

// forget frees a root's slot, and returns the id to ack.
func (s *spoutTask[T, ID]) forget(slot int) ID {
	r := &s.roots[slot]
	id := r.id
	s.ages.leave(r.takenAt, s.clock)
	s.acked.tuples++
	s.acked.bytes += r.bytes
	*r = root[T, ID]{}
	s.slab.Release(slot)
	return id
}

// release forgets and acks one root. The hot path uses applyAcks instead.
func (s *spoutTask[T, ID]) release(slot int) { s.protectAck(func() { s.instance.Ack(s.forget(slot)) }) }

// protectAck runs a function that calls the spout's Ack or AckBatch, and survives a panic in it.
func (s *spoutTask[T, ID]) protectAck(ack func()) {
	defer func() {
		if p := recover(); p != nil {
			s.ackPanicked(recovered(p))
		}
	}()
	ack()
}

// ackCompleted passes the ids that have completed in this round to AckBatch, if the spout has it.
func (s *spoutTask[T, ID]) ackCompleted() {
	if len(s.completed) == 0 {
		return
	}
	s.protectAck(func() { s.instance.AckBatch(s.completed) })
	clear(s.completed)
	s.completed = s.completed[:0]
}

func (s *spoutTask[T, ID]) ackPanicked(err error) {
	s.broken = fmt.Errorf("in Ack: %w", err)
	s.noteError(s.broken)
}
