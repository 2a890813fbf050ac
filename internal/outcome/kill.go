package outcome

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Kill returns a copy of a stored outcome with its totals and its words. A count that no worker could give is not
// known, and is never told as 0.
func Kill(name string, stored *topov1.KillOutcome) *topov1.KillOutcome {
	k := proto.CloneOf(stored)
	k.Drained, k.Exact, k.Unacked, k.Notes = true, true, nil, nil
	var unacked uint64
	for _, w := range k.GetWorkers() {
		unacked += w.GetUnacked()
		if w.GetDrained() {
			w.Exact = true
			continue
		}
		k.Drained, k.Exact = false, k.GetExact() && w.GetExact()
		detail := w.GetDetail()
		if detail == "" {
			detail = fmt.Sprintf("it left %d unacked", w.GetUnacked())
		}
		if w.GetHost() != "" { // or else it stands for all, none of which is known
			detail = fmt.Sprintf("worker %d on %s: %s", w.GetIndex(), w.GetHost(), detail)
		}
		k.Notes = append(k.Notes, detail)
	}
	if k.GetExact() || unacked > 0 {
		k.Unacked = &unacked
	}
	k.Summary = name + " killed before it had drained; "
	switch {
	case k.GetDrained():
		k.Summary = name + " killed: it drained, and left nothing unacked"
	case k.GetExact() && unacked == 0:
		k.Summary += "its spouts had nothing unacked, but some of its tasks did not close"
	case k.GetExact():
		k.Summary += fmt.Sprintf("its workers reported %d unacked, for the next run to replay", unacked)
	case unacked > 0:
		k.Summary += fmt.Sprintf("its workers last reported %d unacked, but not all gave a final count, "+
			"and the next run replays what was not acked", unacked)
	default:
		k.Summary += "how much it left unacked is not known, and the next run replays what was not acked"
	}
	return k
}
