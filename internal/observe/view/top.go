package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/metrics"
)

// Top is one frame of `topo top`.
type Top []Status

// Table returns each topology's diagnosis and a row for each component. If tasks is set, each task gets a row too.
func (top Top) Table(tasks bool) string {
	if len(top) == 0 {
		return "No topology is running.\n"
	}
	var parts []string
	for _, s := range top {
		rows := [][]any{{
			"COMPONENT", "TASKS", "BUSY", "HELD BACK", "IN/S", "OUT/S", "FAIL/S", "QUEUE", "PENDING", "EXEC P99", "DONE P99", "LAG",
		}}
		for _, c := range s.Components {
			rows = append(rows, topRow(c.Name, len(c.Tasks), c.Load, c.Pending, c.Gauges))
			for _, t := range c.Tasks {
				if tasks && len(c.Tasks) > 1 {
					rows = append(rows, topRow(fmt.Sprintf("  [%d]", t.Index), "", t.Load, t.Pending, t.Gauges))
				}
			}
		}
		head := fmt.Sprintf("%s is %s, with %d of %d workers running\n",
			printable.Line(s.Name), s.State, s.WorkersRunning, len(s.Workers))
		parts = append(parts, head+s.Health.line()+s.Diagnosis[:min(len(s.Diagnosis), 3)].Table()+output.TableText(rows))
	}
	return strings.Join(parts, "\n")
}

func topRow(name string, tasks any, l Load, pending uint64, gauges map[string]float64) []any {
	if l == (Load{}) { // there is no report yet
		return append([]any{name, tasks}, slices.Repeat([]any{"-"}, 10)...)
	}
	lag := "-"
	if value, ok := gauges[metrics.Lag]; ok {
		lag = diagnosis.Count(value)
	}
	timing := func(seconds float64) string {
		if seconds == 0 {
			return "-"
		}
		return diagnosis.Seconds(seconds)
	}
	return []any{
		name, tasks, bar(l.Busy), diagnosis.Percent(l.Blocked + l.Full),
		diagnosis.Count(l.InRate), diagnosis.Count(l.OutRate), diagnosis.Count(l.FailureRate),
		diagnosis.Percent(l.QueueFill), pending, timing(l.ExecuteP99), timing(l.CompleteP99), lag,
	}
}

func bar(share float64) string {
	const width = 10
	filled := min(max(int(math.Round(share*width)), 0), width)
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", filled), strings.Repeat("·", width-filled), diagnosis.Percent(share))
}
