package engine

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These limits keep a component that names its metrics after its tuples from bloating every report.
const (
	maxInstruments    = 256
	maxInstrumentName = 200
)

// instruments are the metrics that a component defines for itself, by name.
type instruments struct {
	gauges     map[string]float64
	counters   map[string]*atomic.Uint64
	histograms map[string]*Histogram
}

// Histogram is a histogram that a component defines for itself. It is safe on any goroutine.
type Histogram struct {
	low, high float64

	mu     sync.Mutex
	values metrics.Histogram
}

// Observe counts a value, if it is finite.
func (h *Histogram) Observe(v float64) {
	if metrics.Finite(v) {
		h.mu.Lock()
		h.values.Add(v, 1)
		h.mu.Unlock()
	}
}

// SetGauge sets the task's gauge of that name.
func (m *meter) SetGauge(name string, value float64) {
	instrument(m, m.gauges, name, func(float64) float64 { return value })
}

// Counter is a counter that a component defines for itself. It is safe on any goroutine.
type Counter struct {
	count *atomic.Uint64
	grown chan struct{} // Config.Lost if the counter counts lost data, and otherwise nil
}

// Add adds n.
func (c Counter) Add(n uint64) {
	c.count.Add(n)
	if c.grown != nil && n > 0 {
		wait.Wake(c.grown)
	}
}

// Counter returns the task's counter of that name.
func (t *Task) Counter(name string) Counter {
	c := Counter{count: t.counter(name)}
	if slices.Contains(metrics.LossCounters, name) {
		c.grown = t.worker.cfg.Lost
	}
	return c
}

func (m *meter) counter(name string) *atomic.Uint64 {
	return instrument(m, m.counters, name, func(c *atomic.Uint64) *atomic.Uint64 {
		if c == nil {
			c = new(atomic.Uint64)
		}
		return c
	})
}

// Histogram returns the task's histogram of that name. The first call sets its range.
func (m *meter) Histogram(name string, low, high float64) *Histogram {
	return instrument(m, m.histograms, name, func(h *Histogram) *Histogram {
		if h == nil {
			h = &Histogram{low: low, high: high}
		}
		return h
	})
}

// instrument passes the named instrument, or the zero value if the name is new, to update, and stores the result. An
// instrument past a limit still works, but reports show a problem instead of its value.
func instrument[I any](m *meter, kind map[string]I, name string, update func(I) I) I {
	name = printable.UTF8(name)
	var refusal error
	m.mu.Lock()
	old, known := kind[name]
	updated := update(old)
	switch {
	case name == "" || len(name) > maxInstrumentName:
		refusal = fmt.Errorf("%.40q is left out: a metric's name has 1 to %d bytes", name, maxInstrumentName)
	case !known && !slices.Contains(metrics.LossCounters, name) && len(m.gauges)+len(m.counters)+len(m.histograms) >= maxInstruments:
		refusal = fmt.Errorf("%q is left out: a task can have %d metrics, so do not name them after values", name, maxInstruments)
	default:
		kind[name] = updated
	}
	m.mu.Unlock()
	if refusal != nil {
		m.SetProblem("metrics", refusal)
	}
	return updated
}

func (in *instruments) addTo(r *topov1.TaskReport) {
	r.Gauges, r.Counters, r.Histograms = maps.Clone(in.gauges), map[string]uint64{}, map[string]*topov1.Histogram{}
	for name, c := range in.counters {
		r.Counters[name] = c.Load()
	}
	for name, h := range in.histograms {
		h.mu.Lock()
		r.Histograms[name] = h.values.Report(h.low, h.high)
		h.mu.Unlock()
	}
}
