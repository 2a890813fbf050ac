package release

// A revision that makes progress can still perform worse than its predecessor. This file detects that from the findings
// of the diagnosis.

import (
	"fmt"
	"maps"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func stallsEventTime(f *topov1.Finding) bool {
	return f.GetCause() == topov1.Cause_CAUSE_STALLED_EVENT_TIME && f.GetState() == topov1.HealthState_HEALTH_STATE_UNHEALTHY
}

func cannotKeepUp(f *topov1.Finding) bool {
	causes := []topov1.Cause{topov1.Cause_CAUSE_SLOW_BOLT, topov1.Cause_CAUSE_SKEWED_KEY, topov1.Cause_CAUSE_FALLING_BEHIND}
	return slices.Contains(causes, f.GetCause())
}

// throughput returns how many inputs per second a component's tasks have finished recently. For a spout it counts the
// values read.
func throughput(c *topov1.Component, tasks []*topov1.TaskReport) (rate float64) {
	for _, t := range tasks {
		done := t.GetRecent().GetAcked()
		if isSpout(c) {
			done = t.GetRecent().GetEmitted()
		}
		rate += metrics.Rate(t, done)
	}
	return rate
}

// addFindings records the old revision's findings that excuse the same findings in the new revision.
func (b baseline) addFindings(findings []*topov1.Finding) {
	for _, f := range findings {
		if f.GetCause() == topov1.Cause_CAUSE_STALLED_EVENT_TIME {
			b.of(f.GetComponent()).StalledEventTime = true
		} else if cannotKeepUp(f) { // it was saturated, so its throughput does not show how much the source offers
			b.of(f.GetComponent()).Throughput = 0
		}
	}
}

func (b baseline) stalledEventTime() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b)), (*topov1.Baseline).GetStalledEventTime)
}

// regression describes how the new workers do worse than the old, or returns "". A component that cannot keep up may
// just have more input than before, so it is blamed only if its throughput has also halved.
func (b baseline) regression(graph *topov1.Graph, obs Observation) string {
	tasks := tasksByComponent(obs.New)
	for _, f := range obs.Findings {
		if stallsEventTime(f) && !b.stalledEventTime() {
			return f.GetText()
		}
		i := slices.IndexFunc(graph.GetComponents(), func(c *topov1.Component) bool { return c.GetName() == f.GetComponent() })
		if i < 0 || !cannotKeepUp(f) || f.GetState() != topov1.HealthState_HEALTH_STATE_DEGRADED {
			continue
		}
		was, is := b[f.GetComponent()].GetThroughput(), throughput(graph.GetComponents()[i], tasks[f.GetComponent()])
		if is > 0 && is < was/2 { // progress reports work that has stopped altogether
			return fmt.Sprintf("%s cannot keep up: it handles %.1f records/s, and handled %.1f before", f.GetComponent(), is, was)
		}
	}
	return ""
}

// stillEventTime describes a task whose event time has not advanced for a long time although it received values, or
// returns "". The judge checks this itself because the diagnosis takes longer than a watch to tell such a stall from a
// partition that is about to count as idle.
func stillEventTime(workers []*topov1.WorkerStatus) string {
	const leastSeconds, fewValues = 10, 10
	for _, task := range tasksOf(workers) {
		t := task.GetEventTime()
		if still := t.GetStillSeconds(); t.GetHasTimers() && t.GetValuesSinceMoved() >= fewValues &&
			still >= max(leastSeconds, 2*t.GetLongestStillSeconds(), 2*task.GetQuietSeconds()) {
			return fmt.Sprintf("the event time of %v stands still", idOf(task))
		}
	}
	return ""
}
