package stage

import (
	"strings"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/topology"
)

// These limits keep the counters within the number of metrics, and the length of their names, that a task may have.
const maxCountedSystems, maxCountedName = 200, 128

// SystemCounters counts one task's records by system, in counters named records.SYSTEM. Records are counted after the
// last rule, so that no counter's name shows what a mask hides.
type SystemCounters struct {
	task     topology.Task
	counters map[string]topology.Counter

	system string // of the last record
	last   topology.Counter
}

// NewSystemCounters returns the counters of one task.
func NewSystemCounters(task topology.Task) *SystemCounters {
	c := &SystemCounters{task: task, counters: map[string]topology.Counter{}, system: record.OtherSystem}
	c.last = c.counter(record.OtherSystem)
	return c
}

// Add counts one record.
func (c *SystemCounters) Add(system string) {
	if system != c.system {
		c.system, c.last = system, c.counter(system)
	}
	c.last.Add(1)
}

func (c *SystemCounters) counter(system string) topology.Counter {
	counter, known := c.counters[system]
	switch {
	case known:
	case len(c.counters) >= maxCountedSystems || len(system) > maxCountedName:
		counter = c.counters[record.OtherSystem]
	default:
		counter = c.task.Counter("records." + system)
		c.counters[strings.Clone(system)] = counter // without the copy, the map would keep the record's whole text alive
	}
	return counter
}
