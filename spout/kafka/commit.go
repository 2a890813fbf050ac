package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/rdconfig"
)

// errRebalancing is a refused commit that needs no attention: it is made again once the group has settled.
var errRebalancing = errors.New("the group is rebalancing")

// commit saves the safe offset of every lease where it has moved. What fails stays due.
// If none has moved for a while, it saves one again, as a sign of life.
func (m *member) commit() error {
	var due []rdkafka.TopicPartition
	silent := m.joined && time.Since(m.committedAt) >= idleStepEvery
	for _, l := range m.leases {
		if safe := l.safe(); safe != l.committed || silent && len(due) == 0 {
			tp := l.at(safe)
			tp.Metadata = commitMetadata(l.topicID)
			due = append(due, tp)
		}
	}
	if len(due) == 0 {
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
		l.committed, l.provisional = int64(tp.Offset), false
	}
	if err == nil {
		m.committedAt = time.Now()
		return nil
	}
	switch rdconfig.CodeOf(err) {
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

// measureLag learns where the logs end now.
func (m *member) measureLag(ctx context.Context) error {
	ends, err := m.readable(ctx, m.reachable(), rdkafka.LatestOffsetSpec)
	if err != nil {
		return err
	}
	for p, end := range ends {
		m.leases[p].end = end
	}
	// Until the task knows its partitions, a zero would read as "caught up".
	if m.joined && len(m.unopened()) == 0 {
		m.reportLag()
	}
	return nil
}

func (m *member) reportLag() {
	var lag int64
	for _, l := range m.leases {
		done := l.safe()
		if l.committed != noOffset {
			done = min(done, l.committed)
		}
		lag += max(l.end, l.next()) - done
	}
	m.task.SetGauge("lag", float64(lag))
}
