package kafka

import (
	"slices"
	"time"
)

// A partition is caught up while its leader has recently reported the end of the log, and Next has returned every
// record up to that end. Records that are queued, or wait for the rate limit, have not advanced the position yet.
//
// The end is the high watermark, not the last stable offset, because an open transaction has records that are still to
// come. It is learnt from each franz-go fetch reply and from the member's offset requests. Those requests continue
// while the fetcher's queue is full. With librdkafka they are the only source, since its PartitionEOF stays true during
// an outage.

const (
	// logRangeTTL is how long a leader's reply to the member is trusted. The next reply is due after about stepEvery.
	logRangeTTL = 4 * time.Second
	// failureTTL is how long a failed fetch keeps a partition from being caught up. It outlasts the retry back-off.
	failureTTL = 3 * maxRelocate
)

// A logEnd is what a lease knows about the end of its log.
type logEnd struct {
	offset     int64
	freshUntil time.Time
	failedAt   time.Time
}

// sawEnd records a leader's high watermark. A negative offset means that the leader reported none.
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
	return l.finishedLocked() || l.next.offset >= end.offset && now.Before(end.freshUntil) && now.Sub(end.failedAt) > failureTTL
}

// A taskShare lists the partitions that a resumed member must read, as of the last snapshot. It is immutable.
type taskShare struct {
	partitions []partition
	topics     map[string]incarnation
	forbidden  []string
	// absent names the topics that may have records but cannot be read: the forbidden ones or, if no topic exists yet,
	// all of them. The tasks discover a new topic at different moments, and the first to do so must not treat the
	// others as idle.
	absent []string
}

func (m *member) publishShare() {
	if !m.resumed() {
		return
	}
	s := &taskShare{partitions: m.wanted(), topics: m.snapshot.topics, forbidden: m.snapshot.forbidden, absent: m.snapshot.forbidden}
	if len(s.topics) == 0 {
		s.absent = m.cfg.Topics
		if m.cfg.Pattern != "" {
			s.absent = []string{m.cfg.Pattern}
		}
	}
	m.share.Store(s)
}

// gone reports whether the log belongs to a topic that has been deleted.
func (s *taskShare) gone(of logID) bool {
	if now, exists := s.topics[of.topic]; exists {
		return !sameTopic(now.ID, of.topicID)
	}
	return !slices.Contains(s.forbidden, of.topic)
}

// lease returns nil if the partition is not being read in the topic with that id.
func (p *plan) lease(of partition, topicID string) *lease {
	if l := p.byPartition[of]; l != nil && sameTopic(l.progress().topicID, topicID) {
		return l
	}
	return nil
}

// CaughtUp reports whether a partition is known to have nothing to read: see [topology.IdleAfter].
func (s *spout) CaughtUp(name string) bool {
	s.member.usesEventTime.Store(true)
	share, plan := s.member.share.Load(), s.member.plan.Load()
	if share == nil || s.buffered.Load() {
		return false
	}
	cached, known := plan.logIDs.Load(name)
	of, _ := cached.(logID)
	if !known {
		var err error
		of, err = parseLogID(name)
		if err != nil { // the name is a topic from share.absent
			return false
		}
		plan.logIDs.Store(name, of)
	}
	if share.gone(of) {
		return true
	}
	l := plan.lease(of.partition, of.topicID)
	return l != nil && l.caughtUp(time.Now())
}

// TaskPartitions names the task's partitions, including those that have no leader or no record yet.
func (s *spout) TaskPartitions() []string {
	share, plan := s.member.share.Load(), s.member.plan.Load()
	if share == nil {
		return nil
	}
	names := slices.Clone(share.absent)
	for _, p := range share.partitions {
		name, id := "", share.topics[p.topic].ID
		if l := plan.lease(p, id); l != nil {
			name = l.savedPosition().name
		}
		if name == "" {
			name = logID{p, id, unopened}.String()
		}
		names = append(names, name)
	}
	return names
}
