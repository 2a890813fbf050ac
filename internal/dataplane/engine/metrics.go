package engine

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// A report's recent figures are measured from the newest mark that is at least recentFor old. The watchdog and
	// reports both make marks, but no more often than markEvery.
	recentFor = auditEvery - 100*time.Millisecond // without the margin, a slightly early tick would keep one mark too many
	markEvery = time.Second

	// These bound the latency histograms that Prometheus gets, in seconds.
	quickestCall, quickestTree, slowest = 1e-6, 1e-4, 100
)

// activity is what a task is doing, in the categories of topov1.Times.
type activity uint8

const (
	idle activity = iota
	busy
	blocked
	full
)

// counters are kept by a task's goroutine without synchronisation, and published once a batch.
type counters struct {
	emitted, acked, failed, deadLettered, replayed uint64
	replayFailures, retryFailures                  uint64
	tookAt                                         time.Duration // when the task last took a value or an input

	levels
}

// levels are the counters that describe the present moment. Unlike the totals, they do not carry over to the next
// attempt.
type levels struct {
	pending     uint64
	unemitted   uint64 // the part of pending that a draining spout has read and not yet emitted
	pendingFill float64
	oldest      time.Duration // when the oldest pending item arrived; zero if there is none
	window      int           // the tuples that a bolt's queue is meant to hold
	finished    bool
	eventTime   eventTimeLevel
}

// meter has the published figures of one task. Its fields are guarded by the lock of the embedded status.
type meter struct {
	status
	task      *Task // the task in the latest attempt; all times are by its worker's clock
	published counters

	activity   activity
	forcedBusy bool // set by SetBusy: the task counts as busy whatever its activity
	since      time.Duration
	times      [full + 1]time.Duration

	batchLeft int           // the tuples that a bolt has left in its present batch
	inputAt   time.Duration // when the bolt started on the present input
	received  []uint64
	failures  map[string]uint64
	late      growth
	streak    streak

	lateReplays atomic.Uint64 // the late values that came from replayed dead letters

	committed      uint64 // the number of a spout's emitted values that a checkpoint covers or a restore has undone
	furthestBehind string
	cannotReplay   atomic.Bool

	execute, complete metrics.Histogram
	instruments
}

// Meters keeps the figures of a worker's tasks. Successive workers with the same layout can share one Meters, so that
// the counts continue across restores.
type Meters struct {
	mu               sync.Mutex
	tasks            []*meter
	marks, longMarks markWindow
}

type mark struct {
	at      time.Time
	reports []*topov1.TaskReport
}

// attach gives a new worker's nth task its meter.
func (ms *Meters) attach(n int, t *Task) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if n == len(ms.tasks) {
		ms.tasks = append(ms.tasks, &meter{
			status: status{log: t.worker.cfg.Log.With("component", t.component.Name, "task", t.index)},
			task:   t, received: make([]uint64, len(t.component.Inputs)), failures: map[string]uint64{},
			instruments: instruments{map[string]float64{}, map[string]*atomic.Uint64{}, map[string]*Histogram{}},
		})
	}
	m := ms.tasks[n]
	m.mu.Lock()
	defer m.mu.Unlock()
	shift := t.worker.started.Sub(m.task.worker.started)
	m.since -= shift
	m.published.tookAt -= shift
	m.published.levels = levels{window: firstWindow}
	m.committed = m.published.emitted
	m.task, t.meter, t.count = t, m, m.published
}

// ClearPending clears the pending counts and the problems of the tasks of a worker that has ended.
func (ms *Meters) ClearPending() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.tasks {
		m.mu.Lock()
		m.published.levels, m.problems = levels{finished: m.published.finished, eventTime: m.published.eventTime}, nil
		m.mu.Unlock()
	}
}

// Reports returns the state of the tasks. The worker's own replay spout comes last, if it has anything to report.
func (ms *Meters) Reports() []*topov1.TaskReport {
	ms.mark()
	ms.mu.Lock()
	defer ms.mu.Unlock()
	var reports []*topov1.TaskReport
	for i, m := range ms.tasks {
		if r := m.report(); r.GetComponent() != deadletter.QueueSpout || r.GetEmitted() > 0 || len(r.GetProblems()) > 0 {
			r.Recent = metrics.Gain(r, ms.marks[0].reports[i])
			r.Minutes = ms.minutes(i, r)
			reports = append(reports, r)
		}
	}
	return reports
}

// mark takes a snapshot of all reports if one is due, and drops marks that are no longer needed. The first mark is
// empty, so that the first recent figures count from the start.
func (ms *Meters) mark() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	now := time.Now()
	if len(ms.marks) == 0 {
		ms.marks = markWindow{{now, make([]*topov1.TaskReport, len(ms.tasks))}}
	}
	if !ms.marks.slide(now, recentFor, markEvery) {
		return
	}
	next, long := mark{at: now}, mark{at: now}
	for _, m := range ms.tasks {
		r := m.report()
		next.reports, long.reports = append(next.reports, r), append(long.reports, withoutHistograms(r))
	}
	ms.marks = append(ms.marks, next)
	if ms.longMarks.slide(now, minutesFor, longMarkEvery) {
		ms.longMarks = append(ms.longMarks, long)
	}
}

// accrue adds the time up to now to the present activity. The caller holds the lock.
func (m *meter) accrue(now time.Duration) {
	if now <= m.since { // a report has read the clock later than the caller
		return
	}
	if m.forcedBusy {
		m.times[busy] += now - m.since
	} else {
		m.times[m.activity] += now - m.since
	}
	m.since = now
}

// setActivity starts an activity. Only the task's goroutine changes the activity, so it may read it without the lock.
func (m *meter) setActivity(a activity, now time.Duration) {
	if a == m.activity {
		return
	}
	m.mu.Lock()
	m.accrue(now)
	if m.activity == blocked {
		m.inputAt = now
	}
	m.activity = a
	m.mu.Unlock()
}

// SetBusy says whether the task counts as busy even while its goroutine waits.
func (m *meter) SetBusy(forcedBusy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accrue(m.task.worker.now())
	m.forcedBusy = forcedBusy
}

// countFailures counts failed tries under one of the causes in package metrics.
func (m *meter) countFailures(cause string, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures[cause] += uint64(n)
}

// publish copies the task's counts to its meter, where reports can read them.
func (t *Task) publish(now time.Duration) {
	t.count.oldest = t.ages.oldest(now)
	if b, ok := t.executor.(*Bolt); ok && t.vertex.idleAfter > 0 {
		b.publishEventTime(now)
	}
	t.mu.Lock()
	t.published = t.count
	t.complete.Take(&t.ages.latency)
	t.mu.Unlock()
}

// await waits until the task is woken. The caller sets the activity back to busy when it next reads the clock.
func (t *Task) await(a activity) {
	t.setActivity(a, t.worker.now())
	<-t.wake
	t.waited = true
}

func (m *meter) report() *topov1.TaskReport {
	problems := m.Problems()
	m.mu.Lock()
	t, c := m.task, m.published
	now, batchLeft := t.worker.now(), m.batchLeft
	m.accrue(now)
	r := &topov1.TaskReport{
		Component: t.component.Name, Index: uint32(t.index),
		Emitted: c.emitted, Acked: c.acked, Failed: c.failed, DeadLettered: c.deadLettered,
		ReplayFailures: c.replayFailures, RetryFailures: c.retryFailures,
		Replayed: c.replayed, Pending: c.pending, PendingFill: min(c.pendingFill, 1), Finished: c.finished,
		Problems: problems, LastError: m.lastError, Received: slices.Clone(m.received), Failures: maps.Clone(m.failures),
		Times: &topov1.Times{
			Busy: m.times[busy].Seconds(), Idle: m.times[idle].Seconds(),
			Blocked: m.times[blocked].Seconds(), Full: m.times[full].Seconds(),
		},
		CompleteLatency: m.complete.Report(quickestTree, slowest), QuietSeconds: (now - c.tookAt).Seconds(),
		CannotReplay: m.cannotReplay.Load(),
	}
	if t.component.Replays {
		r.ReplayFailures = c.deadLettered
	}
	if !t.component.IsSpout() {
		r.ExecuteLatency = m.execute.Report(quickestCall, slowest)
	}
	if m.lastError != "" {
		r.LastErrorTime = timestamppb.New(m.lastErrorAt)
	}
	if c.oldest != 0 {
		r.OldestSeconds = (now - c.oldest).Seconds()
	}
	if batchLeft > 0 && m.activity == busy { // a blocked task's call is slow only because of a receiver
		r.OldestSeconds = max(r.OldestSeconds, (now - m.inputAt).Seconds())
	}
	r.CallSeconds, r.LastOutage, r.FurthestBehind = m.callTime(now).Seconds(), m.lastOutage, m.furthestBehind
	if t.component.IsSpout() && t.worker.checkpointed() {
		r.NotCheckpointed = new(minus(c.emitted, m.committed) + c.unemitted)
	}
	m.addTo(r)
	m.streak.addTo(r, t.worker.started)
	if t.vertex.idleAfter > 0 {
		r.EventTime = c.eventTime.report(t, now)
		r.EventTime.ValuesSinceMoved = minus(c.acked, c.eventTime.ackedAtMove)
		r.EventTime.SinceLateSeconds = m.late.secondsSince(minus(r.GetCounters()[metrics.LateValues], m.lateReplays.Load()))
	}
	m.mu.Unlock()

	if b, ok := t.executor.(*Bolt); ok && c.window > 0 {
		queued := b.inbox.load()
		r.Queued = uint64(queued.tuples + batchLeft)
		byBytes := float64(queued.bytes) / float64(windowBytes*t.vertex.sendingWorkers)
		r.QueueFill = min(max(float64(r.Queued)/float64(c.window), byBytes), 1)
	}
	return r
}
