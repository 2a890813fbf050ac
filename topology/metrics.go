package topology

import "github.com/topo/topo/internal/dataplane/engine"

// SetGauge shows the current value of a measure, such as a source's lag, in the topology's status and metrics. It takes
// a lock, so call it periodically rather than for each tuple.
//
// Two names of a spout's gauges have a meaning. "lag" feeds the lag metric, its alert and the diagnosis. "unread" is the
// number of records that the spout has not emitted yet, and keeps a spout with a backlog from being reported as idle.
//
// A task can have 256 gauges, counters and histograms, with names of up to 200 bytes. They keep their values when the
// component is rebuilt.
func (t Task) SetGauge(name string, value float64) { t.task().SetGauge(name, value) }

// Counter is a count that only grows. It is safe on any goroutine.
type Counter struct{ count engine.Counter }

// Counter returns the task's counter of that name, which starts at zero. Get it once, in the factory.
//
// Count input that was gone before a spout could read it in "lost_records" or "lost_bytes". A cluster records these two
// counters, and reports the topology as unhealthy until an operator acknowledges the loss.
func (t Task) Counter(name string) Counter { return Counter{t.task().Counter(name)} }

// Add adds n. It costs one atomic addition.
func (c Counter) Add(n uint64) { c.count.Add(n) }

// Histogram records a distribution, in ten buckets for each power of ten from 1e-9 to 1e12. It is safe on any
// goroutine.
type Histogram struct{ values *engine.Histogram }

// Histogram returns the task's histogram of that name. Get it once, in the factory. Prometheus gets two buckets for
// each power of ten from low to high, such as 0.001 and 10 for the duration of a call in seconds.
func (t Task) Histogram(name string, low, high float64) Histogram {
	return Histogram{t.task().Histogram(name, low, high)}
}

// Observe counts v, unless it is infinite or NaN. It takes a lock, and allocates nothing.
func (h Histogram) Observe(v float64) { h.values.Observe(v) }

// SetBusy is for a bolt that does its work on other goroutines. While busy is true, the task counts as busy even when
// it waits for input. Set it while those goroutines have no spare capacity.
func (t Task) SetBusy(busy bool) { t.task().SetBusy(busy) }

// SetFurthestBehind is for a spout that reads partitions and sets the gauge "unread" (see [Task.SetGauge]). It names
// the task's partition with the largest backlog, or none if partition is empty, for the diagnosis of a growing backlog.
func (t Task) SetFurthestBehind(partition string) { t.task().SetFurthestBehind(partition) }
