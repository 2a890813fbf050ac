package release

// This file summarizes a history for clients.

import (
	"fmt"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Summarize returns how t's last upgrade went, or nil if t has never been upgraded.
func Summarize(t *privatepb.Topology, stored *topov1.History) *topov1.Release {
	if len(stored.GetRevisions()) == 0 || stored.GetDeployment() != t.GetDeployment() {
		return nil
	}
	h := History{stored}
	r := &topov1.Release{
		Newest: Brief(h.Newest()), Current: h.Current().GetNumber(), Undone: Brief(h.undone()), Summary: h.summary(),
	}
	if trial := h.GetTrial(); trial != nil {
		r.Trial = &topov1.Trial{
			Terms: trial.GetTerms(), Phase: trial.GetPhase(), Fault: trial.GetFault(), Waiting: trial.GetWaiting(),
		}
	}
	return r
}

// Brief returns a copy of r without its graph, arguments and variables, or nil if r is nil.
func Brief(r *topov1.Revision) *topov1.Revision {
	if r == nil {
		return nil
	}
	brief := &topov1.Revision{}
	for field, value := range r.ProtoReflect().Range { // a deep copy of the graph would slow every status
		brief.ProtoReflect().Set(field, value)
	}
	brief.Graph, brief.Program = nil, &topov1.Program{Binary: r.GetProgram().GetBinary()}
	return brief
}

// undone returns the revision that failed, if the last upgrade was undone by the cluster.
func (h History) undone() *topov1.Revision {
	newest := h.Newest()
	if newest.GetUndoes() != 0 && newest.GetState() != Cancelled {
		return h.Number(newest.GetUndoes())
	}
	if newest.GetState() == Failed {
		return newest
	}
	return nil
}

// summary describes the last upgrade in one sentence. It is shown to readers, so it never quotes a revision's detail or
// a trial's fault.
func (h History) summary() string {
	newest, current := h.Newest(), h.Current().GetNumber()
	n := newest.GetNumber()
	switch {
	case newest.GetUndoes() != 0 && newest.GetState() == Failed:
		return fmt.Sprintf("revision %d failed when input came, and runs on because the rollback, revision %d, failed too", current, n)
	case newest.GetUndoes() != 0 && newest.GetState() == OnTrial:
		return fmt.Sprintf("revision %d failed when input came, and is being rolled back as revision %d", current, n)
	case newest.GetUndoes() != 0 && newest.GetState() == Current:
		return fmt.Sprintf("revision %d failed when input came, and was rolled back as revision %d", newest.GetUndoes(), n)
	case newest.GetState() == OnTrial:
		return fmt.Sprintf("revision %d is on trial, to replace revision %d", n, current)
	case newest.GetState() == Failed:
		return fmt.Sprintf("the upgrade to revision %d failed and was undone, so revision %d is current", n, current)
	case newest.GetState() == Cancelled:
		return fmt.Sprintf("the upgrade to revision %d was called off, so revision %d is current", n, current)
	case newest.GetProof() == Unproven:
		return fmt.Sprintf("revision %d is current but unproven: it has yet to show that it can process input", n)
	case newest.GetProof() == Disproven:
		return fmt.Sprintf("revision %d has failed, but is current because no other has taken its place", n)
	case newest.GetProof() == Proven:
		return fmt.Sprintf("revision %d is current, and has been seen to process input", n)
	default:
		return fmt.Sprintf("revision %d is current", n)
	}
}

// Caveats returns warnings for the user who upgraded to the current revision, if that revision is unproven.
func (h History) Caveats() []string {
	r := h.Current()
	if r.GetProof() != Unproven {
		return nil
	}
	caveats := []string{"It is accepted, but unproven: " + r.GetDetail()}
	if h.GetProbation().GetTerms().GetWatch().AsDuration() > 0 {
		caveats = append(caveats, "The cluster keeps watching it, and rolls it back if it turns out worse than the revision before")
	}
	return caveats
}
