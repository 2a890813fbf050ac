package kafka

import (
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// errRebalancing is a refused commit that needs no attention: it is made again once the group has settled.
var errRebalancing = errors.New("the group is rebalancing")

// recommitEvery is how old a partition's commit may get. Before Kafka 2.1 each one expires by its own age, even in a
// live group, by default after a day.
const recommitEvery = 5 * time.Minute

// due returns the commits to make: of every lease whose safe offset has moved, or whose last commit is old.
// If there has been none for a while, one is made again, as a sign of life.
func (m *member) due() (due []rdkafka.TopicPartition) {
	var oldest *lease
	selection := m.cfg.selection()
	request := func(l *lease, safe place) rdkafka.TopicPartition {
		c := commit{place: safe, topicID: l.progress().topicID, selection: selection, lost: l.lost, coverage: l.coverage}
		if m.resumed() && (m.counted || safe.offset != l.began) { // a first run that has checkpointed no record has nothing to lose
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
	if len(due) == 0 && oldest != nil && m.silent() {
		due = append(due, request(oldest, oldest.safe()))
	}
	return due
}

func (m *member) silent() bool { return m.joined && time.Since(m.heardAt) >= m.signOfLifeEvery() }

// commit makes the commits that are due. What fails stays due.
func (m *member) commit() error {
	if err := m.recallLosses(); err != nil {
		return m.client.monitor.Redact(err)
	}
	due := m.due()
	if len(due) == 0 {
		if m.silent() && !m.resumed() { // a member with no partition must know its coordinator's silences too
			if _, err := m.client.groupOffsets(m.survey.anyPartition()); err == nil {
				m.heard()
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
		m.heard()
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

// recallLosses reads what the group's commits have on record for a resumed member's new leases, so that the next commit
// carries it on. Such a lease does not start from the group's offset, and so has not waited for it.
func (m *member) recallLosses() error {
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
		done := min(l.safe().offset, max(l.committed, l.began))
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
