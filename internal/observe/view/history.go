package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// History is a topology's revisions, oldest first.
type History []Revision

// Revision is one version of a topology's code, files and arguments.
type Revision struct {
	Revision uint64 `json:"revision"`
	// State is the trial's phase during the revision's trial, and the trial's outcome afterwards.
	State   string    `json:"state"`
	Created time.Time `json:"created"`
	Author  string    `json:"author"`
	Binary  string    `json:"binary"`
	Changes string    `json:"changes"`
	Detail  string    `json:"detail"`
	Output  string    `json:"output"`
	// Proof is proven, unproven or disproven for an accepted revision, or empty if there is no such judgement.
	Proof string `json:"proof"`
	// Proven reports whether the revision has been seen to process input.
	Proven bool `json:"proven"`
}

// NewHistory returns the view of h.
func NewHistory(h *topov1.History) History {
	history := History{}
	for _, r := range h.GetRevisions() {
		history = append(history, NewRevision(h, r))
	}
	return history
}

// NewRevision returns the view of one of h's revisions.
func NewRevision(h *topov1.History, r *topov1.Revision) Revision {
	state, detail := strings.TrimPrefix(r.GetState().String(), "REVISION_STATE_"), r.GetDetail()
	if r.GetState() == topov1.RevisionState_REVISION_STATE_ON_TRIAL {
		state, detail = strings.TrimPrefix(h.GetTrial().GetPhase().String(), "TRIAL_PHASE_"),
			cmp.Or(h.GetTrial().GetFault(), h.GetTrial().GetWaiting())
	}
	var proof string
	if r.GetProof() != topov1.Proof_PROOF_UNSPECIFIED {
		proof = strings.ToLower(strings.TrimPrefix(r.GetProof().String(), "PROOF_"))
	}
	return Revision{
		Revision: r.GetNumber(), State: strings.ToLower(state), Created: r.GetCreated().AsTime(), Author: r.GetAuthor(),
		Binary: r.GetProgram().GetBinary(), Changes: r.GetChanges(), Detail: detail, Output: r.GetOutput(),
		Proof: proof, Proven: r.GetProof() == topov1.Proof_PROOF_PROVEN,
	}
}

// Release is how a topology's last upgrade went, or is going.
type Release struct {
	Summary string `json:"summary"`
	// Current is the last revision to be accepted, and Newest the last to be added.
	Current uint64   `json:"current"`
	Newest  Revision `json:"newest"`
}

func newRelease(r *topov1.Release) *Release {
	if r == nil {
		return nil
	}
	return &Release{r.GetSummary(), r.GetCurrent(), NewRevision(&topov1.History{Trial: r.GetTrial()}, r.GetNewest())}
}

// line describes the last upgrade for a terminal. It is empty if r is nil.
func (r *Release) line() string {
	if r == nil {
		return ""
	}
	return printable.Line("Last upgrade: "+r.Summary) + "\n"
}

// Table returns the history for a terminal.
func (h History) Table() string {
	rows := [][]any{{"REVISION", "STATE", "AGE", "BY", "BINARY", "CHANGES"}}
	var notes []string
	for _, r := range h {
		binary := fmt.Sprintf("%.12s", cmp.Or(r.Binary, "-"))
		state := r.State
		if r.Proof != "" && !r.Proven && state != "failed" {
			state += " (" + r.Proof + ")"
		}
		rows = append(rows, []any{r.Revision, state, age(r.Created), cmp.Or(r.Author, "-"), binary, r.Changes})
		if r.Detail != "" {
			notes = append(notes, fmt.Sprintf("revision %d: %s", r.Revision, r.Detail))
		}
	}
	return output.TableText(rows) + section("\nNotes:", notes)
}
