package engine

import (
	"time"

	"github.com/topo/topo/internal/observe/metrics"
)

// lapTime is how long a bolt should run between two readings of the clock, so that they cost a thousandth of its time.
const timingSpan = 100 * time.Microsecond

// lap is a run of calls of Execute that are timed together. Each is counted with their mean, so a bolt whose calls take
// longer than lapTime has every one timed alone.
type timing struct {
	calls int           // the most in the next
	began time.Duration // moved on by the time for which the task is blocked in a call
}

// takeUp notes that a bolt has so many tuples in hand.
func (m *meter) startBatch(tuples int, now time.Duration) {
	m.mu.Lock()
	m.batchLeft, m.inputAt = tuples, now
	m.mu.Unlock()
}

// startLap returns how many calls the lap may have.
func (b *Bolt) startTiming() int {
	b.clock = b.worker.now()
	b.timing.began = b.clock
	return max(b.timing.calls, 1)
}

// endLap counts the inputs that the lap has got through. It publishes the counts too, as a batch may take long.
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

// causeOf says why an input of a bolt has failed.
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
