package engine

import (
	"slices"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The last few seconds say little about a slow stream, and nothing about a trend. This file has the figures of a report
// that reach further back. They are all computed when a report or a mark is made, so they cost a task nothing.

const (
	// A report's Minutes are measured from the newest long mark that is at least minutesFor old.
	minutesFor    = 2 * time.Minute
	longMarkEvery = 30 * time.Second
)

// markWindow is a sliding window of marks, oldest first.
type markWindow []mark

// slide drops the marks before the newest one that is at least span old. It reports whether a new mark is due.
func (w *markWindow) slide(now time.Time, span, every time.Duration) (due bool) {
	for len(*w) > 1 && now.Sub((*w)[1].at) >= span {
		*w = slices.Delete(*w, 0, 1)
	}
	return len(*w) == 0 || now.Sub((*w)[len(*w)-1].at) >= every
}

// minutes returns what the nth task's report has gained in the last minutes, or nil before the first long mark. The
// caller holds the lock.
func (ms *Meters) minutes(n int, r *topov1.TaskReport) *topov1.TaskReport {
	if len(ms.longMarks) == 0 {
		return nil
	}
	return metrics.Gain(withoutHistograms(r), ms.longMarks[0].reports[n])
}

// withoutHistograms copies the fields that metrics.Gain reads, except for the histograms and a component's own
// counters.
func withoutHistograms(r *topov1.TaskReport) *topov1.TaskReport {
	return &topov1.TaskReport{
		Emitted: r.GetEmitted(), Acked: r.GetAcked(), Failed: r.GetFailed(), DeadLettered: r.GetDeadLettered(),
		Replayed: r.GetReplayed(), Received: r.GetReceived(), Failures: r.GetFailures(), Times: r.GetTimes(),
		Gauges: r.GetGauges(), EventTime: r.GetEventTime(), ReplayFailures: r.GetReplayFailures(), RetryFailures: r.GetRetryFailures(),
	}
}

// streak tracks the values that were wasted since a task's last success, to the precision of the interval between
// reports.
type streak struct {
	successes, replayFailures uint64
	failuresAtReplay          uint64    // the failures of all causes when a replayed dead letter last failed
	succeededAt, began        time.Time // began is zero while there is no streak
	before                    wasteCounts
}

// wasteCounts counts the values that produced no result, in the categories of topov1.Streak.
type wasteCounts struct{ failed, deadLettered, late, dropped uint64 }

// addTo takes the task's present counts from r, and adds the streak to it.
func (s *streak) addTo(r *topov1.TaskReport, started time.Time) {
	counters, failures, now := r.GetCounters(), r.GetFailures(), time.Now()
	lateLetters := counters[metrics.LateDeadLettered]
	w := wasteCounts{
		failed:       failures[metrics.Error] + failures[metrics.Panic] + failures[metrics.Undecodable] + failures[metrics.Timeout],
		deadLettered: minus(r.GetDeadLettered(), lateLetters), late: counters[metrics.LateValues], dropped: counters[metrics.Dropped],
	}
	if s.succeededAt.IsZero() {
		s.succeededAt = started
	}
	// A dead letter is counted once it is stored, which can be a report later than its failure in a replay.
	switch all := w.failed + failures[metrics.Permanent]; {
	case r.GetReplayFailures() > s.replayFailures:
		s.failuresAtReplay = all
	case s.replayFailures > 0 && all == s.failuresAtReplay:
		s.before.deadLettered = w.deadLettered
	}
	// Dropped values, and late values that were not dead-lettered, are acked but are not successes.
	switch successes := minus(r.GetAcked(), minus(w.late, lateLetters)+w.dropped); {
	case successes > s.successes:
		s.successes, s.succeededAt, s.began, s.before = successes, now, time.Time{}, w
	case r.GetReplayFailures() > s.replayFailures: // dead letters that fail again say nothing about the live stream
		s.began, s.before = time.Time{}, w
	case w != s.before && s.began.IsZero():
		s.began = now
	}
	s.replayFailures = r.GetReplayFailures()
	r.SinceSuccessSeconds = now.Sub(s.succeededAt).Seconds()
	if !s.began.IsZero() {
		r.Streak = &topov1.Streak{
			Failed: w.failed - s.before.failed, DeadLettered: minus(w.deadLettered, s.before.deadLettered),
			Late: w.late - s.before.late, Dropped: w.dropped - s.before.dropped, Seconds: now.Sub(s.began).Seconds(),
		}
	}
}

// minus returns a − b, or zero if b is greater. A component's counters can be a few values ahead of the counts that its
// task has published.
func minus(a, b uint64) uint64 { return a - min(a, b) }

// callTime returns a lower bound on how long the task has been in one call of its component. A task answers the
// watchdog between two calls, so a task that has not answered has been in a call since it was asked. The caller holds
// the lock.
func (m *meter) callTime(now time.Duration) time.Duration {
	t := m.task
	asked := time.Duration(t.askedAt.Load())
	if m.activity != busy || t.inRuntime.Load() || t.flags.Load()&flagAudit == 0 || now-asked < answerWithin {
		return 0
	}
	if m.batchLeft > 0 {
		return now - m.inputAt
	}
	return now - max(asked, m.inputAt)
}

// SetFurthestBehind names the partition of a spout task that has the most unread data.
func (m *meter) SetFurthestBehind(partition string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.furthestBehind = printable.UTF8(printable.Clip(partition, maxInstrumentName))
}

// noteCommitted records how many of a spout task's emitted values the last checkpoint covers.
func (m *meter) noteCommitted(emitted uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.committed = emitted
}
