package view

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/metrics"
)

// Table returns the list for a terminal.
func (l List) Table() string {
	rows := [][]any{{"NAME", "STATE", "WORKERS", "TASKS", "PROBLEMS", "AGE", "HEALTH"}}
	for _, s := range l {
		workers := fmt.Sprintf("%d/%d", s.WorkersRunning, s.Workers)
		health := s.Health.State
		if health != "healthy" && health != s.State && s.Health.Text != "" {
			health += ": " + clip(s.Health.Text, 100)
		}
		rows = append(rows, []any{s.Name, s.State, workers, s.Tasks, len(s.Problems), age(s.Submitted), health})
	}
	return output.TableText(rows)
}

// Table returns the status for a terminal.
func (s Status) Table() string {
	head := fmt.Sprintf("%s is %s, with %d of %d workers running; submitted %s ago\n",
		printable.Line(s.Name), s.State, s.WorkersRunning, len(s.Workers), age(s.Submitted))
	if s.Since != nil {
		head += printable.Line(fmt.Sprintf("Epoch %d, of revision %d, began %s ago because %s",
			s.Epoch, s.Revision, age(*s.Since), s.Reason)) + "\n"
	}
	head += s.Release.line()
	parts := []string{
		head + s.Health.line(), s.Diagnosis.Table(), workerTable(s.Workers), s.switchTable(), s.loadTable(), s.eventTimeTable(), s.taskTable(),
		section("Problems:", s.Problems), section("Last errors:", s.lastErrors()),
	}
	parts = append(parts, s.lastOutputs()...)
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), "\n")
}

// lastOutputs returns a section of worker output for each crash that the diagnosis names, and for any other worker that
// is down.
func (s Status) lastOutputs() (sections []string) {
	shown, logs := map[uint32]bool{}, map[uint32]string{}
	for _, w := range s.Workers {
		logs[w.Index] = w.Log
	}
	add := func(worker uint32, text string) {
		title := fmt.Sprintf("Last output of worker %d (%s):", worker, printable.Line(logs[worker]))
		sections = append(sections, section(title, lines(text)))
	}
	for _, f := range s.Diagnosis {
		if f.Output == "" || len(f.Workers) == 0 {
			continue
		}
		add(f.Workers[0], f.Output)
		for _, worker := range f.Workers {
			shown[worker] = true
		}
	}
	for _, w := range s.Workers {
		if w.State == "restarting" && !shown[w.Index] && w.LastExit != nil && w.LastExit.Output != "" {
			add(w.Index, w.LastExit.Output)
		}
	}
	return sections
}

func (s Status) switchTable() string {
	next := s.Switch
	if next == nil {
		return ""
	}
	title := fmt.Sprintf("Switching to epoch %d (%s), because %s:", next.Epoch, next.Step, next.Reason)
	return printable.Line(title) + "\n" + workerTable(next.Workers)
}

func workerTable(workers []Worker) string {
	rows := [][]any{{"WORKER", "HOST", "PID", "STATE", "RESTARTS", "LAST EXIT"}}
	for _, w := range workers {
		pid, exit := "-", "-"
		if w.PID != 0 {
			pid = strconv.FormatInt(w.PID, 10)
		}
		if w.LastExit != nil {
			exit = fmt.Sprintf("%s, %s ago", w.LastExit.Status, age(w.LastExit.Time))
		}
		state := w.State
		if w.Health.Text != "" && w.Health.Text != state {
			state += " (" + w.Health.Text + ")"
		}
		rows = append(rows, []any{w.Index, w.Host, pid, state, w.Restarts, exit})
	}
	return output.TableText(rows)
}

// taskTable has a row for each task. A component with several tasks also gets a row of sums above them.
func (s Status) taskTable() string {
	rows := [][]any{{
		"COMPONENT", "TASK", "WORKER", "EMITTED", "ACKED", "FAILED", "DEAD-LETTERED", "REPLAYED", "PENDING", "METRICS",
	}}
	add := func(name string, task, worker any, reported bool, c Counts, gauges string) {
		cells := slices.Repeat([]any{"-"}, 7)
		if reported {
			cells = []any{c.Emitted, c.Acked, c.Failed, c.DeadLettered, c.Replayed, c.Pending, gauges}
		}
		rows = append(rows, append([]any{name, task, worker}, cells...))
	}
	for _, c := range s.Components {
		name := c.Name
		if len(c.Tasks) != 1 {
			reported := slices.ContainsFunc(c.Tasks, func(t Task) bool { return t.Reported })
			add(name, "all", "-", reported, c.Counts, gaugeList(c.Gauges, c.Counters))
			name = ""
		}
		for _, t := range c.Tasks {
			add(name, t.Index, t.Worker, t.Reported, t.Counts, gaugeList(t.Gauges, t.Counters))
		}
	}
	return output.TableText(rows)
}

func (s Status) lastErrors() (lines []string) {
	if f := s.FailedSwitch; f != nil {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("a switch to revision %d, %s ago: %s\n%s",
			f.Revision, age(f.Time), f.Error, f.Output)))
	}
	for _, w := range s.Workers {
		if e := w.LastExit; e != nil && e.Error != "" && w.State != "restarting" {
			lines = append(lines, fmt.Sprintf("worker %d, %s ago: %s", w.Index, age(e.Time), e.Error))
		}
	}
	for _, c := range s.Components {
		for _, t := range c.Tasks {
			if t.LastErrorTime != nil {
				first, _, _ := strings.Cut(t.LastError, "\n") // a panic's stack is in the JSON and the log
				lines = append(lines, fmt.Sprintf("%s[%d], %s ago: %s", c.Name, t.Index, age(*t.LastErrorTime), first))
			}
		}
	}
	return lines
}

// section returns a title and its items, or nothing if there are no items. An item's further lines, such as a stack,
// are indented more deeply, so that they cannot be mistaken for items.
func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return title + "\n" + Notes(items)
}

func lines(text string) []string {
	return strings.Split(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\t", "    "), "\n")
}

// gaugeList lists the gauges, and the counters that are not zero.
func gaugeList(gauges map[string]float64, counters map[string]uint64) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(gauges)) {
		list = append(list, name+"="+strconv.FormatFloat(gauges[name], 'f', -1, 64))
	}
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if n := counters[name]; n > 0 {
			list = append(list, name+"="+strconv.FormatUint(n, 10))
		}
	}
	if most := 8; len(list) > most { // -o json shows them all
		list = append(list[:most], "…")
	}
	return cmp.Or(strings.Join(list, " "), "-")
}

// age says how long ago t was, in its largest unit or two.
func age(t time.Time) string {
	switch d := max(0, time.Since(t)); {
	case t.Unix() == 0: // the time is not known
		return "?"
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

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
