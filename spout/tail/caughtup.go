package tail

import (
	"errors"
	"math"
	"syscall"
	"time"
)

// pollOverdue is how late a poll may be, as when a file server hangs, before no file counts as caught up any more.
const pollOverdue = 5 * time.Second

// A partitionList is a snapshot of the files as of one poll. Event time waits for these files. The list is immutable
// once it is published.
type partitionList struct {
	names []string
	// partitions is keyed by name. The value is nil for a path that could not be opened for lack of descriptors.
	partitions map[string]*partition
	freshUntil time.Time
}

// publishPartitions publishes a new partitionList, in a topology with state.
func (r *follower) publishPartitions() {
	if !r.resumed {
		return
	}
	l := &partitionList{
		partitions: make(map[string]*partition, len(r.files)),
		freshUntil: r.nextPoll(false).Add(r.cfg.Poll + pollOverdue),
	}
	add := func(name string, p *partition) { l.names, l.partitions[name] = append(l.names, name), p }
	for _, f := range r.files {
		f.publishEnd()
		add(f.partition.name, f.partition)
	}
	for path, err := range r.found {
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			add(validPath(path), nil)
		}
	}
	r.partitionList.Store(l)
}

// publishEnd tells CaughtUp whether the file has bytes that have not been made into records yet.
func (f *file) publishEnd() {
	switch {
	case f.partition == nil:
	case f.exhausted():
		f.partition.end.Store(f.partition.read)
	default:
		f.partition.end.Store(math.MaxInt64)
	}
}

// exhausted reports whether the file is known to have no further record for now.
func (f *file) exhausted() bool {
	switch {
	case f.Gone || f.ignored || f.Lost:
		return true
	case f.Truncated: // a copy with more bytes may still be found
		return false
	case f.err != nil && f.Unmatched.IsZero(): // the file cannot be read, but may still be growing
		return false
	}
	return f.idle() || f.sealed && !f.unread()
}

// CaughtUp reports whether a file has been read to its end: see topology.IdleAfter.
func (s *spout) CaughtUp(name string) bool {
	l := s.follower.partitionList.Load()
	if l == nil || s.follower.now().After(l.freshUntil) {
		return false
	}
	p, listed := l.partitions[name]
	return !listed || p != nil && p.emitted.Load() >= p.end.Load()
}

// TaskPartitions returns the names of the files, including those that have not been read yet.
func (s *spout) TaskPartitions() []string {
	if l := s.follower.partitionList.Load(); l != nil {
		return l.names
	}
	return nil
}
