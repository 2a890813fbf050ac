package diagnosis

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A task reports its own event time, and the holder that keeps it from advancing within the task: a source partition,
// or a bolt's pending input. This file follows the graph upstream to find the holder of each bolt's event time.

// upstream describes the sources on which a component's event time depends.
type upstream struct {
	// spouts has the event times of a spout's tasks or, for a bolt, that of the one spout task that its event time
	// follows.
	spouts []*topov1.EventTime
	newest *timestamppb.Timestamp
	// pending is the earliest event time among the upstream bolt tasks that have pending inputs, or nil.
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

// unixSeconds returns t in seconds since 1970, or minus infinity if t is nil.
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

// decisive returns the spout task whose watermark determines an event time: the lowest among the tasks that are waited
// for or, if all are idle or have ended, the highest.
func decisive(spouts []*topov1.EventTime, reached float64) *topov1.EventTime {
	awaited := slices.DeleteFunc(slices.Clone(spouts), func(t *topov1.EventTime) bool {
		return holdsFor(t, topov1.HoldReason_HOLD_REASON_IDLE, topov1.HoldReason_HOLD_REASON_ENDED)
	})
	if len(awaited) == 0 {
		return slices.MaxFunc(spouts, earlier)
	}
	// A silent task is no longer waited for once event time has passed its watermark.
	unpassed := slices.DeleteFunc(slices.Clone(awaited), func(t *topov1.EventTime) bool {
		return holdsFor(t, topov1.HoldReason_HOLD_REASON_SILENT) && unixSeconds(t.GetTime()) < reached
	})
	if len(unpassed) > 0 {
		awaited = unpassed
	}
	return slices.MinFunc(awaited, earlier)
}

// trace returns the event time of each component that has one, by component name.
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
	for _, c := range graph.GetComponents() { // in topological order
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

// eventTime returns a component's event time, given those of its tasks.
func (u upstream) eventTime(tasks []*topov1.EventTime, isSpout bool) *topov1.EventTime {
	own := slices.MinFunc(tasks, earlier)
	if isSpout {
		own = decisive(tasks, math.Inf(-1))
	}
	t := &topov1.EventTime{Time: own.GetTime(), StillSeconds: own.GetStillSeconds(), HasTimers: own.GetHasTimers(), Newest: u.newest}
	if len(u.spouts) == 0 { // the spouts' workers have not reported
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

// NameHolders sets the holder in each bolt task's report to the holder of its component's event time.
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
