package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/time/rate"

	"github.com/topo/topo/topology"
)

const (
	// stepEvery is how often offsets are committed and the topics are looked at.
	stepEvery = time.Second
	// idleStepEvery takes its place while no record moves and nothing is wrong.
	idleStepEvery = 5 * time.Second
	// pollFor is how long a poll may block, and so how soon an idle goroutine sees that it should stop.
	pollFor = 200 * time.Millisecond
	// missingGrace is how long StopAtEnd waits for a topic: brokers learn of a new one a moment after it is created.
	missingGrace = 3 * time.Second
	// fetchProblemFor is how long fetches must go well for their problem to be cleared.
	fetchProblemFor = 5 * time.Second
)

// A member is a task's presence in the consumer group. It turns the partitions that the task should read into leases,
// and the leases into a plan for the reader.
//
// It works by steps. Each looks at the present state and does what is missing, so any call to Kafka may fail and be
// left to the next step.
type member struct {
	cfg      Config
	task     topology.Task
	log      *slog.Logger
	client   *client
	surveyor *surveyor
	baseline *baseline // nil if the start is Earliest, which needs none
	marks    marks     // nil unless the member is resumed; the reader asks only that

	// These are shared with the reader. All else belongs to the goroutine that calls run.
	plan        atomic.Pointer[plan]
	fetchFailed atomic.Pointer[error] // the reader has stopped, and waits for a new plan
	limiter     *rate.Limiter         // nil without a rate limit

	membership
	survey       survey
	leases       map[partition]*lease
	lost         topology.Counter // offsets that retention took
	committedAt  time.Time        // when Kafka last took a commit
	missingSince time.Time        // zero while every named topic exists
	refetchedAt  time.Time        // when the reader last started again after a failure
	failure      error            // ends the spout
}

func newMember(cfg Config, task topology.Task) (*member, error) {
	m := &member{
		cfg: cfg, task: task, log: task.Logger(), surveyor: newSurveyor(cfg), lost: task.Counter("lost_records"),
		membership: membership{assigned: map[partition]bool{}},
		leases:     map[partition]*lease{},
	}
	m.plan.Store(&plan{replaced: make(chan struct{})})
	if cfg.RateLimit > 0 {
		m.limiter = rate.NewLimiter(rate.Limit(cfg.RateLimit/float64(task.Count())), 1)
	}
	if cfg.Start.from != fromEarliest {
		dir, err := task.Dir()
		if err != nil {
			return nil, err
		}
		m.baseline = newBaseline(cfg, dir)
	}
	var err error
	if m.instanceID, err = task.ID(); err != nil {
		return nil, err
	}
	if m.client, err = newClient(cfg, m.instanceID, m.log); err != nil {
		return nil, err
	}
	return m, nil
}

// run serves until ctx ends. Then it commits, leaves the group and closes the client.
func (m *member) run(ctx context.Context) error {
	defer m.client.close()
	var (
		last time.Time // when the last step ended
		err  error     // of that step
	)
	for ; ctx.Err() == nil; m.poll(pollFor) {
		pause := stepEvery
		if err == nil && m.idle() {
			pause = idleStepEvery
		}
		if m.failure != nil || !m.rebalanced && time.Since(last) < pause {
			continue
		}
		m.rebalanced = false
		if err = m.step(ctx); ctx.Err() != nil {
			break
		}
		m.publish()
		m.reportConnection(err)
		last = time.Now()
	}
	if m.resumed() {
		m.commitForLag()
		return nil
	}
	return m.finish()
}

// resumed reports whether the member takes its positions from checkpoints, and so stays out of its group.
func (m *member) resumed() bool { return m.marks != nil }

// idle reports whether a step would have nothing to do but look for changes.
func (m *member) idle() bool {
	for _, l := range m.leases {
		if l.next() != l.committed {
			return false
		}
	}
	return m.joined && m.client.monitor.Cause() == nil && m.fetchFailed.Load() == nil && m.survey.problem() == nil
}

func (m *member) reportConnection(err error) {
	if err == nil {
		m.client.monitor.Clear()
	} else {
		m.pollQueued()
		err = m.client.monitor.Explain(err)
		if m.cfg.StopAtEnd && m.survey.topics == nil && m.client.monitor.Refused() { // someone waits for this run to end
			m.fail(topology.Permanent(fmt.Errorf("kafka: %w", err)))
		}
	}
	m.task.SetProblem("brokers", topology.Unavailable(err))
}

func (m *member) step(ctx context.Context) error {
	// Before the survey, so that a fetch that failed on a re-created topic finds its lease already replaced.
	fetchErr := m.fetchFailed.Load()
	if err := m.lookAtTopics(ctx); err != nil || m.failure != nil {
		return err
	}
	if err := m.takePartitions(ctx); err != nil {
		return err
	}
	m.commitAndReport()
	if err := m.recoverFetching(ctx, fetchErr); err != nil {
		return err
	}
	return m.measureLag(ctx)
}

// takePartitions gives a lease to each partition that has become the task's.
func (m *member) takePartitions(ctx context.Context) error {
	if m.resumed() {
		return m.reopen(ctx, m.openable())
	}
	if err := m.keepMembership(ctx); err != nil {
		return err
	}
	if toOpen := m.openable(); m.joined && len(toOpen) > 0 {
		return m.open(ctx, toOpen)
	}
	return nil
}

// drop ends a lease. A resumed member remembers how far it came, since the group's offset is only the checkpoint's.
func (m *member) drop(l *lease) {
	l.close()
	delete(m.leases, l.partition)
	if m.resumed() {
		m.marks.put(mark{l.cumulative.stretch, l.next()})
	}
}

// lookAtTopics takes a survey, and drops the leases of topics that have been deleted or re-created.
func (m *member) lookAtTopics(ctx context.Context) error {
	s, err := m.surveyor.survey(ctx, m.client)
	if err != nil {
		return err
	}
	m.survey = s
	m.task.SetProblem("topics", s.problem())
	for p, l := range m.leases {
		if now, exists := s.topics[p.topic]; !exists || !sameTopic(now.ID, l.topicID) {
			m.log.Warn("the topic was deleted; a new one of its name is read from its beginning", "partition", p.String())
			m.drop(l)
		} else if l.topicID == noTopicID {
			l.topicID = now.ID
		}
	}
	if m.baseline != nil {
		if err := m.baseline.establish(s); err != nil {
			m.fail(fmt.Errorf("kafka: keep the list of partitions at the first start: %w", err))
		}
	}
	switch {
	case !m.cfg.StopAtEnd || len(s.faults) == 0:
		m.missingSince = time.Time{}
	case m.missingSince.IsZero():
		m.missingSince = time.Now()
	case time.Since(m.missingSince) >= missingGrace:
		m.fail(topology.Permanent(fmt.Errorf("kafka: %w", errors.Join(s.faults...))))
	}
	return nil
}

// wanted returns the existing partitions that this task should read.
//
// With StopAtEnd that is a fixed share, and the task is in the group only so that it may commit. The group's own
// assignment would not do: a rebalance could hand an unread partition to a task that has already ended. A
// resumed member has the same share, which no later partition or topic changes.
func (m *member) wanted() []partition {
	return slices.DeleteFunc(m.survey.partitions(), func(p partition) bool {
		if m.cfg.StopAtEnd || m.resumed() {
			return (xxhash.Sum64String(p.topic)>>1+uint64(p.index))%uint64(m.task.Count()) != uint64(m.task.Index())
		}
		return !m.assigned[p]
	})
}

// unopened returns the wanted partitions that have no lease.
func (m *member) unopened() []partition {
	return slices.DeleteFunc(m.wanted(), func(p partition) bool { return m.leases[p] != nil })
}

// openable returns the unopened partitions that have a leader.
func (m *member) openable() []partition {
	return slices.DeleteFunc(m.unopened(), func(p partition) bool { return m.survey.leaderless[p] })
}

// reachable returns the leased partitions that have a leader.
func (m *member) reachable() []partition {
	return slices.DeleteFunc(slices.Collect(maps.Keys(m.leases)), func(p partition) bool { return m.survey.leaderless[p] })
}

// recoverFetching sets the reader going again if it has failed. A lasting cause makes it fail again, at the same record.
func (m *member) recoverFetching(ctx context.Context, failed *error) error {
	if failed == nil {
		if time.Since(m.refetchedAt) >= fetchProblemFor {
			m.task.SetProblem("fetch", nil)
		}
		return nil
	}
	if err := m.reposition(ctx); err != nil {
		return err
	}
	if !errors.Is(*failed, errOutOfRange) {
		m.task.SetProblem("fetch", *failed)
	}
	m.refetchedAt = time.Now()
	m.fetchFailed.Store(nil)
	m.replacePlan(m.draftPlan())
	return nil
}

// fail makes Next return err.
func (m *member) fail(err error) {
	if m.failure == nil {
		m.failure = err
		m.replacePlan(&plan{err: err})
	}
}

// publish gives the reader a new plan if the leases have changed.
func (m *member) publish() {
	old, p := m.plan.Load(), m.draftPlan()
	if p.final != old.final || !slices.Equal(p.leases, old.leases) {
		m.replacePlan(p)
	}
}

func (m *member) draftPlan() *plan {
	if m.failure != nil {
		return &plan{err: m.failure}
	}
	p := &plan{}
	wanted := m.wanted()
	for _, partition := range wanted {
		if l := m.leases[partition]; l != nil && !l.provisional {
			p.leases = append(p.leases, l)
		}
	}
	p.final = m.cfg.StopAtEnd && len(m.survey.topics) > 0 && len(m.survey.faults) == 0 && len(p.leases) == len(wanted)
	return p
}

func (m *member) replacePlan(p *plan) {
	if m.limiter != nil && len(p.leases) > 0 {
		limit := m.cfg.RateLimit * float64(len(p.leases)) / float64(len(m.survey.partitions()))
		m.limiter.SetLimit(rate.Limit(limit))
		m.limiter.SetBurst(int(min(1+limit/20, 1e9))) // 50 ms' worth makes up for timers that fire late
	}
	p.replaced = make(chan struct{})
	close(m.plan.Swap(p).replaced)
}

// poll waits for one event and handles it, and reports whether there was one.
func (m *member) poll(timeout time.Duration) bool {
	rebalances := m.rebalances
	event := m.client.Poll(int(timeout.Milliseconds())) // calls onRebalance
	if err, ok := event.(rdkafka.Error); ok {
		m.onError(err)
	}
	return event != nil || m.rebalances != rebalances
}

// pollQueued handles the events that have already arrived.
func (m *member) pollQueued() {
	for m.poll(0) {
	}
}
