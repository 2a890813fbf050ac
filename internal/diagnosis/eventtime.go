package diagnosis

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A task reports its own event time, and what holds that back within the task: a partition, or a bolt's pending input.
// This file follows the graph upstream to find the holder of a bolt's event time.

// timeline has the event times of the tasks, by component.
type timeline struct {
	tasks  map[string][]*topov1.EventTime
	inputs map[string][]*topov1.Input
}

func newTimeline(graph *topov1.Graph, reports []*topov1.TaskReport) timeline {
	tl := timeline{map[string][]*topov1.EventTime{}, map[string][]*topov1.Input{}}
	for _, c := range graph.GetComponents() {
		tl.inputs[c.GetName()] = c.GetInputs()
	}
	for _, r := range reports {
		if t := r.GetEventTime(); t != nil {
			tl.tasks[r.GetComponent()] = append(tl.tasks[r.GetComponent()], t)
		}
	}
	return tl
}

// unixSeconds is minus infinity for no time.
func unixSeconds(t *timestamppb.Timestamp) float64 {
	if t == nil {
		return math.Inf(-1)
	}
	return float64(t.GetSeconds()) + float64(t.GetNanos())/1e9
}

// earlier orders event times. Of two that are equal, the one that has stood still for longer comes first.
func earlier(a, b *topov1.EventTime) int {
	return cmp.Or(cmp.Compare(unixSeconds(a.GetTime()), unixSeconds(b.GetTime())), cmp.Compare(b.GetStillSeconds(), a.GetStillSeconds()))
}

func holdsFor(t *topov1.EventTime, reasons ...topov1.HoldReason) bool {
	return slices.Contains(reasons, t.GetHolder().GetReason())
}

// above returns the event times of the spouts' tasks that a component depends on, and those of the bolts' tasks on the
// way, its own too, that have pending inputs.
func (tl timeline) above(name string) (spouts, pending []*topov1.EventTime) {
	for seen, next := map[string]bool{name: true}, []string{name}; len(next) > 0; next = next[1:] {
		for _, t := range tl.tasks[next[0]] {
			if len(tl.inputs[next[0]]) == 0 {
				spouts = append(spouts, t)
			} else if holdsFor(t, topov1.HoldReason_HOLD_REASON_PENDING_INPUT) {
				pending = append(pending, t)
			}
		}
		for _, in := range tl.inputs[next[0]] {
			if from := in.GetComponent(); !seen[from] {
				seen[from], next = true, append(next, from)
			}
		}
	}
	return spouts, pending
}

// decisive returns the spout's task whose watermark an event time follows: the lowest of those that it waits for or, if
// it waits for none, the highest.
func decisive(spouts []*topov1.EventTime, reached float64) *topov1.EventTime {
	awaited := slices.DeleteFunc(slices.Clone(spouts), func(t *topov1.EventTime) bool {
		return holdsFor(t, topov1.HoldReason_HOLD_REASON_IDLE, topov1.HoldReason_HOLD_REASON_ENDED)
	})
	if len(awaited) == 0 {
		return slices.MaxFunc(spouts, earlier)
	}
	// A task that has gone silent as a whole, and that event time has passed, is no longer waited for.
	unpassed := slices.DeleteFunc(slices.Clone(awaited), func(t *topov1.EventTime) bool {
		return holdsFor(t, topov1.HoldReason_HOLD_REASON_SILENT) && unixSeconds(t.GetTime()) < reached
	})
	if len(unpassed) > 0 {
		awaited = unpassed
	}
	return slices.MinFunc(awaited, earlier)
}

// of returns a component's event time, or nil if it has none.
func (tl timeline) of(name string) *topov1.EventTime {
	if len(tl.tasks[name]) == 0 {
		return nil
	}
	spouts, pending := tl.above(name)
	own := slices.MinFunc(tl.tasks[name], earlier)
	if len(tl.inputs[name]) == 0 {
		own = decisive(spouts, math.Inf(-1))
	}
	t := &topov1.EventTime{Time: own.GetTime(), StillSeconds: own.GetStillSeconds(), HasTimers: own.GetHasTimers()}
	if len(spouts) == 0 { // their workers have not reported
		return t
	}
	for _, spout := range spouts {
		if unixSeconds(spout.GetNewest()) > unixSeconds(t.GetNewest()) {
			t.Newest = spout.GetNewest()
		}
	}
	holder := decisive(spouts, unixSeconds(own.GetTime()))
	overtaken := unixSeconds(holder.GetTime()) > unixSeconds(own.GetTime()) || holdsFor(holder, topov1.HoldReason_HOLD_REASON_ENDED)
	if overtaken && len(pending) > 0 {
		holder = slices.MinFunc(pending, earlier)
	}
	t.Holder = holder.GetHolder()
	return t
}

func (e *examination) traceEventTimes() {
	var reports []*topov1.TaskReport
	for _, c := range e.components {
		for _, t := range c.tasks {
			reports = append(reports, t.TaskReport)
		}
	}
	tl := newTimeline(e.status.GetGraph(), reports)
	for _, c := range e.components {
		c.eventTime = tl.of(c.GetName())
		if c.eventTime != nil {
			c.eventTime.WaitsFor = Holder(c.eventTime.GetHolder())
		}
	}
}

// NameHolders gives each bolt's task the holder of its component's event time.
func NameHolders(graph *topov1.Graph, reports []*topov1.TaskReport) {
	tl, traced := newTimeline(graph, reports), map[string]*topov1.EventTime{}
	for name, inputs := range tl.inputs {
		if len(inputs) > 0 {
			traced[name] = tl.of(name)
		}
	}
	for name, of := range traced {
		for _, t := range tl.tasks[name] {
			t.Holder, t.Newest = of.GetHolder(), of.GetNewest()
		}
	}
}
