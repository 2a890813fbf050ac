package kafka

import (
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// errRebalancing means that a commit was refused during a rebalance. It is not reported, and the commit is repeated
// later.
var errRebalancing = errors.New("the group is rebalancing")

// recommitEvery is the greatest age of a partition's commit. Before Kafka 2.1 each commit expires by its own age, even
// in a live group, by default after a day.
const recommitEvery = 5 * time.Minute

// due returns the commits to make: one for every lease whose safe offset has moved or whose last commit is old. If none
// is due and the coordinator has not replied for a while, the oldest commit is repeated as a keep-alive.
func (m *member) due() (due []rdkafka.TopicPartition) {
	var oldest *lease
	selection := m.cfg.selection()
	request := func(l *lease, safe position) rdkafka.TopicPartition {
		c := commit{position: safe, topicID: l.progress().topicID, selection: selection, lost: l.lost, coverage: l.coverage}
		// A first run that has checkpointed no record has no state to lose, so its commit names no state.
		if m.resumed() && (m.stateHasRecords || safe.offset != l.firstOffset) {
			_, c.stateID = m.task.CheckpointStore()
		}
		return c.in(l.partition)
	}
	for _, l := range m.leases {
		if safe := l.safe(); safe.offset != l.committed || time.Since(l.committedAt) >= recommitEvery {
			due = append(due, request(l, safe))
		} else if oldest == nil || l.committedAt.Before(oldest.committedAt) {
			oldest = l
		}
	}
	if len(due) == 0 && oldest != nil && m.keepAliveDue() {
		due = append(due, request(oldest, oldest.safe()))
	}
	return due
}

func (m *member) keepAliveDue() bool {
	return m.joined && time.Since(m.repliedAt) >= m.keepAliveEvery()
}

// commit makes the commits that are due. A commit that fails stays due.
func (m *member) commit() error {
	if err := m.loadLosses(); err != nil {
		return m.client.monitor.Redact(err)
	}
	due := m.due()
	if len(due) == 0 {
		// A member without partitions must also notice when its coordinator is down: see onFenced.
		if m.keepAliveDue() && !m.resumed() {
			if _, err := m.client.groupOffsets(m.snapshot.anyPartition()); err == nil {
				m.noteReply()
			}
		}
		return nil
	}
	if !m.joined {
		return errRebalancing
	}
	results, err := m.client.CommitOffsets(due)
	for _, tp := range results {
		if tp.Error != nil {
			err = fmt.Errorf("%v: %w", partitionOf(tp), tp.Error)
			continue
		}
		l := m.leases[partitionOf(tp)]
		l.committed, l.committedAt, l.provisional = int64(tp.Offset), time.Now(), false
	}
	if err == nil {
		m.noteReply()
		return nil
	}
	switch kafkaconf.CodeOf(err) {
	case rdkafka.ErrRebalanceInProgress, rdkafka.ErrIllegalGeneration, rdkafka.ErrUnknownMemberID,
		rdkafka.ErrAssignmentLost, rdkafka.ErrStaleMemberEpoch:
		if m.resumed() {
			return fmt.Errorf("group %q has members, so it takes no offsets from a topology with state: "+
				"give this one a group of its own", m.cfg.Group)
		}
		return errRebalancing
	}
	return fmt.Errorf("commit the offsets of group %q: %w", m.cfg.Group, m.client.monitor.Redact(err))
}

// commitAndReport commits, and shows a failure as a problem until a commit succeeds.
func (m *member) commitAndReport() {
	if err := m.commit(); !errors.Is(err, errRebalancing) {
		m.task.SetProblem("commit", err)
	}
}

// loadLosses reads the lost offsets that the group's commits record for a resumed member's new leases, so that the next
// commit preserves them. Such a lease starts from the checkpoint, and did not read the group's commit when it opened.
func (m *member) loadLosses() error {
	var unknown []partition
	for p, l := range m.leases {
		if !l.lostKnown {
			unknown = append(unknown, p)
		}
	}
	commits, err := m.client.groupOffsets(unknown)
	if err != nil {
		return err
	}
	for _, p := range unknown {
		l := m.leases[p]
		if c, ok := commits[p]; ok && c.mayBeOf(l.progress().topicID) {
			l.committedBefore, l.lost = c.offset, l.lost+c.lost
			l.coverage = c.coverage.with(l.coverage.removed...)
		}
		l.lostKnown = true
	}
	return nil
}

func (m *member) reportLag() {
	var lag, unread, most int64
	var furthest string
	for _, l := range m.leases {
		done := min(l.safe().offset, max(l.committed, l.firstOffset))
		lag += max(l.end, l.progress().offset) - done
		if at := l.progress(); !at.finished {
			unread += max(l.end-at.offset, 0)
			if l.end-at.offset > most {
				most, furthest = l.end-at.offset, l.String()
			}
		}
	}
	m.task.SetGauge("lag", float64(lag))
	m.task.SetGauge("unread", float64(unread))
	m.task.SetFurthestBehind(furthest)
}
