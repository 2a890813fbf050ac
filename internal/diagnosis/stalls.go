package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These are in seconds.
const (
	// stalledAfter is how long event time must stand still to be a finding. It is a little over the default IdleAfter,
	// for which a partition that is caught up holds event time in ordinary life.
	stalledAfter = 35
	// farAhead is how far another partition must be past event time to show that windows are waiting, if none is being read.
	farAhead = 60
	// lateLasts is how long late values stay a finding.
	lateLasts = 15 * 60
)

// Holder says in words what an event time waits for.
func Holder(h *topov1.EventTimeHolder) string {
	task := fmt.Sprintf("%s[%d]", h.GetComponent(), h.GetTask())
	partition := fmt.Sprintf("partition %q of %s", h.GetPartition(), task)
	silent := partition + ", which has given nothing for " + Seconds(h.GetSilentSeconds())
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

var stallAdvice = map[topov1.HoldReason]string{
	topov1.HoldReason_HOLD_REASON_READING: "Its values do not move its watermark. Check the times that the function of " +
		"Watermarks returns for them.",
	topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP: "It has a backlog that waits its turn, or cannot be reached. " +
		"Nothing is lost: event time moves on once it has been read.",
	topov1.HoldReason_HOLD_REASON_CAUGHT_UP: "Event time moves on after the spout's IdleAfter. Lower that to wait less.",
	topov1.HoldReason_HOLD_REASON_SILENT: "Its spout cannot tell an empty partition from one that is behind. " +
		"Give the spout the method CaughtUp: see topology.IdleAfter.",
	topov1.HoldReason_HOLD_REASON_INTERRUPTED:   "Fix the spout's error. Nothing is lost: event time moves on once it reads again.",
	topov1.HoldReason_HOLD_REASON_PENDING_INPUT: "Event time moves on once that has succeeded, or has become a dead letter.",
}

// checkStalls finds the bolts whose windows or timers wait for event time. It names each holder once.
func (e *examination) checkStalls() {
	named := map[*topov1.EventTimeHolder]bool{}
	for _, c := range e.components {
		t, h := c.eventTime, c.eventTime.GetHolder()
		if !t.GetHasTimers() || named[h] || !e.isStalled(c) {
			continue
		}
		named[h] = true
		text := fmt.Sprintf("%s has had no event time for %s", c.GetName(), Seconds(t.GetStillSeconds()))
		if at := t.GetTime(); at != nil {
			text = fmt.Sprintf("the event time of %s has stood at %s for %s",
				c.GetName(), at.AsTime().Format(time.RFC3339), Seconds(t.GetStillSeconds()))
		}
		e.find(topov1.Cause_CAUSE_STALLED_EVENT_TIME, c, text+": it waits for "+Holder(h), stallAdvice[h.GetReason()])
	}
}

// isStalled reports whether a bolt's event time stands still for another cause than back-pressure or a lack of input.
func (e *examination) isStalled(c *component) bool {
	t := c.eventTime
	if min(t.GetStillSeconds(), t.GetHolder().GetHoldingSeconds()) < stalledAfter || stallAdvice[t.GetHolder().GetReason()] == "" {
		return false
	}
	if holdsFor(t, topov1.HoldReason_HOLD_REASON_PENDING_INPUT, topov1.HoldReason_HOLD_REASON_INTERRUPTED) {
		return true
	}
	lead := 0.0
	if t.GetNewest() != nil {
		lead = unixSeconds(t.GetNewest()) - unixSeconds(t.GetTime())
	}
	flowing := c.load.GetInRate() > 0
	switch t.GetHolder().GetReason() {
	case topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP:
		heldUp := slices.ContainsFunc(e.components, func(spout *component) bool {
			return spout.GetName() == t.GetHolder().GetComponent() && spout.explained()
		})
		return flowing || !heldUp
	case topov1.HoldReason_HOLD_REASON_READING: // a sparse stream, or one with coarse times, moves now and then
		return lead >= farAhead || t.GetTime() == nil && flowing
	}
	return lead >= farAhead || lead > 0 && flowing
}

// checkLateValues says how many values have been late for a bolt's windows, and where they went.
func (e *examination) checkLateValues(c *component) {
	var late, lettered, dropped uint64
	since := float64(lateLasts)
	for _, t := range c.tasks {
		counters := t.GetCounters()
		late += counters[metrics.LateValues]
		lettered += counters[metrics.LateDeadLettered]
		dropped += counters[metrics.LateDropped]
		if et := t.GetEventTime(); et != nil && et.SinceLateSeconds != nil {
			since = min(since, et.GetSinceLateSeconds())
		}
	}
	if since >= lateLasts {
		return
	}
	var places []string
	for _, p := range []struct {
		n     uint64
		place string
	}{{lettered, "dead-lettered"}, {dropped, "dropped"}, {late - min(lettered+dropped, late), "sent on its stream of late values"}} {
		if p.n > 0 {
			places = append(places, Count(float64(p.n))+" "+p.place)
		}
	}
	values, when := "values", "just now"
	if late == 1 {
		values = "value"
	}
	if since >= 1 {
		when = Seconds(since) + " ago"
	}
	e.find(topov1.Cause_CAUSE_LATE_VALUES, c,
		fmt.Sprintf("%s has had %s late %s (%s), the last %s", c.GetName(), Count(float64(late)), values, strings.Join(places, ", "), when),
		"They are in no window. Raise the delay of Watermarks if a partition is out of order, or IdleAfter if it has pauses.")
}
