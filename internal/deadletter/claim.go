package deadletter

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
)

// A replayState says how far the replay of one letter has come.
type replayState uint8

const (
	inFlight     replayState = iota // Next has returned it
	done                            // it has had its effect
	redundant                       // it is void, or a second copy of a record
	takenByOther                    // another worker has taken it, in this attempt or a later one
)

// A Claim is a lock on one segment of a queue, so that only one worker replays it. The letters stay on disk until
// Release, so a crash loses none. Its methods must not be called concurrently.
type Claim struct {
	queue   *Queue
	dir     string
	name    segmentName
	lock    *flock.Flock
	scanner *scanner

	letters []replayState // for each letter that has been read, in order
	keys    map[recordKey]bool
	stamped int // how many leading letters Stamp has covered
	waiting int // how many letters are in flight

	ended, damaged bool
}

func tryClaim(queue string, name segmentName) (*Claim, error) {
	lock := flock.New(name.path(queue), flock.SetFlag(os.O_RDONLY))
	if free, err := lock.TryLock(); !free {
		return nil, unlessGone(err)
	}
	scanner, err := openScanner(queue, name)
	if err != nil {
		return nil, errors.Join(unlessGone(err), lock.Unlock())
	}
	return &Claim{dir: queue, name: name, lock: lock, scanner: scanner, keys: map[recordKey]bool{}}, nil
}

// Name is the segment's file name.
func (c *Claim) Name() string { return c.name.String() }

// Next returns the next letter to replay and its index, or io.EOF. After any other error, reading can go on.
func (c *Claim) Next() (l Letter, index int, err error) {
	for {
		if l, err = c.scanner.next(); errors.Is(err, errEnd) {
			c.ended = true
			return l, 0, io.EOF
		} else if err != nil {
			c.damaged = true
			return l, 0, err
		}
		p := c.queue.classify(&l)
		c.letters, c.keys[l.key()] = append(c.letters, p), true
		if p == inFlight {
			c.waiting++
			l.Replayed = nil
			return l, len(c.letters) - 1, nil
		}
	}
}

// classify decides whether a queued letter must be replayed, from its stamps and from the records that q has seen.
func (q *Queue) classify(l *Letter) replayState {
	t := q.timeline
	if q.seen[l.key()] || q.known.Void(l.Written) || t != nil && t.Void(l.Written) {
		return redundant
	}
	q.seen[l.key()] = true
	switch {
	case t == nil || !t.has(l.Replayed) || t.Void(l.Replayed):
		return inFlight
	case l.Replayed.Moment.Attempt >= t.Now.Attempt:
		return takenByOther
	}
	return done // a checkpoint has its effect, but a crash came before the release
}

// Done records that a letter has had its effect. With state, that means that a committed checkpoint has the effect.
func (c *Claim) Done(index int) {
	c.letters[index] = done
	c.waiting--
}

// Waiting returns the number of letters that Next has returned and that are not done.
func (c *Claim) Waiting() int { return c.waiting }

// Stamp records in the segment that the letters up to and including the index through were replayed at s. It must be
// called before the checkpoint with their effect is taken. After a crash, the stamp then shows whether the restored
// checkpoint has that effect.
func (c *Claim) Stamp(through int, s *Stamp) error {
	if through < c.stamped {
		return nil
	}
	index := -1
	stamp := rewriter{dir: c.dir, decide: func(l *Letter) action {
		index++
		if c.stamped <= index && index <= through && c.letters[index] == inFlight {
			l.Replayed = s
		}
		return keep
	}}
	return locked(c.dir, func() error {
		_, err := stamp.rewriteLocked(c.name, wholeSegment)
		// The claim is a lock on the file, which has been replaced.
		err = errors.Join(err, c.lock.Unlock())
		if _, lockErr := c.lock.TryLock(); err != nil || lockErr != nil {
			return errors.Join(err, lockErr)
		}
		c.stamped = through + 1
		return nil
	})
}

// Release removes the letters that are done from the queue, and gives up the claim. With state they move to
// ReplayedDir, in case an earlier checkpoint is restored.
func (c *Claim) Release() error {
	if slices.Contains(c.letters, takenByOther) {
		c.queue.Skip(c)
	}
	err := c.dropOriginals()
	if err == nil {
		err = locked(c.dir, c.removeDone)
	}
	return errors.Join(err, c.abandon())
}

// dropOriginals deletes the copies of this segment's records that a crash in Enqueue has left in the store. They would
// otherwise be replayed a second time.
func (c *Claim) dropOriginals() error {
	store := c.queue.store
	names, err := segments(store)
	originals := rewriter{dir: store, decide: dropping(func(l Letter) bool { return c.keys[l.key()] })}
	for _, name := range names {
		if err == nil && name.start == c.name.start && name.serial == c.name.serial {
			_, err = originals.rewrite(name)
		}
	}
	return err
}

// removeDone rewrites the segment without the letters that are done or redundant. The caller holds the queue's lock.
func (c *Claim) removeDone() error {
	s := rewriter{dir: c.dir}
	trialStamp := c.queue.trialStamp
	if c.queue.timeline != nil || trialStamp != nil {
		s.moveTo = ReplayedDir(c.queue.store)
	}
	if trialStamp == nil && c.ended && !c.damaged && !slices.ContainsFunc(c.letters, func(p replayState) bool { return p != done }) {
		return c.removeWhole(s.moveTo)
	}
	index := -1
	s.decide = func(l *Letter) action {
		index++
		switch {
		case index >= len(c.letters):
			return keep
		case c.letters[index] == done && trialStamp != nil:
			if w := l.Written; w != nil && w.Timeline == trialStamp.Timeline && w.Moment == trialStamp.Moment {
				return drop
			}
			l.Replayed = trialStamp
			return move
		case c.letters[index] == done && c.queue.timeline != nil:
			return move
		case c.letters[index] == done, c.letters[index] == redundant:
			return drop
		}
		return keep
	}
	_, err := s.rewriteLocked(c.name, wholeSegment)
	return err
}

// removeWhole moves the segment to the folder moveTo, or deletes the segment if moveTo is "".
func (c *Claim) removeWhole(moveTo string) error {
	path := c.name.path(c.dir)
	if moveTo == "" {
		return durable.Remove(path)
	}
	if err := durable.MkdirAll(moveTo); err != nil {
		return err
	}
	// The rename needs no sync. If a crash undoes it, the stamps still show that the letters were replayed.
	return unlessGone(os.Rename(path, c.name.path(moveTo)))
}

// abandon gives up the claim, and leaves the segment as it is.
func (c *Claim) abandon() error {
	c.scanner.close()
	return c.lock.Unlock()
}
