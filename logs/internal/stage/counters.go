package stage

import (
	"strings"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/topology"
)

// These keep a census within what a task may have of metrics.
const maxCountedSystems, maxCountedName = 200, 128

// A SystemCounters counts one task's records by system, in counters named records.SYSTEM. It follows the last rule, so that it
// names nothing that a mask hides.
type SystemCounters struct {
	task     topology.Task
	counters map[string]topology.Counter

	system string // of the last record
	last   topology.Counter
}

func NewSystemCounters(task topology.Task) *SystemCounters {
	c := &SystemCounters{task: task, counters: map[string]topology.Counter{}, system: record.OtherSystem}
	c.last = c.counter(record.OtherSystem)
	return c
}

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
		c.counters[strings.Clone(system)] = counter // or it would keep the whole record
	}
	return counter
}
