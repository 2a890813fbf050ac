package diagnosis

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These are in seconds.
const (
	// stalledAfter is how long event time must stand still to be a finding. It is a little over the default IdleAfter,
	// because a caught-up partition normally holds event time for that long.
	stalledAfter = 35
	// When no input is flowing, another partition must be farAhead past event time to show that windows are waiting.
	farAhead = 60
	// farBehindOthers is how far a moving event time may trail the newest partition, unless it is on course to catch up
	// within gainWithin.
	farBehindOthers, gainWithin = 15 * 60, 3600
	day                         = 24 * 3600
)

// Holder describes what an event time is waiting for.
func Holder(h *topov1.EventTimeHolder) string {
	task := fmt.Sprintf("%s[%d]", h.GetComponent(), h.GetTask())
	partition := fmt.Sprintf("partition %q of %s", h.GetPartition(), task)
	silent := partition + ", which has had no records for " + Seconds(h.GetSilentSeconds())
	switch h.GetReason() {
	case topov1.HoldReason_HOLD_REASON_READING:
		return partition + ", which is being read"
	case topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP:
		return silent + " and is not caught up"
	case topov1.HoldReason_HOLD_REASON_CAUGHT_UP:
		return silent + " and is not idle yet"
	case topov1.HoldReason_HOLD_REASON_SILENT:
		return silent
	case topov1.HoldReason_HOLD_REASON_INTERRUPTED:
		if h.GetPartition() != "" {
			task = partition
		}
		return task + ", whose source is not being read"
	case topov1.HoldReason_HOLD_REASON_IDLE:
		return "newer values: all partitions are idle"
	case topov1.HoldReason_HOLD_REASON_ENDED:
		return "nothing: the input has ended"
	case topov1.HoldReason_HOLD_REASON_PENDING_INPUT:
		return "an input or a timer that " + task + " holds or retries"
	}
	return "a spout that has not reported"
}

// stallAdvice has the advice for each reason that can stall event time: one text for any operator, and one that needs a
// code change.
var stallAdvice = map[topov1.HoldReason]struct{ any, inCode string }{
	topov1.HoldReason_HOLD_REASON_READING: {
		"Its values do not advance its watermark: check their timestamps, and the sender's clock.",
		"The function of Watermarks may return the wrong field or unit.",
	},
	topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP: {any: "The partition has a backlog that has not been read yet, or is unreachable. " +
		"Nothing is lost: event time moves on once it has been read."},
	topov1.HoldReason_HOLD_REASON_CAUGHT_UP: {
		"Event time moves on once the partition counts as idle.", "Lower the spout's IdleAfter in the program to wait less.",
	},
	topov1.HoldReason_HOLD_REASON_SILENT: {
		"Its spout cannot tell an empty partition from one that is behind.", "Give the spout the method CaughtUp: see topology.IdleAfter.",
	},
	topov1.HoldReason_HOLD_REASON_INTERRUPTED:   {any: "Fix the spout's error. Nothing is lost: event time moves on once it reads again."},
	topov1.HoldReason_HOLD_REASON_PENDING_INPUT: {any: "Event time moves on once that has succeeded, or has become a dead letter."},
}

// checkStalls reports the bolts whose windows or timers are waiting for event time, once for each holder. It returns
// the names of the spouts whose backlog is the cause.
func (e *analysis) checkStalls() (stalling map[string]bool) {
	named, stalling := map[*topov1.EventTimeHolder]bool{}, map[string]bool{}
	for _, c := range e.components {
		t, h := c.eventTime, c.eventTime.GetHolder()
		if !t.GetHasTimers() || named[h] || c.allLate {
			continue
		}
		text := fmt.Sprintf("%s has had no event time for %s", c.GetName(), Seconds(t.GetStillSeconds()))
		at := t.GetTime().AsTime().Format(time.RFC3339)
		if t.GetTime() != nil {
			text = fmt.Sprintf("the event time of %s has stood at %s for %s", c.GetName(), at, Seconds(t.GetStillSeconds()))
		}
		state, advice := unhealthy, stallAdvice[h.GetReason()]
		switch {
		case e.isStalled(c):
			if holdsFor(t, topov1.HoldReason_HOLD_REASON_CAUGHT_UP, topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP) { // both clear by themselves
				state = degraded
			}
			if holdsFor(t, topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP) {
				stalling[h.GetComponent()] = true
			}
		case e.isFrozen(c):
			text, advice = text+", though values keep coming", stallAdvice[topov1.HoldReason_HOLD_REASON_READING]
		case e.isLeftBehind(c):
			text = fmt.Sprintf("the event time of %s is %s, which is %s behind the newest partition", c.GetName(), at, Seconds(lead(t)))
			advice.any, advice.inCode = "Windows that are newer than that partition's values cannot close. Check the sender's clock.", ""
			if lead(t) < day {
				state = degraded
			}
		default:
			continue
		}
		named[h] = true
		e.find(state, topov1.Cause_CAUSE_STALLED_EVENT_TIME, c, text+": it waits for "+Holder(h), sentences(advice.any, c.inCode(advice.inCode)))
	}
	return stalling
}

// lead returns how many seconds the newest partition is ahead of an event time.
func lead(t *topov1.EventTime) float64 {
	if t.GetNewest() == nil {
		return 0
	}
	return unixSeconds(t.GetNewest()) - unixSeconds(t.GetTime())
}

// heldUp reports whether back-pressure explains why a bolt's event time waits for its holder.
func (e *analysis) heldUp(c *component) bool {
	holder := e.byName[c.eventTime.GetHolder().GetComponent()]
	return holder != nil && holder.explained
}

// isFrozen reports whether a bolt keeps receiving values whose timestamps do not advance.
func (e *analysis) isFrozen(c *component) bool {
	t := c.eventTime
	var values, recent uint64
	longest := 0.0
	for _, task := range c.tasks {
		values, recent = values+task.GetEventTime().GetValuesSinceMoved(), recent+received(task.GetRecent())
		longest = max(longest, task.GetEventTime().GetLongestStillSeconds())
	}
	// Coarse timestamps, such as whole minutes, normally stand still for a long time.
	allowed, age := max(stalledAfter, 1.5*min(longest, 3600)), e.ago(t.GetTime())
	if age-t.GetStillSeconds() < farBehindOthers { // the stream is live
		allowed = max(allowed, 75)
	}
	for _, unit := range []int64{3600, day} {
		if t.GetTime().GetSeconds()%unit == 0 && age < 2*float64(unit) {
			return false
		}
	}
	still, quiet := t.GetStillSeconds(), c.quiet()
	return values >= fewRecords && values > recent && still-quiet >= allowed && quiet < max(stalledAfter, still/4) &&
		!holdsFor(t, topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP, topov1.HoldReason_HOLD_REASON_PENDING_INPUT,
			topov1.HoldReason_HOLD_REASON_INTERRUPTED, topov1.HoldReason_HOLD_REASON_ENDED)
}

// isLeftBehind reports whether a bolt's event time advances, but follows a partition that stays far behind the others.
func (e *analysis) isLeftBehind(c *component) bool {
	t, first := c.eventTime, c.tasks[0]
	if t.GetTime() == nil || lead(t) < farBehindOthers || metrics.Span(first.GetMinutes()) < minTrend || e.heldUp(c) ||
		t.GetHolder().GetPartition() == "" || t.GetStillSeconds() >= stalledAfter {
		return false
	}
	pace, known := 0.0, false // in seconds of event time per second
	for _, period := range []*topov1.TaskReport{first.GetRecent(), first.GetMinutes()} {
		if was := period.GetEventTime().GetTime(); was != nil {
			pace, known = max(pace, (unixSeconds(first.GetEventTime().GetTime())-unixSeconds(was))/metrics.Span(period)), true
		}
	}
	return known && lead(t) > (pace-1)*gainWithin
}

// isStalled reports whether a bolt's event time stands still for a reason other than back-pressure or a lack of input.
func (e *analysis) isStalled(c *component) bool {
	t := c.eventTime
	if min(t.GetStillSeconds(), t.GetHolder().GetHoldingSeconds()) < stalledAfter || stallAdvice[t.GetHolder().GetReason()].any == "" {
		return false
	}
	if holdsFor(t, topov1.HoldReason_HOLD_REASON_PENDING_INPUT, topov1.HoldReason_HOLD_REASON_INTERRUPTED) {
		return true
	}
	lead, flowing := lead(t), c.load.GetInRate() > 0
	switch t.GetHolder().GetReason() {
	case topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP:
		return flowing || !e.heldUp(c)
	case topov1.HoldReason_HOLD_REASON_READING: // a sparse stream, or one with coarse timestamps, moves only now and then
		return lead >= farAhead || t.GetTime() == nil && flowing
	}
	return lead >= farAhead || lead > 0 && flowing
}
