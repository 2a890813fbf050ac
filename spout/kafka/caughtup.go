package kafka

import (
	"slices"
	"sync"
	"time"
)

// A partition is caught up while its leader has recently said where the log ends, and Next has returned everything up to
// there. Records that are fetched and queued, or that wait for the rate limit, have not moved the position yet.
//
// The end is the high watermark, and not the last stable offset: an open transaction has records that are still to come.
// It is learnt from each of franz-go's fetch replies, and from the member's questions to the leaders. Those go on while
// the fetcher's queue is full, and are all that there is with librdkafka, whose PartitionEOF stays true in an outage.

const (
	// extentLasts is how long a leader's answer to the member is trusted. The next is due after about stepEvery.
	extentLasts = 4 * time.Second
	// failureLasts is how long a failed fetch keeps a partition from being caught up. It outlasts the pause before a retry.
	failureLasts = 3 * maxRelocate
)

// A logEnd is what a lease knows about the end of its log.
type logEnd struct {
	offset     int64
	freshUntil time.Time
	failedAt   time.Time
}

// sawEnd notes a leader's high watermark, which is negative if it gave none.
func (l *lease) sawEnd(offset int64, freshUntil time.Time) {
	if offset < 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logEnd.offset = max(l.logEnd.offset, offset) // answers can overtake each other
	if freshUntil.After(l.logEnd.freshUntil) {
		l.logEnd.freshUntil = freshUntil
	}
}

func (l *lease) fetchFailed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logEnd.failedAt = time.Now()
}

func (l *lease) caughtUp(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.fault.Load() != nil {
		return false
	}
	end := l.logEnd
	return l.finishedLocked() || l.next.offset >= end.offset && now.Before(end.freshUntil) && now.Sub(end.failedAt) > failureLasts
}

// A taskShare is what the last survey found for a resumed member to read. It does not change once it is published.
type taskShare struct {
	partitions []partition
	topics     map[string]incarnation
	forbidden  []string
	// absent names what may have records that cannot be read: forbidden topics or, if no topic exists yet, all of them.
	// The tasks find a new topic at different moments, and the first must not take the others for idle.
	absent []string
}

func (m *member) publishShare() {
	if !m.resumed() {
		return
	}
	s := &taskShare{partitions: m.wanted(), topics: m.survey.topics, forbidden: m.survey.forbidden, absent: m.survey.forbidden}
	if len(s.topics) == 0 {
		s.absent = m.cfg.Topics
		if m.cfg.Pattern != "" {
			s.absent = []string{m.cfg.Pattern}
		}
	}
	m.share.Store(s)
}

// gone reports whether a stretch is of a topic that has been deleted.
func (s *taskShare) gone(of stretch) bool {
	if now, exists := s.topics[of.topic]; exists {
		return !sameTopic(now.ID, of.topicID)
	}
	return !slices.Contains(s.forbidden, of.topic)
}

// A directory finds leases by the names that checkpoints give their partitions. It keeps what it has worked out for one
// plan, since it is asked about every partition several times a second.
type directory struct {
	mu        sync.Mutex
	plan      *plan
	leases    map[partition]*lease
	stretches map[string]stretch
}

// follow brings the directory up to date with a plan. The caller holds the lock.
func (d *directory) follow(p *plan) {
	if p == d.plan {
		return
	}
	d.plan, d.leases, d.stretches = p, map[partition]*lease{}, map[string]stretch{}
	for _, l := range p.leases {
		d.leases[l.partition] = l
	}
}

// lease returns nil if the partition is not being read in the topic with that id.
func (d *directory) lease(p partition, topicID string) *lease {
	if l := d.leases[p]; l != nil && sameTopic(l.progress().topicID, topicID) {
		return l
	}
	return nil
}

// CaughtUp reports whether a partition is known to have nothing to read: see [topology.IdleAfter].
func (s *spout) CaughtUp(name string) bool {
	m, d := s.member, &s.directory
	m.timed.Store(true)
	share := m.share.Load()
	if share == nil || s.keeping.Load() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.follow(m.plan.Load())
	of, known := d.stretches[name]
	if !known {
		var err error
		if of, err = parseStretch(name); err != nil { // one of share.absent
			return false
		}
		d.stretches[name] = of
	}
	if share.gone(of) {
		return true
	}
	l := d.lease(of.partition, of.topicID)
	return l != nil && l.caughtUp(time.Now())
}

// TaskPartitions names the task's partitions, with those that have no leader or no record yet.
func (s *spout) TaskPartitions() []string {
	m, d := s.member, &s.directory
	share := m.share.Load()
	if share == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.follow(m.plan.Load())
	names := slices.Clone(share.absent)
	for _, p := range share.partitions {
		name, id := "", share.topics[p.topic].ID
		if l := d.lease(p, id); l != nil {
			name = l.mark().name
		}
		if name == "" {
			name = stretch{p, id, unopened}.String()
		}
		names = append(names, name)
	}
	return names
}
