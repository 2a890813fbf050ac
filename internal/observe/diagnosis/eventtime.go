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

// upstream is what the event time of a component depends on.
type upstream struct {
	// spouts has the event times of a spout's tasks or, for a bolt, of the one among them that its event time follows.
	spouts []*topov1.EventTime
	newest *timestamppb.Timestamp
	// pending is the earliest event time of a bolt's task on the way that has pending inputs, or nil.
	pending *topov1.EventTime
}

func (u *upstream) add(other upstream) {
	u.spouts = append(u.spouts, other.spouts...)
	if unixSeconds(other.newest) > unixSeconds(u.newest) {
		u.newest = other.newest
	}
	if u.pending == nil || other.pending != nil && earlier(other.pending, u.pending) < 0 {
		u.pending = other.pending
	}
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

// trace returns the event time of each component that has one, by name.
func trace(graph *topov1.Graph, reports []*topov1.TaskReport) map[string]*topov1.EventTime {
	tasks := map[string][]*topov1.EventTime{}
	for _, r := range reports {
		if t := r.GetEventTime(); t != nil {
			tasks[r.GetComponent()] = append(tasks[r.GetComponent()], t)
		}
	}
	if len(tasks) == 0 {
		return nil
	}
	traced, above := map[string]*topov1.EventTime{}, map[string]upstream{}
	for _, c := range graph.GetComponents() { // each follows those that it reads
		var u upstream
		own, isSpout := tasks[c.GetName()], len(c.GetInputs()) == 0
		for _, in := range c.GetInputs() {
			u.add(above[in.GetComponent()])
		}
		for _, t := range own {
			if isSpout {
				u.add(upstream{spouts: []*topov1.EventTime{t}, newest: t.GetNewest()})
			} else if holdsFor(t, topov1.HoldReason_HOLD_REASON_PENDING_INPUT) {
				u.add(upstream{pending: t})
			}
		}
		if len(own) > 0 {
			traced[c.GetName()] = u.eventTime(own, isSpout)
		}
		if !isSpout && len(u.spouts) > 0 {
			u.spouts = []*topov1.EventTime{decisive(u.spouts, unixSeconds(traced[c.GetName()].GetTime()))}
		}
		above[c.GetName()] = u
	}
	return traced
}

// eventTime returns that of a component, given its tasks'.
func (u upstream) eventTime(tasks []*topov1.EventTime, isSpout bool) *topov1.EventTime {
	own := slices.MinFunc(tasks, earlier)
	if isSpout {
		own = decisive(tasks, math.Inf(-1))
	}
	t := &topov1.EventTime{Time: own.GetTime(), StillSeconds: own.GetStillSeconds(), HasTimers: own.GetHasTimers(), Newest: u.newest}
	if len(u.spouts) == 0 { // their workers have not reported
		return t
	}
	holder := decisive(u.spouts, unixSeconds(own.GetTime()))
	overtaken := unixSeconds(holder.GetTime()) > unixSeconds(own.GetTime()) || holdsFor(holder, topov1.HoldReason_HOLD_REASON_ENDED)
	if overtaken && u.pending != nil {
		holder = u.pending
	}
	t.Holder = holder.GetHolder()
	return t
}

func (e *analysis) traceEventTimes() {
	var reports []*topov1.TaskReport
	for _, c := range e.components {
		for _, t := range c.tasks {
			reports = append(reports, t.TaskReport)
		}
	}
	traced := trace(e.status.GetGraph(), reports)
	for _, c := range e.components {
		c.eventTime = traced[c.GetName()]
		if c.eventTime != nil {
			c.eventTime.WaitsFor = Holder(c.eventTime.GetHolder())
		}
	}
}

// NameHolders gives each bolt's task the holder of its component's event time.
func NameHolders(graph *topov1.Graph, reports []*topov1.TaskReport) {
	traced := trace(graph, reports)
	for _, c := range graph.GetComponents() {
		if len(c.GetInputs()) == 0 {
			delete(traced, c.GetName())
		}
	}
	for _, r := range reports {
		if of, t := traced[r.GetComponent()], r.GetEventTime(); of != nil && t != nil {
			t.Holder, t.Newest = of.GetHolder(), of.GetNewest()
		}
	}
}
