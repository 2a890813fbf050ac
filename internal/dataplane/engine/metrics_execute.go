package engine

import (
	"time"

	"github.com/topo/topo/internal/observe/metrics"
)

// timingSpan is how long a bolt should run between two readings of the clock, so that the readings cost a thousandth of
// its time.
const timingSpan = 100 * time.Microsecond

// timing measures a run of Execute calls with one pair of clock readings. Each call is counted with the run's mean.
// Calls that take longer than timingSpan are timed one by one.
type timing struct {
	calls int           // the most calls that the next run may have
	began time.Duration // the run's start, moved forward by any time for which the task was blocked
}

// startBatch records how many tuples a bolt is about to execute.
func (m *meter) startBatch(tuples int, now time.Duration) {
	m.mu.Lock()
	m.batchLeft, m.inputAt = tuples, now
	m.mu.Unlock()
}

// startTiming starts a timed run, and returns how many calls it may have.
func (b *Bolt) startTiming() int {
	b.clock = b.worker.now()
	b.timing.began = b.clock
	return max(b.timing.calls, 1)
}

// endTiming ends a timed run of the given number of calls. It also publishes the counts, because a whole batch may take
// long.
func (b *Bolt) endTiming(input, calls int) {
	b.clock = b.worker.now()
	if calls == 0 {
		return
	}
	took := max(b.clock-b.timing.began, 1)
	b.timing.calls = int(min(timingSpan*time.Duration(calls)/took, time.Duration(2*b.timing.calls+1), maxBatch))
	b.count.tookAt = b.clock

	b.mu.Lock()
	b.received[input] += uint64(calls)
	b.execute.Add(float64(took)/float64(time.Second)/float64(calls), calls)
	b.batchLeft, b.inputAt = b.batchLeft-calls, b.clock
	b.published.emitted, b.published.acked, b.published.tookAt = b.count.emitted, b.count.acked, b.clock
	b.mu.Unlock()
}

// causeOf returns the metrics label for the error with which a bolt's input has failed.
func causeOf(err error) string {
	switch {
	case isPanic(err):
		return metrics.Panic
	case IsPermanent(err):
		return metrics.Permanent
	case IsUnavailable(err):
		return metrics.Unavailable
	}
	return metrics.Error
}
