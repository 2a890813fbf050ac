package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/fence"
	"github.com/topo/topo/topology"
)

const (
	// revokeGrace is how long a rebalance waits for records in flight. Those that take longer are read again.
	revokeGrace = 2 * time.Second
	// slowJoin is how long joining may take before it is shown as a problem.
	slowJoin = 15 * time.Second
	// finishWithin bounds the wait, at Close, for a rebalance to end and the last commit to be accepted.
	finishWithin = 10 * time.Second
)

// membership is a member's standing in its group.
type membership struct {
	instanceID string
	subscribed []string
	assigned   map[partition]bool
	joined     bool      // the group has made an assignment, which may be empty, and accepts commits
	joinBegan  time.Time // when joined last became false
	joinErr    error     // why the group refuses this member
	verified   bool      // the first assignment is known not to be out of date
	rebalanced bool      // a step is due at once
	rebalances int
}

// keepMembership subscribes to the topics that exist, and reports on a join that does not end.
func (m *member) keepMembership(ctx context.Context) error {
	if m.joined && !m.verified && !m.cfg.StopAtEnd {
		if err := m.verifyAssignment(ctx); err != nil {
			return err
		}
	}
	if names := m.survey.names(); !slices.Equal(names, m.subscribed) {
		if err := m.subscribe(names); err != nil {
			return err
		}
	}
	problem := m.joinErr
	if problem == nil && !m.joined && len(m.subscribed) > 0 && time.Since(m.joinBegan) >= slowJoin {
		problem = fmt.Errorf("still joining group %q: a member that died holds it up until its session times out",
			m.cfg.Group)
	}
	m.task.SetProblem("group", problem)
	return nil
}

// subscribe with no names leaves the group.
func (m *member) subscribe(names []string) (err error) {
	if len(names) > 0 {
		err = m.client.SubscribeTopics(names, m.onRebalance)
	} else if err = m.client.Unsubscribe(); err == nil {
		m.pollQueued() // librdkafka leaves once the revocation has been served
		m.joined = false
	}
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	m.subscribed, m.joinBegan = names, time.Now()
	return nil
}

// verifyAssignment forces a rebalance if some partition has no owner. A static member that takes a dead one's place
// inherits its assignment without a rebalance, even if topics or partitions have been added since.
func (m *member) verifyAssignment(ctx context.Context) error {
	group, err := m.client.describeGroup(ctx, m.cfg.Group)
	if err != nil {
		return err
	}
	m.verified = true
	if group.State != rdkafka.ConsumerGroupStateStable {
		return nil // a new assignment is on its way
	}
	owned := map[partition]bool{}
	for _, peer := range group.Members {
		for _, tp := range peer.Assignment.TopicPartitions {
			owned[partitionOf(tp)] = true
		}
	}
	if slices.ContainsFunc(m.survey.partitions(), func(p partition) bool { return !owned[p] }) {
		return m.subscribe(nil)
	}
	return nil
}

// onRebalance notes the group's decision, and gives librdkafka an empty assignment: this client fetches nothing.
func (m *member) onRebalance(c *rdkafka.Consumer, event rdkafka.Event) error {
	m.rebalances++
	incremental := c.GetRebalanceProtocol() == "COOPERATIVE"
	var err error
	switch event := event.(type) {
	case rdkafka.AssignedPartitions:
		for _, tp := range event.Partitions {
			m.assigned[partitionOf(tp)] = true
		}
		m.joined, m.joinErr, m.rebalanced = true, nil, true
		if incremental {
			err = c.IncrementalAssign(nil)
		} else {
			err = c.Assign(nil)
		}
	case rdkafka.RevokedPartitions:
		lost := c.AssignmentLost()
		m.joined = m.joined && !lost
		m.release(event.Partitions)
		m.joined, m.joinBegan = m.joined && incremental, time.Now()
		if incremental {
			err = c.IncrementalUnassign(nil)
		} else {
			err = c.Unassign()
		}
	}
	if err != nil {
		m.log.Warn("librdkafka refused the answer to a rebalance", "error", m.client.monitor.Redact(err))
	}
	return err
}

// release gives up partitions. While the group still takes commits from this member, it lets the records in flight
// finish and commits them first, so that the next owner repeats as little as possible.
func (m *member) release(partitions []rdkafka.TopicPartition) {
	var closed []*lease
	for _, tp := range partitions {
		p := partitionOf(tp)
		delete(m.assigned, p)
		if l := m.leases[p]; l != nil && !m.cfg.StopAtEnd {
			l.close()
			closed = append(closed, l)
		}
	}
	m.publish()
	if m.joined && len(closed) > 0 {
		deadline := time.Now().Add(revokeGrace)
		for slices.ContainsFunc(closed, (*lease).busy) && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		m.commitAndReport()
		m.reportLag()
	}
	for _, l := range closed {
		delete(m.leases, l.partition)
	}
}

func (m *member) onError(err rdkafka.Error) {
	switch {
	case err.Code() == rdkafka.ErrFencedInstanceID:
		// Joining again would fence the other in turn, for ever.
		m.joined, m.subscribed = false, nil
		m.fail(topology.Permanent(fmt.Errorf("kafka: %w in group %q: is the same topology running twice?",
			fence.ErrDisplaced, m.cfg.Group)))
	case err.IsFatal():
		m.joined, m.subscribed = false, nil
		m.fail(fmt.Errorf("kafka: %w", m.client.monitor.Redact(err)))
	case m.client.monitor.Note(err):
	case err.Code() == rdkafka.ErrUnknownTopicOrPart, err.Code() == rdkafka.ErrTopicAuthorizationFailed:
		// The survey reports these, and knows when they end.
	case m.joined:
		m.log.Warn("Kafka reports an error", "error", m.client.monitor.Redact(err))
	default:
		m.joinErr = fmt.Errorf("cannot join group %q: %w", m.cfg.Group, m.client.monitor.Redact(err))
	}
}

// finish makes the last commit and leaves the group. By itself, a static member would keep its partitions from the
// others until its session timed out.
//
// But it keeps its place for a successor, which then takes over with no rebalance. Brokers would make the first member
// of an emptied group wait for group.initial.rebalance.delay.ms, 3 s by default.
func (m *member) finish() error {
	if len(m.subscribed) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), finishWithin)
	defer cancel()
	staying := m.task.HasSuccessor() && m.cfg.classicProtocol()
	m.pollQueued()
	err := m.commit()
	for ; ctx.Err() == nil; err = m.commit() {
		// librdkafka cannot leave in the middle of a join, so a leaver waits for that even if nothing is due.
		if (m.joined || staying) && !errors.Is(err, errRebalancing) || m.joinErr != nil || len(m.subscribed) == 0 {
			break
		}
		m.poll(pollFor)
	}
	if len(m.leases) > 0 {
		m.reportLag()
	}
	clear(m.leases)
	if staying {
		return err
	}
	return errors.Join(err, m.leave(ctx))
}

// leave returns once the group no longer lists this member. A cooperative rebalance can be under way with no event to
// tell of it. librdkafka then puts off leaving until it is over, and never leaves if it is closed first.
func (m *member) leave(ctx context.Context) error {
	if err := m.subscribe(nil); err != nil {
		return err
	}
	isThis := func(d rdkafka.MemberDescription) bool { return d.GroupInstanceID == m.instanceID }
	for m.cfg.classicProtocol() && ctx.Err() == nil {
		// If the brokers cannot say, the session's time-out is all that is left.
		if group, err := m.client.describeGroup(ctx, m.cfg.Group); err != nil || !slices.ContainsFunc(group.Members, isThis) {
			break
		}
		m.poll(pollFor / 4)
	}
	return nil
}
