package kafka

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// shortFor is how long a log's end must lie before a lease's stop until the records between count as lost. An end can
// seem lower for a moment after an election.
const shortFor = 15 * time.Second

// placePartitions asks the leaders where their logs begin and end. With the answers that come within wait, it gives a
// lease to each partition that has become the task's, and a position to each lease that has a fault.
func (m *member) placePartitions(wait time.Duration) error {
	extents, leadersErr := m.askLeaders(wait)
	cleared := false
	for p, log := range extents {
		if !sameTopic(log.topicID, m.survey.topics[p.topic].ID) {
			delete(extents, p)
		} else if l := m.leases[p]; l != nil {
			l.end = log.end
			cleared = m.recover(l, log) || cleared
			cleared = m.lowerStop(l) || cleared
			l.sawEnd(log.high, log.askedAt.Add(extentLasts))
		}
	}
	ready := slices.DeleteFunc(m.unopened(), func(p partition) bool { return !extents[p].whole || !m.joined })
	open := m.openFromGroup
	if m.resumed() {
		open = m.openFromCheckpoint
	}
	err := open(ready, extents)
	if cleared {
		m.replacePlan(m.draftPlan())
	}
	return cmp.Or(err, leadersErr)
}

func (m *member) newLease(p partition) *lease {
	return &lease{
		partition: p, topicID: m.survey.topics[p.topic].ID, stop: math.MaxInt64, committed: noOffset,
		tracker: tracker{acked: m.acked},
	}
}

// openFromGroup gives each of the partitions a lease that starts from the group's offset.
func (m *member) openFromGroup(partitions []partition, extents map[partition]extent) error {
	commits, err := m.client.groupOffsets(partitions)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		l := m.newLease(p)
		l.provisional = m.start(l, m.fromGroup(l, commits), extents[p]).provisional
	}
	return nil
}

// start gives a new lease its first position, and adds the lease to the member's.
func (m *member) start(l *lease, h history, log extent) beginning {
	otherwise := Earliest
	if m.startApplies(l.partition) {
		otherwise = m.cfg.Start
	}
	b := startOf(h, otherwise, log)
	l.next, l.began, l.end, l.identified = b.place, b.offset, log.end, h.identified || !h.known
	if !h.known {
		l.coverage = coverageFromNow(b.offset)
	}
	if m.cfg.StopAtEnd {
		l.stop, l.doubtful = log.end, b.offset > log.high || b.offset == log.end && len(b.epochs) > 0
	}
	m.leases[l.partition] = l
	m.report(l, h.offset, b)
	m.log.Debug("reading a partition", "partition", l.String(), "offset", b.offset)
	return b
}

// startApplies reports whether p, if it has no position, begins at the configured start and not at its beginning.
func (m *member) startApplies(p partition) bool {
	return m.baseline != nil && m.baseline.has(p, m.survey.topics[p.topic].ID)
}

// fromGroup gives a new lease what its partition's commit has, if there is one.
func (m *member) fromGroup(l *lease, commits map[partition]commit) history {
	l.lostKnown = true
	c, committed := commits[l.partition]
	if !committed {
		return history{}
	}
	if !c.mayBeOf(l.topicID) {
		m.log.Warn("the group's offset is of a deleted topic; reading the new one from its beginning", "partition", l.String())
		return history{stale: true}
	}
	identified := c.topicID != "" && c.topicID != noTopicID
	if identified { // if the topic is unidentified, a later survey compares the two
		l.topicID = c.topicID
	}
	l.committed, l.lost, l.coverage = c.offset, c.lost, c.coverage
	return history{known: true, place: c.place, identified: identified}
}

// recover clears a lease's fault, and reports whether it has. The position moves if the log no longer has it. A fault
// that has another cause comes back, at the same record.
func (m *member) recover(l *lease, log extent) bool {
	f := l.fault.Load()
	if f == nil || !log.whole || log.askedAt.Before(f.at) {
		return false
	}
	now := l.progress()
	h := history{known: true, place: now.place, identified: (l.identified || now.accepted) && now.topicID != noTopicID, fault: *f}
	b := startOf(h, Earliest, log)
	shorter := b.offset < h.offset || f.truncation != nil
	if shorter && m.survey.identifiedAt.Before(f.at) {
		return false // a re-created topic looks the same, until its id is known
	}
	l.move(b.place)
	l.began = min(l.began, b.offset)
	if m.cfg.StopAtEnd && shorter {
		l.stopAt(log.end)
	}
	m.report(l, h.offset, b)
	m.refetchedAt, m.refetchErr = time.Now(), cmp.Or(f.err, m.lastingFetchErr())
	l.fault.Store(nil)
	return true
}

// lastingFetchErr returns the fetch's error that is being shown, if any.
func (m *member) lastingFetchErr() error {
	if time.Since(m.refetchedAt) >= fetchProblemFor {
		return nil
	}
	return m.refetchErr
}

// lowerStop gives up a stop that the log was truncated below before the position came near, and reports whether it has.
func (m *member) lowerStop(l *lease) bool {
	now := l.progress()
	switch {
	case !m.cfg.StopAtEnd || now.finished || l.end >= now.stop || l.end < now.offset:
		l.shortSince = time.Time{}
	case l.shortSince.IsZero():
		l.shortSince = time.Now()
	case time.Since(l.shortSince) >= shortFor:
		l.stopAt(l.end)
		m.countLoss(l, now.stop-l.end)
		m.log.Warn("the log was truncated before it was read to its end", "partition", l.String(), "lost", now.stop-l.end)
		return true
	}
	return false
}

// report logs and counts what has kept a lease from going on at from.
func (m *member) report(l *lease, from int64, b beginning) {
	if b.warning == "" || b.lost > 0 && m.countedBefore(l, b) {
		return
	}
	m.countLoss(l, b.lost)
	if b.lost > 0 {
		l.coverage = l.coverage.with(Range{from, b.offset})
	}
	m.log.Warn(b.warning, "partition", l.String(), "lost", b.lost, "from", from, "to", b.offset)
}

func (m *member) countLoss(l *lease, n int64) {
	m.lost.Add(uint64(n))
	l.lost, l.committedAt = l.lost+n, time.Time{} // so that a commit is due
}

// countedBefore reports whether an earlier run has counted this loss. A checkpoint gets the new position only with the
// next record, so each run until then finds the loss again. But the group's offset has moved at once.
func (m *member) countedBefore(l *lease, b beginning) bool {
	return m.resumed() && !l.progress().accepted && m.recallLosses() == nil && l.lost > 0 && l.committedBefore == b.offset
}
