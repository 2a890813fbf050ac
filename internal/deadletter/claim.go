package deadletter

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
)

// A Queue is one reader's view of the letters that wait for a replay. It belongs to one goroutine.
type Queue struct {
	store   string
	listed  []segmentName // those of the last listing that have not been tried
	skipped map[segmentName]bool

	timeline  *Timeline // nil without state
	interlude *Stamp
	known     timelines
	given     map[recordKey]bool // the records that Next has given
}

// NewQueue returns the queue of the store in dir, for a topology without state.
func NewQueue(dir string) *Queue {
	return &Queue{store: dir, skipped: map[segmentName]bool{}, given: map[recordKey]bool{}}
}

// In returns q, for an attempt of a topology with state.
func (q *Queue) In(attempt Timeline) *Queue {
	q.timeline = &attempt
	return q
}

// During has a topology without state keep the letters that it replays, stamped with s, for a restore that undoes that
// moment. It keeps none that it has written itself, since the restore reads their records again. s may be nil.
func (q *Queue) During(s *Stamp) { q.interlude = s }

// Skip has the segment of a claim left alone from now on.
func (q *Queue) Skip(c *Claim) { q.skipped[c.name] = true }

// Claim claims the oldest free segment. It returns nil if there is none.
func (q *Queue) Claim() (*Claim, error) {
	if c, err := q.claimListed(); c != nil || err != nil {
		return c, err
	}
	var err error
	if q.listed, err = segments(QueueDir(q.store)); err != nil {
		return nil, err
	}
	if len(q.listed) == 0 {
		q.given = map[recordKey]bool{}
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
	err = locked(dir, func() (err error) { // so that no segment is replaced between its lock and its opening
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

// progress is how far the replay of one letter has come.
type progress uint8

const (
	given    progress = iota
	done              // it has had its effect
	needless          // it is void, or a second copy of a record
	foreign           // another worker has taken it, in the reader's attempt or a later one
)

// A Claim is one segment of a queue, which no other worker reads while this one has it. Its letters stay on disk until
// it is released, so a crash loses none. The caller keeps its methods from running at the same time.
type Claim struct {
	queue   *Queue
	dir     string
	name    segmentName
	lock    *flock.Flock
	scanner *scanner

	letters []progress // of those that have been read, in order
	keys    map[recordKey]bool
	stamped int // how many of them Stamp has seen to
	waiting int // how many of them are given and not done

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

// Next returns the next letter that is to be replayed and its index, or io.EOF. Reading can go on after any other error.
func (c *Claim) Next() (l Letter, index int, err error) {
	for {
		if l, err = c.scanner.next(); errors.Is(err, errEnd) {
			c.ended = true
			return l, 0, io.EOF
		} else if err != nil {
			c.damaged = true
			return l, 0, err
		}
		p := c.queue.examine(&l)
		c.letters, c.keys[l.key()] = append(c.letters, p), true
		if p == given {
			c.waiting++
			l.Replayed = nil
			return l, len(c.letters) - 1, nil
		}
	}
}

func (q *Queue) examine(l *Letter) progress {
	t := q.timeline
	if q.given[l.key()] || q.known.Void(l.Written) || t != nil && t.Void(l.Written) {
		return needless
	}
	q.given[l.key()] = true
	switch {
	case t == nil || !t.has(l.Replayed) || t.Void(l.Replayed):
		return given
	case l.Replayed.Moment.Attempt >= t.Now.Attempt:
		return foreign
	}
	return done // a checkpoint has it, but a crash came before the release
}

// Done notes that a letter has had its effect: for good, or with state in a committed checkpoint.
func (c *Claim) Done(index int) {
	c.letters[index] = done
	c.waiting--
}

// Waiting is the number of letters that Next has given and that are not done.
func (c *Claim) Waiting() int { return c.waiting }

// Stamp notes in the segment that the letters up to and with the given index were replayed at s. It must come before the
// checkpoint that has their effect. Whoever reads them after a crash can then tell whether that was committed.
func (c *Claim) Stamp(through int, s *Stamp) error {
	if through < c.stamped {
		return nil
	}
	index := -1
	stamp := sieve{dir: c.dir, judge: func(l *Letter) fate {
		index++
		if c.stamped <= index && index <= through && c.letters[index] == given {
			l.Replayed = s
		}
		return keep
	}}
	return locked(c.dir, func() error {
		_, err := stamp.rewrite(c.name, wholeSegment)
		// The claim is a lock on the file, which has been replaced.
		err = errors.Join(err, c.lock.Unlock())
		if _, lockErr := c.lock.TryLock(); err != nil || lockErr != nil {
			return errors.Join(err, lockErr)
		}
		c.stamped = through + 1
		return nil
	})
}

// Release removes the letters that are done from the queue, and gives up the claim. With state it keeps them aside, for
// a restore of an earlier checkpoint.
func (c *Claim) Release() error {
	if slices.Contains(c.letters, foreign) {
		c.queue.Skip(c)
	}
	err := c.dropOriginals()
	if err == nil {
		err = locked(c.dir, c.removeDone)
	}
	return errors.Join(err, c.abandon())
}

// dropOriginals deletes from the store the records that a crash in the middle of Enqueue has left there too. They would
// otherwise be replayed a second time.
func (c *Claim) dropOriginals() error {
	store := c.queue.store
	names, err := segments(store)
	originals := sieve{dir: store, judge: dropping(func(l Letter) bool { return c.keys[l.key()] })}
	for _, name := range names {
		if err == nil && name.start == c.name.start && name.serial == c.name.serial {
			_, err = originals.sift(name)
		}
	}
	return err
}

func (c *Claim) removeDone() error {
	s := sieve{dir: c.dir}
	interlude := c.queue.interlude
	if c.queue.timeline != nil || interlude != nil {
		s.moveTo = ReplayedDir(c.queue.store)
	}
	if interlude == nil && c.ended && !c.damaged && !slices.ContainsFunc(c.letters, func(p progress) bool { return p != done }) {
		return c.removeWhole(s.moveTo)
	}
	index := -1
	s.judge = func(l *Letter) fate {
		index++
		switch {
		case index >= len(c.letters):
			return keep
		case c.letters[index] == done && interlude != nil:
			if w := l.Written; w != nil && w.Timeline == interlude.Timeline && w.Moment == interlude.Moment {
				return drop
			}
			l.Replayed = interlude
			return move
		case c.letters[index] == done && c.queue.timeline != nil:
			return move
		case c.letters[index] == done, c.letters[index] == needless:
			return drop
		}
		return keep
	}
	_, err := s.rewrite(c.name, wholeSegment)
	return err
}

// removeWhole moves the segment to another folder, or deletes it if that is empty.
func (c *Claim) removeWhole(moveTo string) error {
	path := c.name.path(c.dir)
	if moveTo == "" {
		return durable.Remove(path)
	}
	if err := durable.MkdirAll(moveTo); err != nil {
		return err
	}
	// It needs no sync: the stamps say the same in either folder.
	return unlessGone(os.Rename(path, c.name.path(moveTo)))
}

// abandon gives up the claim, and leaves the segment as it is.
func (c *Claim) abandon() error {
	c.scanner.close()
	return c.lock.Unlock()
}
