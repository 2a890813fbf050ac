package leader

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Unsettled reports whether a topology has a trial or a probation in progress, or a failed staging that its history
// does not record yet.
func Unsettled(snap *etcdstate.Snapshot, name string) bool {
	t, h := snap.Topologies[name], release.History{History: snap.Histories[name]}
	return h.History != nil && h.GetDeployment() == t.GetDeployment() && t.GetKill() == nil && !snap.Frozen(name) &&
		(h.GetTrial() != nil || h.GetProbation() != nil || !h.Matches(t))
}

// trialID identifies one trial or probation. Each needs a judge of its own.
type trialID struct {
	deployment string
	newest     uint64
	trial      bool
}

func trialIDOf(snap *etcdstate.Snapshot, name string) trialID {
	h := release.History{History: snap.Histories[name]}
	return trialID{h.GetDeployment(), h.Newest().GetNumber(), h.GetTrial() != nil}
}

// Review follows one trial or probation to its end, and turns the judge's verdict into a change.
type Review struct {
	name    string
	trialID trialID
	judge   *release.Judge
}

// NewReview begins the review of a topology that is [Unsettled] in snap.
func NewReview(snap *etcdstate.Snapshot, name string) *Review {
	return &Review{name, trialIDOf(snap, name), release.NewJudge(release.History{History: snap.Histories[name]})}
}

// IsTrial reports whether the review is of a trial rather than a probation.
func (r *Review) IsTrial() bool { return r.trialID.trial }

// Over reports whether the trial or probation has ended, through this review or through a command.
func (r *Review) Over(snap *etcdstate.Snapshot) bool {
	return !Unsettled(snap, r.name) || trialIDOf(snap, r.name) != r.trialID
}

// Poll passes the topology's status to the judge, and returns the change to store, or nil.
func (r *Review) Poll(snap *etcdstate.Snapshot, status func(*privatepb.Topology) *topov1.TopologyStatus) *etcdstate.Change {
	name := r.name
	t, stored := snap.Topologies[name], release.History{History: snap.Histories[name]}
	if !stored.Matches(t) {
		h, reason := release.Of(t, stored.History), fmt.Sprintf("revision %d could not be staged", stored.Wanted().GetNumber())
		h.RecordFailedStaging(t.GetRevision(), snap.Assignment(name).GetFailure())
		return &etcdstate.Change{Name: name, Reason: reason, Topology: h.Apply(t), History: h.History}
	}
	st := status(t)
	verdict := r.judge.Observe(stored.Observation(time.Now(), st))
	onTrial, trial := stored.GetTrial() != nil, r.judge.Trial()
	if verdict.State == release.OnTrial && (!onTrial || proto.Equal(trial, stored.GetTrial())) {
		return nil
	}
	h := release.Of(t, stored.History)
	if !onTrial {
		return endProbation(t, h, verdict)
	}
	h.Trial = trial
	if verdict.State != release.OnTrial {
		return endTrial(t, h, verdict)
	}
	return &etcdstate.Change{Name: name, Reason: release.Progress(h), History: h.History}
}

// endProbation returns the change that ends t's probation with a verdict, and begins a rollback if one is needed.
func endProbation(t *privatepb.Topology, h release.History, v release.Verdict) *etcdstate.Change {
	h.EndProbation(v, time.Now())
	change := &etcdstate.Change{Name: t.GetName(), Reason: release.Summarize(t, h.History).GetSummary(), History: h.History}
	if !h.Matches(t) {
		change.Topology = h.Apply(t)
	}
	return change
}

// endTrial returns the change that ends t's trial with a verdict. Unless the verdict accepts the revision, the change
// also reverts t to the current revision.
func endTrial(t *privatepb.Topology, h release.History, v release.Verdict) *etcdstate.Change {
	h.End(v, time.Now())
	if v.State == release.Current {
		return &etcdstate.Change{Name: t.GetName(), Reason: release.Progress(h), History: h.History}
	}
	return &etcdstate.Change{Name: t.GetName(), Reason: release.Progress(h), Topology: h.Apply(t), History: h.History}
}
