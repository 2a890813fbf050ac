package outcome

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// drain sums up how an epoch's workers ended, in a kill or in a switch to new workers.
type drain struct {
	unacked, lost       uint64
	exact, cannotReplay bool
	notes               []string // one for each worker that did not drain
}

func sumDrain(ends []*topov1.WorkerEnd) drain {
	d := drain{exact: true}
	for _, w := range ends {
		if w.GetDrained() {
			continue
		}
		d.unacked += w.GetUnacked()
		d.lost += w.GetLost()
		d.exact, d.cannotReplay = d.exact && w.GetExact(), d.cannotReplay || w.GetCannotReplay()
		detail := cmp.Or(w.GetDetail(), fmt.Sprintf("it left %d unacked", w.GetUnacked()))
		if w.GetHost() != "" { // an entry without a host stands for several workers
			detail = fmt.Sprintf("worker %d on %s: %s", w.GetIndex(), w.GetHost(), detail)
		}
		d.notes = append(d.notes, detail)
	}
	return d
}

// left describes how many records were left unacked, and whether they will be replayed.
func (d drain) left() string {
	var count string
	switch {
	case d.exact && d.unacked == 0:
		return "its spouts had nothing unacked, but some of its tasks did not close"
	case d.exact:
		count = fmt.Sprintf("its workers reported %d unacked", d.unacked)
	case d.unacked > 0:
		count = fmt.Sprintf("its workers last reported %d unacked (not all gave a final count)", d.unacked)
	default:
		count = "how much it left unacked is not known"
	}
	switch {
	case d.lost > 0 && d.lost == d.unacked:
		return count + ", which are lost, since their spout cannot replay"
	case d.lost > 0:
		return count + fmt.Sprintf(", of which %d are lost, since their spout cannot replay; the next run replays the rest", d.lost)
	case d.exact:
		return count + ", for the next run to replay"
	case d.cannotReplay:
		return count + ", and one of its spouts cannot replay: what that left unacked is lost"
	}
	return count + ", and the next run replays what was not acked if its spouts can"
}

// IncompleteDrains returns notes on the topology's recent drains that were cut short and for which caused returns true.
// st may be nil.
func IncompleteDrains(st *topov1.TopologyStatus, caused func(*topov1.IncompleteDrain) bool) (notes []string) {
	for _, cut := range st.GetAssignment().GetIncompleteDrains() {
		if !caused(cut) {
			continue
		}
		who := "It was switched to new workers"
		if cut.GetRevision() != cut.GetNextRevision() {
			who = fmt.Sprintf("Revision %d was stopped", cut.GetRevision())
		}
		d := sumDrain(cut.GetWorkers())
		notes = append(notes, who+" before it had drained; "+d.left())
		notes = append(notes, d.notes...)
	}
	return notes
}

// withDrains wraps verdict, so that its notes begin with the incomplete drains that led to the given epoch or a later
// one.
func withDrains(deployment string, epoch uint64, verdict Verdict) Verdict {
	return func(s Snapshot) (*topov1.Outcome, bool) {
		o, final := verdict(s)
		if s.Wanted.GetDeployment() == deployment {
			notes := IncompleteDrains(s.Status, func(d *topov1.IncompleteDrain) bool { return d.GetNextEpoch() >= epoch })
			o.Notes = append(notes, o.GetNotes()...)
		}
		return o, final
	}
}

// Kill returns a copy of a stored outcome with the totals and the summary filled in. If no worker could count its
// unacked records, Unacked is nil rather than 0.
func Kill(name string, stored *topov1.KillOutcome) *topov1.KillOutcome {
	k := proto.CloneOf(stored)
	for _, w := range k.GetWorkers() {
		w.Exact = w.GetExact() || w.GetDrained()
	}
	d := sumDrain(k.GetWorkers())
	k.Drained, k.Exact, k.Unacked, k.Lost, k.Notes = len(d.notes) == 0, d.exact, nil, d.lost, d.notes
	if d.exact || d.unacked > 0 {
		k.Unacked = &d.unacked
	}
	k.Summary = name + " killed before it had drained; " + d.left()
	if k.GetDrained() {
		k.Summary = name + " killed: it drained, and left nothing unacked"
	}
	return k
}
