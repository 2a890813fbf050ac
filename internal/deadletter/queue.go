package deadletter

import (
	"context"
	"errors"
)

// A Queue is one reader's view of the letters that wait for a replay. It belongs to one goroutine.
type Queue struct {
	store   string
	listed  []segmentName // the segments of the last listing that q has not yet tried to claim
	skipped map[segmentName]bool

	timeline   *Timeline // nil without state
	trialStamp *Stamp    // set by During
	known      timelines
	seen       map[recordKey]bool // the records that Next has read since the queue was last empty
}

// NewQueue returns the queue of the store in dir, for a topology without state.
func NewQueue(dir string) *Queue {
	return &Queue{store: dir, skipped: map[segmentName]bool{}, seen: map[recordKey]bool{}}
}

// In makes q the queue of one attempt of a topology with state, and returns q.
func (q *Queue) In(attempt Timeline) *Queue {
	q.timeline = &attempt
	return q
}

// During is for a revision without state that is on trial after a revision with state. A rollback would undo the
// moment s, so the letters replayed from now on are stamped with s and kept. Letters that were written at s are not
// kept, since the rollback reads their inputs again. s may be nil.
func (q *Queue) During(s *Stamp) { q.trialStamp = s }

// Skip makes q ignore the claim's segment from now on.
func (q *Queue) Skip(c *Claim) { q.skipped[c.name] = true }

// Claim claims the oldest unclaimed segment. It returns nil if there is none.
func (q *Queue) Claim() (*Claim, error) {
	if c, err := q.claimListed(); c != nil || err != nil {
		return c, err
	}
	var err error
	if q.listed, err = segments(QueueDir(q.store)); err != nil {
		return nil, err
	}
	if len(q.listed) == 0 {
		q.seen = map[recordKey]bool{}
		return nil, nil
	}
	if q.known, err = loadTimelines(q.store); err != nil {
		return nil, err
	}
	return q.claimListed()
}

func (q *Queue) claimListed() (c *Claim, err error) {
	if len(q.listed) == 0 {
		return nil, nil
	}
	dir := QueueDir(q.store)
	err = locked(dir, func() (err error) { // so that no segment is replaced between being locked and being opened
		for ; len(q.listed) > 0 && c == nil && err == nil; q.listed = q.listed[1:] {
			if !q.skipped[q.listed[0]] {
				c, err = tryClaim(dir, q.listed[0])
			}
		}
		return err
	})
	if c != nil {
		c.queue = q
	} else {
		q.listed = nil
	}
	return c, unlessGone(err)
}

// eachUnclaimed calls f for each unclaimed segment in the queue of the store in dir, and holds its claim during the
// call.
func eachUnclaimed(ctx context.Context, dir string, f func(*Claim) error) error {
	queue := NewQueue(dir)
	for ctx.Err() == nil {
		c, err := queue.Claim()
		if c == nil {
			return err
		}
		queue.Skip(c)
		if err := errors.Join(err, f(c), c.abandon()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Claimed reports whether some segment in the queue of the store in dir is claimed.
func Claimed(dir string) (claimed bool, err error) {
	queue := QueueDir(dir)
	err = locked(queue, func() error { // workers claim under this lock, so these brief claims never block them
		names, err := segments(queue)
		for i := 0; i < len(names) && err == nil && !claimed; i++ {
			var c *Claim
			if c, err = tryClaim(queue, names[i]); c != nil {
				err = c.abandon()
			}
			claimed = c == nil && err == nil
		}
		return err
	})
	return claimed, unlessGone(err)
}

// QueueSpout is the name of the built-in spout with which each worker replays its host's queue of dead letters. No declared
// component can have this name.
const QueueSpout = "(replay)"
