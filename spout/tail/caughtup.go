package tail

import (
	"errors"
	"math"
	"syscall"
	"time"
)

// lookOverdue is how late a look may be before nothing more is known of the files, as when a file server hangs.
const lookOverdue = 5 * time.Second

// A listing is the files as of one look, for event time to wait for. It does not change once it is published.
type listing struct {
	names []string
	// partitions has them by name. It has nil for a path that there is no descriptor to open with.
	partitions map[string]*partition
	freshUntil time.Time
}

func (r *follower) publishPartitions() {
	if !r.resumed {
		return
	}
	l := &listing{
		partitions: make(map[string]*partition, len(r.files)),
		freshUntil: r.nextLook(false).Add(r.cfg.Poll + lookOverdue),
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
	r.listing.Store(l)
}

// publishEnd says whether the file has more than has been made into records.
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
	case f.Buried || f.ignored || f.Lost:
		return true
	case f.Truncated: // its copy may turn up with more
		return false
	case f.err != nil && f.Unmatched.IsZero(): // it is still being written to, for all that is known
		return false
	}
	return f.idle() || f.sealed && !f.unread()
}

// CaughtUp reports whether a file has been read to its end: see topology.IdleAfter.
func (s *spout) CaughtUp(name string) bool {
	l := s.follower.listing.Load()
	if l == nil || s.follower.now().After(l.freshUntil) {
		return false
	}
	p, listed := l.partitions[name]
	return !listed || p != nil && p.given.Load() >= p.end.Load()
}

// TaskPartitions names the files, with those that have not had their turn yet.
func (s *spout) TaskPartitions() []string {
	if l := s.follower.listing.Load(); l != nil {
		return l.names
	}
	return nil
}
