package diagnosis

import (
	"fmt"
	"slices"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A spout that keeps up has some records on their way at any moment: those of inTransit seconds, and fewRecords more.
const inTransit, fewRecords = 2, 10

// backlog says in words what a spout knows that it has yet to read, or returns "". The lag cannot tell that, since it
// also counts the records that have been read and wait for a commit.
func (c *component) backlog() string {
	unread, allowed := 0.0, 0.0
	if rate := c.load.GetInRate(); rate > 0 {
		allowed = rate*inTransit + fewRecords
	}
	for _, t := range c.tasks {
		unread += t.GetGauges()[metrics.Unread]
	}
	if metrics.Finite(unread) && unread > allowed {
		return "its source has " + Count(unread) + " unread"
	}
	for _, t := range c.tasks {
		h := t.GetEventTime().GetHolder()
		if h.GetReason() == topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP && h.GetSilentSeconds() > inTransit {
			return fmt.Sprintf("its partition %q is not caught up", h.GetPartition())
		}
	}
	return ""
}

// backlogStallsEventTime reports whether some bolt's timers have long waited for a partition that the spout has yet to read.
func (e *examination) backlogStallsEventTime(spout *component) bool {
	return slices.ContainsFunc(spout.below, func(c *component) bool {
		t := c.eventTime
		return t.GetHasTimers() && t.GetHolder().GetComponent() == spout.GetName() &&
			holdsFor(t, topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP) && e.isStalled(c)
	})
}
