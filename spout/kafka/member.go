package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/time/rate"

	"github.com/topo/topo/topology"
)

const (
	// stepEvery is how often the member commits offsets and refreshes the topics.
	stepEvery = time.Second
	// idleStepEvery replaces stepEvery while no record moves and nothing is wrong.
	idleStepEvery = 5 * time.Second
	// pollFor is how long a poll may block, and so how soon an idle goroutine sees that it should stop.
	pollFor = 200 * time.Millisecond
	// missingGrace is how long StopAtEnd waits for a topic: brokers learn of a new one a moment after it is created.
	missingGrace = 3 * time.Second
	// fetchProblemFor is how long fetches must go well for their problem to be cleared.
	fetchProblemFor = 5 * time.Second
	// leadersWait is how long a step waits for the partitions' leaders. A later answer is taken by a later step.
	leadersWait = 500 * time.Millisecond
)

// A member is a task's presence in the consumer group. It turns the partitions that the task should read into leases,
// and the leases into a plan for the reader.
//
// It works in steps. Each step compares the current state with the desired one and does what is missing, so any call to
// Kafka may fail and be left to the next step.
type member struct {
	cfg            Config
	task           topology.Task
	log            *slog.Logger
	client         *client
	topicWatcher   *topicWatcher
	baseline       *baseline      // nil if the start is Earliest, or a checkpoint has superseded it
	savedPositions savedPositions // nil unless the member is resumed; the reader only compares it with nil

	// These are shared with the reader. All else belongs to the goroutine that calls run.
	plan        atomic.Pointer[plan]
	hasNewFault atomic.Bool                  // a lease has a new fault
	franz       atomic.Pointer[franzFetcher] // nil if librdkafka fetches
	limiter     *rate.Limiter                // nil without a rate limit
	// These are shared with CaughtUp.
	share         atomic.Pointer[taskShare] // nil unless the member is resumed
	usesEventTime atomic.Bool               // event time depends on the ends of the logs

	membership
	snapshot        snapshot
	leaders         leaders
	leases          map[partition]*lease
	acked           chan struct{}    // woken when the last record of a span is acked
	stateHasRecords bool             // the member is resumed, and an earlier run has read with the same state
	lost            topology.Counter // offsets lost to retention or to a truncation
	missingSince    time.Time        // zero while every named topic exists
	refetchedAt     time.Time        // when the reader last started again after a failure
	refetchErr      error            // that failure
	failure         error            // ends the spout
}

func newMember(cfg Config, task topology.Task) (*member, error) {
	m := &member{
		cfg: cfg, task: task, log: task.Logger(), topicWatcher: newTopicWatcher(cfg), lost: task.Counter("lost_records"),
		membership: membership{assigned: map[partition]bool{}, session: cfg.session()},
		leaders:    leaders{asked: map[int32]*asyncCall[map[partition]logRange]{}, unreachable: map[int32]error{}},
		leases:     map[partition]*lease{},
		acked:      make(chan struct{}, 1),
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
		m.baseline = newBaseline(cfg, dir, m)
	}
	var err error
	if m.instanceID, err = task.ID(); err != nil {
		return nil, err
	}
	return m, m.connect(true)
}

// newFetcher returns a franz-go fetcher if franz-go supports all the properties, and otherwise a librdkafka fetcher.
func (m *member) newFetcher() fetcher {
	f, err := newFranzFetcher(m.cfg, m.task.Count())
	if err != nil {
		return m.useLibrdkafka(err)
	}
	m.franz.Store(f)
	m.task.SetGauge(franzGauge, 1)
	return f
}

// A task sets one of these gauges to 1.
const franzGauge, librdkafkaGauge = "fetcher_franz_go", "fetcher_librdkafka"

func (m *member) useLibrdkafka(why error) fetcher {
	if m.franz.Swap(nil) != nil {
		m.task.SetGauge(franzGauge, 0)
	}
	m.task.SetGauge(librdkafkaGauge, 1)
	if m.task.Index() == 0 {
		m.log.Info("fetching with librdkafka, which is slower than franz-go", "reason", why)
	}
	return newPollFetcher(m.cfg, m.log)
}

// run serves until ctx ends. Then it commits, leaves the group and closes the client.
func (m *member) run(ctx context.Context) error {
	defer func() {
		m.pollQueued() // a queued fatal error changes how the client must be closed
		m.client.close()
	}()
	var (
		last time.Time // when the last step ended
		err  error     // the last step's error
	)
	for ; ctx.Err() == nil; m.poll(pollFor) {
		pause := stepEvery
		if err == nil && m.idle() {
			pause = m.keepAliveEvery()
		}
		// A persistent fault recurs at once, so it may trigger a step only once in stepEvery.
		urgent := m.rebalanced || m.hasNewFault.Load() && time.Since(m.refetchedAt) >= stepEvery
		if m.failure != nil || !urgent && time.Since(last) < pause {
			continue
		}
		m.rebalanced = false
		m.hasNewFault.Store(false)
		err = m.step(ctx)
		if ctx.Err() != nil {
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
func (m *member) resumed() bool { return m.savedPositions != nil }

// idle reports whether a step would only poll for changes.
func (m *member) idle() bool {
	if m.usesEventTime.Load() && m.franz.Load() == nil { // only the steps learn where the logs end
		return false
	}
	for _, l := range m.leases {
		if l.progress().offset != l.committed {
			return false
		}
	}
	return m.joined && m.client.monitor.Cause() == nil && !m.waitsForLeader()
}

// waitsForLeader reports whether some partition waits for its leader.
func (m *member) waitsForLeader() bool {
	for _, l := range m.leases {
		if l.fault.Load() != nil {
			return true
		}
	}
	return len(m.leaders.asked)+len(m.leaders.unreachable) > 0 || len(m.snapshot.leaders) < m.snapshot.count() ||
		len(m.snapshot.faults) > 0 || len(m.unopened()) > 0
}

func (m *member) reportConnection(err error) {
	var storeErr error
	if errors.Is(err, errStore) {
		storeErr, err = err, nil
	}
	m.task.SetProblem("baseline", topology.Unavailable(storeErr))
	if err == nil {
		m.client.monitor.Clear()
	} else {
		m.pollQueued()
		err = m.explain(err)
		if m.cfg.StopAtEnd && m.snapshot.topics == nil && m.client.monitor.Refused() { // a run that is meant to end must not wait for credentials
			m.failPermanently(err)
		}
	}
	m.task.SetProblem("brokers", topology.Unavailable(err))
}

// explain adds to the error of a call what librdkafka has said about the connection.
func (m *member) explain(err error) error {
	if errors.Is(err, errStore) {
		return err
	}
	if _, unreachable := errors.AsType[leaderError](err); unreachable && m.client.monitor.Cause() != nil {
		return fmt.Errorf("%w: %w", m.client.monitor.Redact(err), m.client.monitor.Cause())
	}
	return m.client.monitor.Explain(err)
}

// step does all that it can, so that one absent broker holds up only what needs it.
func (m *member) step(ctx context.Context) error {
	snapshotErr := m.refreshTopics() // if this fails, the last snapshot remains in use
	if m.snapshot.topics == nil || m.failure != nil {
		return snapshotErr
	}
	if err := m.establishBaseline(); err != nil || m.failure != nil {
		return cmp.Or(snapshotErr, err)
	}
	if snapshotErr != nil && !m.joinBegan.IsZero() { // an outage does not count towards slowJoin
		m.joinBegan = time.Now()
	}
	var groupErr error
	if !m.resumed() {
		groupErr = m.keepMembership(ctx)
	}
	leadersErr := m.updateLeases(leadersWait)
	m.publish() // before the commit, which waits for the coordinator
	if snapshotErr != nil {
		m.pollQueued()
	}
	// While no broker is reachable, a commit would block for a whole session and delay the report of the outage.
	if m.failure == nil && (snapshotErr == nil || m.client.monitor.Cause() == nil) {
		m.commitAndReport()
	}
	m.reportFetching(cmp.Or(snapshotErr, leadersErr))
	// Until the task knows its partitions, a zero would read as "caught up".
	if m.joined && len(m.unopened()) == 0 {
		m.reportLag()
	}
	return cmp.Or(snapshotErr, groupErr, leadersErr)
}

// drop ends a lease. A resumed member saves its position, because the group's offset is only that of the last
// checkpoint.
func (m *member) drop(l *lease) {
	l.close()
	delete(m.leases, l.partition)
	if m.resumed() {
		m.savedPositions.put(l.savedPosition())
	}
}

// refreshTopics takes a new snapshot, and drops the leases of topics that have been deleted or re-created.
func (m *member) refreshTopics() error {
	s, err := m.topicWatcher.snapshot(m.client, m.waitsForLeader())
	if err != nil {
		return err
	}
	m.snapshot = s
	m.publishShare()
	m.task.SetProblem("topics", s.problem())
	for p, l := range m.leases {
		if now, exists := s.topics[p.topic]; !exists || !l.adopt(now.ID) {
			m.log.Warn("the topic was deleted; a new one of its name is read from its beginning", "partition", p.String())
			m.drop(l)
		}
	}
	switch {
	case !m.cfg.StopAtEnd || len(s.faults) == 0:
		m.missingSince = time.Time{}
	case m.missingSince.IsZero():
		m.missingSince = time.Now()
	case time.Since(m.missingSince) >= missingGrace:
		m.failPermanently(errors.Join(s.faults...))
	}
	return nil
}

func (m *member) establishBaseline() error {
	if m.baseline == nil {
		return nil
	}
	var commits map[partition]commit
	err := m.baseline.establish(m.snapshot, func(topics map[string]incarnation) (ran bool, err error) {
		if commits == nil {
			if commits, err = m.client.groupOffsets(m.snapshot.partitions()); err != nil {
				return false, err
			}
		}
		// With fixed shares, the other tasks' commits may be from this very start.
		ranHere := !m.fixedShare() || slices.ContainsFunc(m.wanted(), func(p partition) bool { return commits[p].topicID != "" })
		if !ranHere {
			return false, nil
		}
		return withoutLater(topics, commits, m.cfg.selection()), nil
	})
	if _, lasting := errors.AsType[fileError](err); lasting {
		m.fail(fmt.Errorf("kafka: keep the list of partitions at the first start: %w", err))
		return nil
	}
	return err
}

func (m *member) fixedShare() bool { return m.cfg.StopAtEnd || m.resumed() }

// wanted returns the existing partitions that this task should read.
//
// With StopAtEnd that is a fixed share, and the task is in the group only so that it may commit. The group's assignment
// would not work, because a rebalance could hand an unread partition to a task that has already ended. A resumed member
// has the same fixed share. Adding partitions or topics never moves a partition to another task.
func (m *member) wanted() []partition {
	return slices.DeleteFunc(m.snapshot.partitions(), func(p partition) bool {
		if m.fixedShare() {
			return (xxhash.Sum64String(p.topic)>>1+uint64(p.index))%uint64(m.task.Count()) != uint64(m.task.Index())
		}
		return !m.assigned[p]
	})
}

// unopened returns the wanted partitions that have no lease.
func (m *member) unopened() []partition {
	return slices.DeleteFunc(m.wanted(), func(p partition) bool { return m.leases[p] != nil })
}

// reportFetching shows fetch failures as a problem, unless the problem "brokers" or "topics" already explains them.
func (m *member) reportFetching(brokersErr error) {
	var problem error
	if f := m.franz.Load(); f != nil && brokersErr == nil && m.snapshot.problem() == nil {
		if lastingErr := f.lastingErr.Load(); lastingErr != nil {
			problem = topology.Unavailable(m.client.monitor.Redact(*lastingErr))
		}
	}
	m.task.SetProblem("fetch", cmp.Or(m.lastingFetchErr(), problem))
}

// fail makes Next return err.
func (m *member) fail(err error) {
	if m.failure == nil {
		m.failure = err
		m.replacePlan(&plan{err: err})
	}
}

// failPermanently is fail for an error that restarting the spout would not fix.
func (m *member) failPermanently(err error) { m.fail(topology.Permanent(fmt.Errorf("kafka: %w", err))) }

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
	p := &plan{byPartition: map[partition]*lease{}}
	wanted := m.wanted()
	for _, of := range wanted {
		if l := m.leases[of]; l != nil && !l.provisional {
			p.leases = append(p.leases, l)
			p.byPartition[of] = l
		}
	}
	p.final = m.cfg.StopAtEnd && len(m.snapshot.topics) > 0 && len(m.snapshot.faults) == 0 && len(p.leases) == len(wanted)
	return p
}

func (m *member) replacePlan(p *plan) {
	if m.limiter != nil && len(p.leases) > 0 {
		limit := m.cfg.RateLimit * float64(len(p.leases)) / float64(m.snapshot.count())
		m.limiter.SetLimit(rate.Limit(limit))
		m.limiter.SetBurst(int(min(1+limit/20, 1e9))) // a burst of 50 ms makes up for timers that fire late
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
