package diagnosis

import (
	"fmt"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// checkLosses finds tuples that nothing could replay. No retry makes up for those, so the finding lasts as long as the
// worker that counted them.
func (e *examination) checkLosses(c *component) {
	var lost uint64
	for _, t := range c.tasks {
		lost += t.GetCounters()[metrics.UnanchoredLost]
	}
	if lost > 0 {
		e.find(topov1.Cause_CAUSE_PROBLEM, c,
			fmt.Sprintf("%s may have lost %s of its tuples with no anchor, when a stream between workers broke",
				c.GetName(), Count(float64(lost))),
			"Nothing replays what Tick, Idle or Flush emits. Keep the data in a topology.State, "+
				"or hold the inputs and emit with EmitAnchored.")
	}
}
