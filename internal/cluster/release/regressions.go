package release

// Ways in which a revision whose work moves can still do worse than the one before. They go by the health verdict's findings.

import (
	"fmt"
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

// throughput returns how many inputs a component's tasks have finished in a second of late, or for a spout read.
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

// addFindings notes those of the old revision that excuse the same in the new.
func (b baseline) addFindings(findings []*topov1.Finding) {
	for _, f := range findings {
		if f.GetCause() == topov1.Cause_CAUSE_STALLED_EVENT_TIME {
			b.of(f.GetComponent()).StalledEventTime = true
		} else if cannotKeepUp(f) { // so it ran flat out, and its pace says nothing of what the source brings
			b.of(f.GetComponent()).Throughput = 0
		}
	}
}

func (b baseline) stalledEventTime() bool {
	for _, component := range b {
		if component.GetStalledEventTime() {
			return true
		}
	}
	return false
}

// regression says how the new workers do worse than the old, or returns "". A component that merely has more input than
// before is not to blame, so it must also have lost half of its pace.
func (b baseline) regression(graph *topov1.Graph, look Look) string {
	tasks := tasksByComponent(look.New)
	for _, f := range look.Findings {
		if stallsEventTime(f) && !b.stalledEventTime() {
			return f.GetText()
		}
		i := slices.IndexFunc(graph.GetComponents(), func(c *topov1.Component) bool { return c.GetName() == f.GetComponent() })
		if i < 0 || !cannotKeepUp(f) || f.GetState() != topov1.HealthState_HEALTH_STATE_DEGRADED {
			continue
		}
		was, is := b[f.GetComponent()].GetThroughput(), throughput(graph.GetComponents()[i], tasks[f.GetComponent()])
		if is > 0 && is < was/2 { // work that has stopped altogether is found as such
			return fmt.Sprintf("%s cannot keep up: it handles %.1f values a second, and handled %.1f before", f.GetComponent(), is, was)
		}
	}
	return ""
}

// stillEventTime names a task whose event time has stood still for long while it was given values, or returns "". It takes
// the health verdict longer than a watch to tell that from a partition that is about to count as idle.
func stillEventTime(workers []*topov1.WorkerStatus) string {
	const leastSeconds, fewValues = 10, 10
	for task := range tasksOf(workers) {
		t := task.GetEventTime()
		if still := t.GetStillSeconds(); t.GetHasTimers() && t.GetValuesSinceMoved() >= fewValues &&
			still >= max(leastSeconds, 2*t.GetLongestStillSeconds(), 2*task.GetQuietSeconds()) {
			return fmt.Sprintf("the event time of %v stands still", idOf(task))
		}
	}
	return ""
}
