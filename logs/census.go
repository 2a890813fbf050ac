package logs

import (
	"strings"

	"github.com/topo/topo/topology"
)

// These keep a census within what a task may have of metrics.
const maxCountedSystems, maxCountedName = 200, 128

// A census counts one task's records by system, in counters named records.SYSTEM. It follows the last rule, so that it
// names nothing that a mask hides.
type census struct {
	task     topology.Task
	counters map[string]topology.Counter

	system string // of the last record
	last   topology.Counter
}

func newCensus(task topology.Task) *census {
	c := &census{task: task, counters: map[string]topology.Counter{}, system: otherSystem}
	c.last = c.counter(otherSystem)
	return c
}

func (c *census) add(system string) {
	if system != c.system {
		c.system, c.last = system, c.counter(system)
	}
	c.last.Add(1)
}

// count is a step.
func (c *census) count(r *Record) error {
	c.add(r.System)
	return nil
}

func (c *census) counter(system string) topology.Counter {
	counter, known := c.counters[system]
	switch {
	case known:
	case len(c.counters) >= maxCountedSystems || len(system) > maxCountedName:
		counter = c.counters[otherSystem]
	default:
		counter = c.task.Counter("records." + system)
		c.counters[strings.Clone(system)] = counter // or it would keep the whole record
	}
	return counter
}
