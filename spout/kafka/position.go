package kafka

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// shortFor is how long a log's end must stay below a lease's stop before the records in between count as lost. The end
// can appear too low for a moment after an election.
const shortFor = 15 * time.Second

// updateLeases asks the leaders where their logs begin and end. With the replies that arrive within wait, it opens a
// lease for each new partition of the task, and repositions each lease that has a fault.
func (m *member) updateLeases(wait time.Duration) error {
	logRanges, leadersErr := m.askLeaders(wait)
	cleared := false
	for p, log := range logRanges {
		if !sameTopic(log.topicID, m.snapshot.topics[p.topic].ID) {
			delete(logRanges, p)
		} else if l := m.leases[p]; l != nil {
			l.end = log.end
			cleared = m.clearFault(l, log) || cleared
			cleared = m.lowerStop(l) || cleared
			l.sawEnd(log.high, log.askedAt.Add(logRangeTTL))
		}
	}
	ready := slices.DeleteFunc(m.unopened(), func(p partition) bool { return !logRanges[p].whole || !m.joined })
	open := m.openFromGroup
	if m.resumed() {
		open = m.openFromCheckpoint
	}
	err := open(ready, logRanges)
	if cleared {
		m.replacePlan(m.draftPlan())
	}
	return cmp.Or(err, leadersErr)
}

func (m *member) newLease(p partition) *lease {
	return &lease{
		partition: p, topicID: m.snapshot.topics[p.topic].ID, stop: math.MaxInt64, committed: noOffset,
		tracker: tracker{acked: m.acked},
	}
}

// openFromGroup gives each of the partitions a lease that starts from the group's offset.
func (m *member) openFromGroup(partitions []partition, logRanges map[partition]logRange) error {
	commits, err := m.client.groupOffsets(partitions)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		l := m.newLease(p)
		l.provisional = m.start(l, m.fromGroup(l, commits), logRanges[p]).provisional
	}
	return nil
}

// start gives a new lease its first position, and adds the lease to the member's.
func (m *member) start(l *lease, h history, log logRange) startPosition {
	otherwise := Earliest
	if m.startApplies(l.partition) {
		otherwise = m.cfg.Start
	}
	b := startOf(h, otherwise, log)
	l.next, l.firstOffset, l.end, l.identified = b.position, b.offset, log.end, h.identified || !h.known
	if !h.known {
		l.coverage = coverageFromNow(b.offset)
	}
	if m.cfg.StopAtEnd {
		l.stop, l.mayRewind = log.end, b.offset > log.high || b.offset == log.end && len(b.epochs) > 0
	}
	m.leases[l.partition] = l
	m.report(l, h.offset, b)
	m.log.Debug("reading a partition", "partition", l.String(), "offset", b.offset)
	return b
}

// startApplies reports whether p, if it has no position, begins at Config.Start rather than at its earliest record.
func (m *member) startApplies(p partition) bool {
	return m.baseline != nil && m.baseline.has(p, m.snapshot.topics[p.topic].ID)
}

// fromGroup copies the partition's commit, if there is one, into a new lease, and returns the partition's history.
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
	if identified { // if the topic's id is not known yet, a later snapshot compares the two
		l.topicID = c.topicID
	}
	l.committed, l.lost, l.coverage = c.offset, c.lost, c.coverage
	return history{known: true, position: c.position, identified: identified}
}

// clearFault clears a lease's fault, and reports whether it did. It moves the position if the log no longer contains
// it. A fault with any other cause will recur at the same record.
func (m *member) clearFault(l *lease, log logRange) bool {
	f := l.fault.Load()
	if f == nil || !log.whole || log.askedAt.Before(f.at) {
		return false
	}
	now := l.progress()
	h := history{known: true, position: now.position, identified: (l.identified || now.accepted) && now.topicID != noTopicID, fault: *f}
	b := startOf(h, Earliest, log)
	shorter := b.offset < h.offset || f.truncation != nil
	if shorter && m.snapshot.identifiedAt.Before(f.at) {
		return false // a re-created topic looks the same, until its id is known
	}
	l.move(b.position)
	l.firstOffset = min(l.firstOffset, b.offset)
	if m.cfg.StopAtEnd && shorter {
		l.stopAt(log.end)
	}
	m.report(l, h.offset, b)
	m.refetchedAt, m.refetchErr = time.Now(), cmp.Or(f.err, m.lastingFetchErr())
	l.fault.Store(nil)
	return true
}

// lastingFetchErr returns the fetch error that is still recent enough to be shown, if any.
func (m *member) lastingFetchErr() error {
	if time.Since(m.refetchedAt) >= fetchProblemFor {
		return nil
	}
	return m.refetchErr
}

// lowerStop lowers a lease's stop if the log was truncated below the stop but above the position, so that no fetch
// fails. It reports whether it did.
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

// report logs and counts the reason why a lease does not continue at the offset from.
func (m *member) report(l *lease, from int64, b startPosition) {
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

// countedBefore reports whether an earlier run has counted this loss. A checkpoint receives the new position only with
// the next record, so every run until then finds the loss again. The group's offset, however, was moved at once.
func (m *member) countedBefore(l *lease, b startPosition) bool {
	return m.resumed() && !l.progress().accepted && m.loadLosses() == nil && l.lost > 0 && l.committedBefore == b.offset
}
