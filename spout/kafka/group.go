package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/base/fence"
)

const (
	// revokeGrace is how long a rebalance waits for records in flight. The next owner reads the unacked ones again.
	revokeGrace = 2 * time.Second
	// slowJoin is how long joining may take before it is shown as a problem.
	slowJoin = 15 * time.Second
	// finishWithin bounds the wait, at Close, for a rebalance to end and the last commit to be accepted.
	finishWithin = 10 * time.Second
	// oldSession is the session time-out on brokers before Kafka 2.8, and was Java's default then.
	oldSession = 10 * time.Second
)

// membership is a member's status in its consumer group.
type membership struct {
	instanceID string
	subscribed []string
	assigned   map[partition]bool
	joined     bool      // the group has made an assignment, which may be empty, and accepts commits
	joinBegan  time.Time // when joined last became false
	joinErr    error     // why the group refuses this member
	verified   bool      // the first assignment is known not to be out of date
	rebalanced bool      // an assignment has arrived, so a step is due at once
	rebalances int

	session   time.Duration
	repliedAt time.Time // when the coordinator last answered
	lapsedAt  time.Time // when it last replied after a silence in which the session may have expired
}

// keepAliveEvery is how often an idle member makes a request to the coordinator.
func (m *membership) keepAliveEvery() time.Duration { return min(idleStepEvery, m.session/3) }

// noteReply records that the coordinator has replied.
func (m *membership) noteReply() {
	now := time.Now()
	if !m.repliedAt.IsZero() && now.Sub(m.repliedAt) >= m.session*2/3 {
		m.lapsedAt = now
	}
	m.repliedAt = now
}

// connect replaces the member's client. If joining is set, the client is a static member, with the task's instance id.
func (m *member) connect(joining bool) error {
	role := rdkafka.ConfigMap{}
	// Under the "consumer" protocol an id only does harm: it can neither be taken over nor be given up.
	if joining && m.cfg.classicProtocol() {
		role["group.instance.id"], role["session.timeout.ms"] = m.instanceID, int(m.session.Milliseconds())
	}
	c, err := newClient(m.cfg, role, m.log)
	if err != nil {
		return err
	}
	if m.client != nil {
		m.client.close()
	}
	m.client, c.franz = c, &m.franz
	return nil
}

// adaptToOldBrokers shortens the session time-out before the first join, on brokers that may not support static
// members. On such brokers the successor of a killed task must wait for the whole session.
func (m *member) adaptToOldBrokers() error {
	if m.session <= oldSession || m.cfg.number("session.timeout.ms") > 0 || m.cfg.number("heartbeat.interval.ms") > 3000 ||
		!m.joinBegan.IsZero() || !m.snapshot.beforeIDs() {
		return nil
	}
	m.session = oldSession
	return m.connect(true)
}

// keepMembership subscribes to the topics that exist, and shows a refused or slow join as a problem.
func (m *member) keepMembership(ctx context.Context) error {
	if err := m.adaptToOldBrokers(); err != nil {
		return err
	}
	if m.joined && !m.verified && !m.cfg.StopAtEnd && m.cfg.classicProtocol() {
		if err := m.verifyAssignment(ctx); err != nil {
			return err
		}
	}
	if names := m.snapshot.names(); !slices.Equal(names, m.subscribed) {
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

// subscribe replaces the subscription. With no names, it leaves the group.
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
	group, err := m.describeGroup(ctx)
	if err != nil {
		return err
	}
	m.verified = true
	if !group.stable {
		return nil // a new assignment is on its way
	}
	owned := map[partition]bool{}
	for _, peer := range group.members {
		for _, p := range peer.partitions {
			owned[p] = true
		}
	}
	if slices.ContainsFunc(m.snapshot.partitions(), func(p partition) bool { return !owned[p] }) {
		return m.subscribe(nil)
	}
	return nil
}

// onRebalance records the group's assignment. It gives librdkafka an empty one, because this client fetches nothing.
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
		m.noteReply()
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

// release gives up partitions. If the group still accepts this member's commits, it first waits for the records in
// flight and commits them, so that the next owner repeats as little as possible.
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
		m.awaitAcks(closed)
		m.commitAndReport()
		m.reportLag()
	}
	for _, l := range closed {
		delete(m.leases, l.partition)
	}
}

// awaitAcks waits, for at most revokeGrace, until the leases have no record in flight.
func (m *member) awaitAcks(leases []*lease) {
	for timeout := time.After(revokeGrace); slices.ContainsFunc(leases, (*lease).busy); {
		select {
		case <-m.acked:
		case <-timeout:
			return
		}
	}
}

func (m *member) onError(err rdkafka.Error) {
	switch {
	case err.Code() == rdkafka.ErrFencedInstanceID:
		m.onFenced()
	case err.IsFatal():
		m.joined, m.subscribed = false, nil
		m.fail(fmt.Errorf("kafka: %w", m.client.monitor.Redact(err)))
	case m.client.monitor.Note(err):
	case err.Code() == rdkafka.ErrUnknownTopicOrPart, err.Code() == rdkafka.ErrTopicAuthorizationFailed:
		// refreshTopics reports these errors, and also notices when they end.
	case m.joined:
		m.log.Warn("Kafka reports an error", "error", m.client.monitor.Redact(err))
	default:
		m.joinErr = fmt.Errorf("cannot join group %q: %w", m.cfg.Group, m.client.monitor.Redact(err))
	}
}

// onFenced fails the spout. The failure is permanent if another process has joined with the task's instance id, because
// the two would otherwise fence each other for ever.
//
// A member can also fence itself. When its session expires while the coordinator is down, librdkafka forgets its member
// id. The returning coordinator still lists that id, and treats a request without it as a rival's. After such a silence
// the failure is therefore temporary, and the spout is rebuilt. If there is a rival after all, the rival is fenced
// without a preceding silence, and stops.
func (m *member) onFenced() {
	m.joined, m.subscribed = false, nil
	m.noteReply()
	if time.Since(m.lapsedAt) < m.session {
		m.fail(fmt.Errorf("kafka: the session in group %q expired while its coordinator was down; joining again", m.cfg.Group))
		return
	}
	m.failPermanently(fmt.Errorf("%w in group %q: is the same topology running twice?",
		fence.ErrDisplaced, m.cfg.Group))
}

// finish makes the last commit and leaves the group. A static member must leave explicitly, or its partitions would
// stay unread until its session timed out.
//
// If the task has a successor, the member stays, and the successor takes over without a rebalance. Otherwise the
// brokers would make the first member of the emptied group wait for group.initial.rebalance.delay.ms, 3 s by default.
// Brokers before Kafka 2.3 ignore the instance id, so there the member always leaves: its successor would wait a whole
// session.
func (m *member) finish() error {
	if len(m.subscribed) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), finishWithin)
	defer cancel()
	staying := m.task.HasSuccessor() && m.cfg.classicProtocol() && !m.knownAsDynamic(ctx)
	m.pollQueued()
	err := m.commit()
	for ; ctx.Err() == nil; err = m.commit() {
		// librdkafka cannot leave in the middle of a join, so a leaving member waits for the join even if no commit is
		// due.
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

// knownAsDynamic reports whether the brokers may ignore instance ids, and the group does not list this member's.
func (m *member) knownAsDynamic(ctx context.Context) bool {
	if !m.snapshot.beforeIDs() {
		return false
	}
	group, err := m.describeGroup(ctx)
	return err != nil || !slices.ContainsFunc(group.members, m.is)
}

func (m *member) is(other groupMember) bool { return other.instanceID == m.instanceID }

func (m *member) describeGroup(ctx context.Context) (groupDescription, error) {
	return m.client.describeGroup(ctx, m.cfg.Group, m.snapshot.anyPartition())
}

// leave returns once the group no longer lists this member. A cooperative rebalance can be under way without any event.
// librdkafka then postpones leaving until the rebalance is over, and never leaves if it is closed first.
func (m *member) leave(ctx context.Context) error {
	// Under the eager protocol, closing the client completes the leave, so checking is worthwhile only with franz-go,
	// whose request cannot abort the process.
	ask := m.client.GetRebalanceProtocol() == "COOPERATIVE" || m.franz.Load() != nil
	if err := m.subscribe(nil); err != nil {
		return err
	}
	for ask && m.cfg.classicProtocol() && ctx.Err() == nil {
		// If the brokers do not answer, the session time-out will remove the member.
		if group, err := m.describeGroup(ctx); err != nil || !slices.ContainsFunc(group.members, m.is) {
			break
		}
		m.poll(pollFor / 4)
	}
	return nil
}
