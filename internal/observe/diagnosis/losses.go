package diagnosis

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const replayAdvice = "To survive a crash or an interrupted drain, use a source that keeps values until they are acked."

// lossWords has the text and the advice for each counter of lost data. The text is a format that takes the component
// and the count.
var lossWords = map[string]struct{ text, advice string }{
	metrics.LostRecords: {
		"%s has lost %s of its records, which were gone from its source before it had read them",
		"Increase the source's retention.",
	},
	metrics.LostBytes: {
		"%s has lost %s bytes, which were gone from its source before it had read them",
		"Keep files for longer before they are deleted or truncated.",
	},
	metrics.LostUnseen: {
		"%s may have lost input that was written and removed between two scans, which happened %s",
		"Keep more rotated files, and delete no live log while the topology is down.",
	},
	metrics.UnanchoredLost: {
		"%s may have lost %s of its tuples with no anchor, when a stream between workers broke",
		"Nothing replays what Tick, Idle or Flush emits. Keep the data in a topology.State, or hold the inputs and emit with EmitAnchored.",
	},
	metrics.UnackedLost: {
		"%s cannot replay, and has lost the values that were unacked when its worker stopped: %s at the last count",
		replayAdvice,
	},
	metrics.UnackedUnknown: {
		"the spout %s may have lost values, because it cannot replay and its worker ended abruptly %s",
		replayAdvice,
	},
}

// checkLosses adds the workers' latest counts to the status's record, and reports the unacknowledged losses. No retry
// recovers lost data, so these findings do not expire.
func (e *analysis) checkLosses() {
	var updates []*topov1.Loss
	for _, w := range e.status.GetWorkers() {
		counted, _ := losses.Tally(w.GetLosses(), w.GetEpoch(), w.GetReport(), nil)
		updates = append(updates, counted...)
	}
	if all, grown := losses.Merge(e.status.GetRecord().GetLosses(), updates); grown {
		record := cmp.Or(proto.CloneOf(e.status.GetRecord()), &topov1.HealthRecord{})
		record.Losses = all
		e.status.Record = record
	}
	for _, sum := range losses.Sums(e.status.GetRecord().GetLosses()) {
		words, known := lossWords[sum.Counter]
		if !known { // the counter comes from a newer release
			words.text = "%s has lost data (%s, by the counter " + strings.ReplaceAll(sum.Counter, "%", "%%") + ")"
		}
		count := Count(float64(sum.Count))
		if sum.Counter == metrics.UnackedUnknown || sum.Counter == metrics.LostUnseen { // these count events, not values
			count += " times"
			if sum.Count == 1 {
				count = "once"
			}
		}
		text := fmt.Sprintf(words.text, sum.Component, count)
		if sum.Last != nil {
			text += "; the last loss was " + Seconds(e.ago(sum.Last)) + " ago"
		}
		if c := e.byName[sum.Component]; c != nil && sum.Counter == metrics.UnanchoredLost {
			words.advice = c.inCode(words.advice)
		}
		until := "This finding remains until you run " + e.command("acknowledge") + "."
		if e.standalone() {
			until = "This finding remains until you delete " + filepath.Join(e.status.GetWorkers()[0].GetDataDir(), losses.FileName) + "."
		}
		f := e.find(unhealthy, topov1.Cause_CAUSE_LOST_DATA, nil, text, sentences(words.advice, until))
		f.Component, f.Acknowledgeable = sum.Component, !e.standalone()
	}
}

// outageAdvice returns the advice for a sink outage, including any risk of losing data.
func (e *analysis) outageAdvice() string {
	var spouts []string
	for _, c := range e.components {
		if slices.ContainsFunc(c.tasks, task.GetCannotReplay) {
			spouts = append(spouts, c.GetName())
		}
	}
	if len(spouts) == 0 {
		return "Fix its destination. Nothing is lost meanwhile, and it resumes automatically."
	}
	return "Fix its destination. It then resumes automatically. Until then a kill, a rebalance, an upgrade or any other stop " +
		"loses the unacked values, because " + listFew(spouts) + " cannot replay."
}
