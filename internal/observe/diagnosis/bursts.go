package diagnosis

import (
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Bottlenecks are detected in the figures of the last seconds, which one burst or one long call can dominate. The
// figures of the last minutes decide whether a bottleneck needs attention.

// lasting is how many seconds of waiting count as more than a burst.
const lasting = 30

// downgradeBursts lowers the state of bottleneck findings that have not lasted. A busy bolt counts as healthy if
// nothing waits for it.
func (e *analysis) downgradeBursts() {
	fallsBehind := func(f *topov1.Finding) bool { return f.GetCause() == topov1.Cause_CAUSE_FALLING_BEHIND }
	if slices.ContainsFunc(e.findings, fallsBehind) {
		return
	}
	// An upgrade's trial must see a bottleneck while it watches, and makes its own allowance for bursts.
	release := e.status.GetRelease()
	lasts := release.GetTrial() != nil || release.GetNewest().GetProof() == topov1.Proof_PROOF_UNPROVEN
	var waits, alwaysBusy bool
	for _, c := range e.components {
		waits = waits || c.load.GetBlocked()+c.load.GetFull() >= often || c.isSpout() && e.isBehind(c, c.trend())
		for _, t := range c.tasks {
			waits = waits || t.load.GetBusy() >= fullyBusy && t.waiting() > 0
			alwaysBusy, lasts = alwaysBusy || t.isAlwaysBusy(), lasts || t.isOverloaded()
		}
	}
	for _, f := range e.findings {
		switch cause := f.GetCause(); {
		case !isBottleneck(f):
		case cause == topov1.Cause_CAUSE_SLOW_SOURCE:
			if c := e.byName[f.GetComponent()]; e.isNew(c, c.trend()) {
				markAsBurst(f)
			}
		case !waits && !alwaysBusy && (cause == topov1.Cause_CAUSE_SLOW_BOLT || cause == topov1.Cause_CAUSE_SKEWED_KEY):
			f.State = healthy
		case !lasts:
			markAsBurst(f)
		}
	}
}

func markAsBurst(f *topov1.Finding) {
	f.State, f.Text = progressing, "for the moment, "+f.GetText()
	f.Advice = sentences("No action is needed unless this lasts.", f.GetAdvice())
}

// isOverloaded reports whether a task has been under back-pressure or fully busy for longer than a burst, or has that
// much work queued.
func (t task) isOverloaded() bool {
	times, span := t.GetMinutes().GetTimes(), metrics.Span(t.GetMinutes())
	return times.GetBlocked()+times.GetFull() >= max(lasting, often*span) || t.isAlwaysBusy() || float64(t.waiting())*t.meanCall() >= lasting
}

// isAlwaysBusy reports whether a task has been fully busy throughout the last minutes.
func (t task) isAlwaysBusy() bool {
	return t.GetMinutes().GetTimes().GetBusy() >= max(lasting, fullyBusy*metrics.Span(t.GetMinutes()))
}

// restsBetweenCalls reports whether a task looks busy in the last seconds only because one call takes about that long.
func (t task) restsBetweenCalls() bool {
	return t.meanCall() >= minPeriod && t.waiting() == 0 && t.GetMinutes().GetTimes().GetBusy() < saturated*metrics.Span(t.GetMinutes())
}

// waiting returns how many inputs a bolt's task has queued besides the one that it is executing.
func (t task) waiting() uint64 { return max(t.GetQueued(), 1) - 1 }

// meanCall returns the mean seconds of the recent Execute calls or, if none has ended recently, of all the task's
// calls.
func (t task) meanCall() float64 {
	if recent := t.GetRecent().GetExecuteLatency(); recent.GetSum() > 0 {
		return metrics.Mean(recent)
	}
	return metrics.Mean(t.GetExecuteLatency())
}

// isNew reports whether a spout's backlog arose in the last seconds.
func (e *analysis) isNew(c *component, b trend) bool {
	before := trend{gauge: b.gauge, amount: b.amount - b.recent*metrics.Period(c.tasks[0].TaskReport)}
	return e.isBehind(c, b) && !e.isBehind(c, before)
}
