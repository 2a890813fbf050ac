package diagnosis

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// lateLasts is how many seconds late values stay a finding.
	lateLasts = 15 * 60
	// fewLate is the share of late values that still counts as healthy, provided that the program handles or drops
	// them.
	fewLate = 0.01
)

// checkLateValues reports how many values were too late for a bolt's windows, and what happened to them.
func (e *analysis) checkLateValues(c *component) {
	var late, deadLettered, dropped, all uint64
	since := float64(lateLasts)
	for _, t := range c.tasks {
		counters := t.GetCounters()
		all += received(t.TaskReport)
		late += counters[metrics.LateValues]
		deadLettered += counters[metrics.LateDeadLettered]
		dropped += counters[metrics.LateDropped]
		if et := t.GetEventTime(); et != nil && et.SinceLateSeconds != nil {
			since = min(since, et.GetSinceLateSeconds())
		}
	}
	if since >= lateLasts {
		return
	}
	places := listCounts(labelledCount{deadLettered, "dead-lettered"}, labelledCount{dropped, "dropped"},
		labelledCount{late - min(deadLettered+dropped, late), "sent on its stream of late values"})
	values, when := english.PluralWord(int(late), "value", ""), "just now"
	if since >= 1 {
		when = Seconds(since) + " ago"
	}
	state := degraded
	if deadLettered == 0 && float64(late) < fewLate*float64(all) {
		state = healthy
	}
	e.find(state, topov1.Cause_CAUSE_LATE_VALUES, c,
		fmt.Sprintf("%s has had %s late %s (%s), the last %s", c.GetName(), Count(float64(late)), values, places, when),
		sentences("They are not counted in any window.",
			c.inCode("In the program, raise the delay of Watermarks if a partition is out of order, or IdleAfter if it has pauses.")))
}

// findAllLate reports that a bolt's event time is ahead of all the values that it receives.
func (e *analysis) findAllLate(c *component, tally string) {
	text := "every value is late for " + c.GetName() + tally
	if at := c.eventTime.GetTime(); at != nil {
		text += ": its event time is already " + at.AsTime().Format(time.RFC3339)
	}
	e.find(unhealthy, topov1.Cause_CAUSE_LATE_VALUES, c, text, sentences(
		"Event time never goes back, so values are late until their times reach it.",
		"Find the sender whose clock ran ahead, or whose data is old.",
		c.inCode("The function of Watermarks can check the times that it returns.")))
	c.allLate = true
}
