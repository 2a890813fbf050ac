package engine

import (
	"container/heap"
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
)

// DefaultMaxTries is how often a root may fail before it is dead-lettered.
const DefaultMaxTries = 5

// replayDue emits the roots whose back-off is over. They are already pending, so the pending limit does not hold them
// up.
func (s *spoutTask[T, ID]) replayDue() {
	if len(s.retries) == 0 {
		return
	}
	s.emitAll(func() int {
		if len(s.retries) == 0 || s.retries[0].due > s.clock {
			return -1
		}
		slot := heap.Pop(&s.retries).(rootRetry).slot
		if s.roots[slot].letter == nil {
			s.count.replayed++
		}
		return slot
	})
}

// fail ends a root's try. It schedules a replay after a back-off, or dead-letters a root that has used up its
// tries. This is how a topology without state retries; with state, bolts retry their own inputs (bolt_retry.go).
func (s *spoutTask[T, ID]) fail(f failure, cause string) {
	wasLive := s.slab.Fail(f.root)
	if !wasLive {
		return
	}
	slot := f.root.Slot()
	r := &s.roots[slot]
	s.count.failed++
	s.countFailures(cause, 1)
	if s.worker.checkpointed() { // bolts retry in place, so this is a panic in a key or a time function
		s.deadLetter(slot, fmt.Errorf("the spout could not emit it: %s", f.reason))
		return
	}
	r.failures++
	if f.counted {
		r.tries++
	}
	if int(r.tries) < s.component.maxTries() {
		s.retryAt(slot, s.clock+Backoff(int(r.failures)))
		return
	}
	s.deadLetter(slot, fmt.Errorf("try %d, the last, failed in %s", r.tries, f.reason))
}

// deadLetter gives up on a root. If a bolt subscribes to dead letters, the dead letter gets its own tree and its own
// tries, and goes to the local store only if it uses those up too.
func (s *spoutTask[T, ID]) deadLetter(slot int, cause error) {
	r := &s.roots[slot]
	switch {
	case r.letter != nil:
		s.keepRoot(slot, s.amend(*r.letter, cause))
	case s.letterOut == nil:
		s.keepRoot(slot, s.newLetter(s.component.Streams[0], r.value, r.origin, cause))
	default:
		r.letter, r.tries, r.failures = new(s.newLetter(s.component.Streams[0], r.value, r.origin, cause)), 0, 0
		s.retryAt(slot, s.clock)
	}
}

var errTimedOut = errors.New("the tree was not complete within the message time-out")

// expire fails the trees that have outlived the message time-out, if there is one. It scans four times in each time-out
// period.
func (s *spoutTask[T, ID]) expire() {
	timeout := s.component.MessageTimeout
	if timeout == 0 || s.clock < s.expireAt {
		return
	}
	for r := range s.slab.Live() {
		if s.clock-s.roots[r.Slot()].emittedAt >= timeout {
			s.noteError(errTimedOut)
			s.fail(failure{root: r}, metrics.Timeout) // a slow record is not a bad record, so this uses up no try
		}
	}
	s.expireAt = s.clock + timeout/4
}

func (s *spoutTask[T, ID]) retryAt(slot int, at time.Duration) {
	heap.Push(&s.retries, rootRetry{schedule{at, s.roots[slot].order}, slot})
}

// rootRetry is a root that waits for its replay.
type rootRetry struct {
	schedule
	slot int
}
