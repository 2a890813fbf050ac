package topology

import "github.com/topo/topo/internal/dataplane/engine"

// SetGauge shows the present value of a measure, such as a source's lag, in the topology's status and metrics. It takes
// a lock, so call it now and then and not for each tuple.
//
// A task can have 256 gauges, counters and histograms, with names of up to 200 bytes. They outlive a rebuilt instance.
func (t Task) SetGauge(name string, value float64) { t.task.SetGauge(name, value) }

// Counter is a count that only grows. It is safe on any goroutine.
type Counter struct{ count engine.Counter }

// Counter returns the task's counter of that name, which starts at zero. Get it once, in the factory.
//
// Input that was gone before a spout could read it belongs in "lost_records" or "lost_bytes". A cluster keeps those on
// record, and calls the topology unhealthy until an operator acknowledges them.
func (t Task) Counter(name string) Counter { return Counter{t.task.Counter(name)} }

// Add adds n, for the price of one atomic addition.
func (c Counter) Add(n uint64) { c.count.Add(n) }

// Histogram records how values are spread, in ten buckets for each power of ten from 1e-9 to 1e12. It is safe on any
// goroutine.
type Histogram struct{ values *engine.Histogram }

// Histogram returns the task's histogram of that name. Get it once, in the factory. Prometheus is given two buckets for
// each power of ten from low to high, such as 0.001 and 10 for the seconds of a call.
func (t Task) Histogram(name string, low, high float64) Histogram {
	return Histogram{t.task.Histogram(name, low, high)}
}

// Observe counts v, unless it is infinite or NaN. It takes a lock, and allocates nothing.
func (h Histogram) Observe(v float64) { h.values.Observe(v) }

// SetBusy is for a bolt that works on other goroutines. While it is set, the task counts as busy even when it waits for
// input, so set it while that work has no capacity to spare.
func (t Task) SetBusy(busy bool) { t.task.SetBusy(busy) }

// SetFurthestBehind is for a spout that sets the gauge "unread". It names the task's partition that has the most, or
// none, so that the diagnosis of a growing backlog can name it too.
func (t Task) SetFurthestBehind(partition string) { t.task.SetFurthestBehind(partition) }
