// Package release keeps the history of a topology's revisions, and judges the revision that is on trial. It does no I/O
// and reads no clock.
//
// An upgrade adds a revision on trial, and a verdict ends the trial. Undoing a failed upgrade needs no step of its own:
// the history then wants the current revision again, and the scheduler switches to it as to any other. A revision that
// is accepted without having processed input stays on probation. If it fails later, the cluster rolls it back just as a
// user would.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// MaxRevisions is how many revisions a history holds.
	MaxRevisions = 10
	// maxHistoryBytes is small enough that a history and its topology fit in one request to etcd.
	maxHistoryBytes = 768 << 10
)

// The states of a revision.
const (
	OnTrial    = topov1.RevisionState_REVISION_STATE_ON_TRIAL
	Current    = topov1.RevisionState_REVISION_STATE_CURRENT
	Superseded = topov1.RevisionState_REVISION_STATE_SUPERSEDED
	Failed     = topov1.RevisionState_REVISION_STATE_FAILED
	Cancelled  = topov1.RevisionState_REVISION_STATE_CANCELLED
)

// Whether an accepted revision has been seen to process input.
const (
	Proven    = topov1.Proof_PROOF_PROVEN
	Unproven  = topov1.Proof_PROOF_UNPROVEN
	Disproven = topov1.Proof_PROOF_DISPROVEN
)

// History is a topology's revisions. There is at least one, exactly one is Current, and only the newest can be OnTrial.
type History struct{ *topov1.History }

// Of returns a copy of t's stored history. No history is stored before the first upgrade, so in that case Of builds one
// that has only the submitted revision.
func Of(t *privatepb.Topology, stored *topov1.History) History {
	if stored.GetDeployment() == t.GetDeployment() {
		return History{proto.CloneOf(stored)}
	}
	return History{&topov1.History{Deployment: t.GetDeployment(), Revisions: []*topov1.Revision{{
		Number: t.GetRevision(), Graph: t.GetGraph(), Program: t.GetProgram(), Created: t.GetSubmitted(),
		Changes: "submitted", State: Current, Author: t.GetSubmitter(),
	}}}}
}

// Accepted returns the number of t's current revision, as Of would, without copying the history.
func Accepted(t *privatepb.Topology, stored *topov1.History) uint64 {
	if stored.GetDeployment() != t.GetDeployment() {
		return t.GetRevision()
	}
	return History{stored}.Current().GetNumber()
}

// CheckpointOrders returns the orders that tell a worker of blueprint b which checkpoint to start from. The supervisor
// adds the store's URL.
func CheckpointOrders(t *privatepb.Topology, stored *topov1.History, b *topov1.Blueprint) *privatepb.CheckpointOrders {
	var mayMove []string
	for _, c := range b.GetGraph().GetComponents() {
		// The hosts of a once-per-host component come and go. A savepoint, however, may be from another cluster, in
		// which the same machines had other ids.
		if t.GetForgetHosts() || c.GetPlacement().GetEachHost() && t.GetSavepoint() == "" {
			mayMove = append(mayMove, c.GetName())
		}
	}
	return &privatepb.CheckpointOrders{
		Savepoint: t.GetSavepoint(), Checkpointed: t.GetCheckpointed(), MayMove: mayMove,
		Revision: b.GetRevision(), Accepted: Accepted(t, stored), Forget: b.GetGraph().GetForget(),
	}
}

// Newest returns the last revision to be added, whatever became of it.
func (h History) Newest() *topov1.Revision { return h.Revisions[len(h.Revisions)-1] }

// Current returns the last revision to be accepted.
func (h History) Current() *topov1.Revision { return h.lastIn(Current) }

// Wanted returns the revision that should run.
func (h History) Wanted() *topov1.Revision { return cmp.Or(h.lastIn(OnTrial), h.Current()) }

// Number returns the revision with that number, or nil.
func (h History) Number(n uint64) *topov1.Revision {
	return h.last(func(r *topov1.Revision) bool { return r.GetNumber() == n })
}

// MadeBy returns the revision that the request with that id created, or nil.
func (h History) MadeBy(requestID string) *topov1.Revision {
	return h.last(func(r *topov1.Revision) bool { return requestID != "" && r.GetRequestId() == requestID })
}

func (h History) lastIn(state topov1.RevisionState) *topov1.Revision {
	return h.last(func(r *topov1.Revision) bool { return r.GetState() == state })
}

// lastThatWorked returns the last superseded revision. It skips revisions that stayed unproven, unless there are no
// others.
func (h History) lastThatWorked() *topov1.Revision {
	worked := h.last(func(r *topov1.Revision) bool { return r.GetState() == Superseded && r.GetProof() != Unproven })
	return cmp.Or(worked, h.lastIn(Superseded))
}

func (h History) last(match func(*topov1.Revision) bool) *topov1.Revision {
	for _, r := range slices.Backward(h.GetRevisions()) {
		if match(r) {
			return r
		}
	}
	return nil
}

// Apply returns a copy of t that has the wanted revision's graph and program. Its other settings are unchanged.
func (h History) Apply(t *privatepb.Topology) *privatepb.Topology {
	t, r := proto.CloneOf(t), h.Wanted()
	t.Revision, t.Graph, t.Program = r.GetNumber(), r.GetGraph(), r.GetProgram()
	return t
}

// CheckSettled returns an error if a trial is in progress, so that another cannot begin.
func (h History) CheckSettled() error {
	if h.GetTrial() == nil {
		return nil
	}
	return advice.Errorf("revision %d is still on trial: wait until %s shows its outcome, or call it off with %s",
		h.Newest().GetNumber(), advice.Command("history"), advice.Command("rollback"))
}

// Begin numbers r, adds it and puts it on trial. The history must be settled.
func (h History) Begin(r *topov1.Revision, terms *topov1.TrialTerms, baseline map[string]*topov1.Baseline) {
	r.Number, r.State = h.Newest().GetNumber()+1, OnTrial
	h.Revisions = append(h.Revisions, r)
	h.Trial = &topov1.Trial{Terms: terms, Phase: Staging, Baseline: baseline}
	h.trim()
}

// trim drops the oldest revisions. It always keeps the targets of a rollback, so no series of failed upgrades can push
// out the last revision that worked.
func (h History) trim() {
	spared := []*topov1.Revision{h.Newest(), h.Current(), h.lastIn(Superseded), h.lastThatWorked()}
	for len(h.Revisions) > MaxRevisions || proto.Size(h.History) > maxHistoryBytes {
		i := slices.IndexFunc(h.Revisions, func(r *topov1.Revision) bool { return !slices.Contains(spared, r) })
		if i < 0 {
			return
		}
		h.Revisions = slices.Delete(h.Revisions, i, i+1)
	}
}

// End ends the trial with a verdict, which must not be OnTrial.
func (h History) End(v Verdict, now time.Time) {
	if v.State == Current {
		old := h.Current()
		old.State = Superseded
		if old.GetProof() == Disproven {
			old.State = Failed
		}
		h.Probation = nil
	}
	if v.Proof == Unproven {
		h.Probation = &topov1.Trial{Terms: h.GetTrial().GetTerms(), Phase: Watching, Baseline: h.GetTrial().GetBaseline()}
		// The old revision's rates will be out of date by the time that input comes.
		for _, b := range h.Probation.GetBaseline() {
			b.Rate, b.SteadyTasks, b.Throughput = 0, 0, 0
		}
	}
	r := h.Newest()
	r.State, r.Proof, r.Detail, r.Output, r.Judged = v.State, v.Proof, printable.Clip(v.Detail, maxDetail), v.Output, timestamppb.New(now)
	h.Trial = nil
}

// EndProbation ends the probation with a verdict, which must not be OnTrial. A failed revision is rolled back, unless
// its watch was zero or it is itself such a rollback. The rollback gets a trial like any upgrade. So if the earlier
// revision does no better, as in an outage, the failed revision runs again.
func (h History) EndProbation(v Verdict, now time.Time) {
	r, probation, previous := h.Current(), h.GetProbation(), h.lastThatWorked()
	h.Probation = nil
	r.Proof, r.Detail, r.Output, r.Judged = Proven, "", v.Output, timestamppb.New(now)
	if v.State == Current {
		return
	}
	r.Proof, r.Detail = Disproven, printable.Clip("it was accepted unproven, and then failed: "+v.Detail, maxDetail)
	if previous == nil || r.GetUndoes() != 0 || probation.GetTerms().GetWatch().AsDuration() == 0 {
		return
	}
	h.Begin(&topov1.Revision{
		Graph: previous.GetGraph(), Program: previous.GetProgram(), Created: timestamppb.New(now), Undoes: r.GetNumber(),
		Changes: BackTo(r, previous),
	}, probation.GetTerms(), probation.GetBaseline())
}

// Matches reports whether t has the revision that the history wants. If it does not, the scheduler has abandoned a
// staging and reverted t.
func (h History) Matches(t *privatepb.Topology) bool {
	return t.GetRevision() == h.Wanted().GetNumber()
}

// RecordFailedStaging records that the wanted revision could not be staged, and that the revision running goes on.
//
// If the wanted revision was on trial, it has failed. Otherwise the return from a failed trial could not be staged. The
// revision that failed its trial is then the only one that runs, so it becomes current.
func (h History) RecordFailedStaging(running uint64, why *topov1.StagingFailure) {
	if h.GetTrial() != nil {
		h.End(Verdict{State: Failed, Detail: why.GetError(), Output: why.GetOutput()}, why.GetTime().AsTime())
	} else if r, back := h.Number(running), h.Current(); r != nil {
		back.State, back.Output = Failed, why.GetOutput()
		back.Detail = printable.Clip("going back to it failed: "+why.GetError(), maxDetail)
		r.State, r.Proof, h.Probation = Current, Disproven, nil
		r.Detail = printable.Clip(fmt.Sprintf("it runs only because revision %d no longer can: %s", back.GetNumber(), r.GetDetail()),
			maxDetail)
	}
}

// RollbackTarget returns the revision that a rollback to the given number should run. The number 0 means the current
// revision during a trial, and otherwise the revision that was current before it.
func (h History) RollbackTarget(to uint64) (*topov1.Revision, error) {
	previous := h.lastIn(Superseded)
	switch {
	case to != 0 && h.Number(to) == nil:
		return nil, advice.Errorf("there is no revision %d: %s shows those that are kept", to, advice.Command("history"))
	case to != 0:
		return h.Number(to), nil
	case h.GetTrial() != nil:
		return h.Current(), nil
	// A user who has missed the automatic undo must not go back a second time.
	case h.Newest() != h.Current():
		return nil, advice.Errorf("revision %d has been undone already, and revision %d is current again: to go further "+
			"back, give %s", h.Newest().GetNumber(), h.Current().GetNumber(), advice.Revision)
	case h.Current().GetUndoes() != 0:
		return nil, advice.Errorf("revision %d has been rolled back already, as revision %d: to go further back, give %s",
			h.Current().GetUndoes(), h.Current().GetNumber(), advice.Revision)
	case previous == nil && len(h.GetRevisions()) > 1:
		return nil, advice.Errorf("no earlier revision is known to work: name one from %s with %s",
			advice.Command("history"), advice.Revision)
	case previous == nil:
		return nil, errors.New("it has never been upgraded, so there is nothing to go back to")
	default:
		return previous, nil
	}
}
