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

// Unsettled reports whether a topology has a trial or a probation, or a failed staging that its history does not tell of yet.
func Unsettled(snap *etcdstate.Snapshot, name string) bool {
	t, h := snap.Topologies[name], release.History{History: snap.Histories[name]}
	return h.History != nil && h.GetDeployment() == t.GetDeployment() && t.GetKill() == nil && !snap.Frozen(name) &&
		(h.GetTrial() != nil || h.GetProbation() != nil || !h.Agrees(t))
}

// subject names what a judge is for. Another subject needs a new judge.
type subject struct {
	deployment string
	newest     uint64
	trial      bool
}

func subjectOf(snap *etcdstate.Snapshot, name string) subject {
	h := release.History{History: snap.Histories[name]}
	return subject{h.GetDeployment(), h.Newest().GetNumber(), h.GetTrial() != nil}
}

// Review sees one trial or probation through, and turns its judge's verdict into a change.
type Review struct {
	name    string
	subject subject
	judge   *release.Judge
}

// NewReview begins the review of a topology that is [Unsettled] in snap.
func NewReview(snap *etcdstate.Snapshot, name string) *Review {
	return &Review{name, subjectOf(snap, name), release.NewJudge(release.History{History: snap.Histories[name]})}
}

// IsTrial reports whether it is of a trial, and not of a probation.
func (r *Review) IsTrial() bool { return r.subject.trial }

// Over reports whether its subject has been settled, by this review or by a command.
func (r *Review) Over(snap *etcdstate.Snapshot) bool {
	return !Unsettled(snap, r.name) || subjectOf(snap, r.name) != r.subject
}

// Look has the judge look at the topology's status, and returns what there is to store, if anything.
func (r *Review) Look(snap *etcdstate.Snapshot, status func(*privatepb.Topology) *topov1.TopologyStatus) *etcdstate.Change {
	name := r.name
	t, stored := snap.Topologies[name], release.History{History: snap.Histories[name]}
	if !stored.Agrees(t) {
		h, reason := release.Of(t, stored.History), fmt.Sprintf("revision %d could not be staged", stored.Wanted().GetNumber())
		h.Concede(t.GetRevision(), snap.Assignment(name).GetFailure())
		return &etcdstate.Change{Name: name, Reason: reason, Topology: h.Apply(t), History: h.History}
	}
	st := status(t)
	verdict := r.judge.Observe(stored.Look(time.Now(), st))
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

// endProbation returns the change that ends t's probation with a verdict, and that begins a rollback if one is due.
func endProbation(t *privatepb.Topology, h release.History, v release.Verdict) *etcdstate.Change {
	h.EndProbation(v, time.Now())
	change := &etcdstate.Change{Name: t.GetName(), Reason: release.Summarize(t, h.History).GetSummary(), History: h.History}
	if !h.Agrees(t) {
		change.Topology = h.Apply(t)
	}
	return change
}

// endTrial returns the change that ends t's trial with a verdict, and goes back unless that accepts the revision.
func endTrial(t *privatepb.Topology, h release.History, v release.Verdict) *etcdstate.Change {
	h.End(v, time.Now())
	if v.State == release.Current {
		return &etcdstate.Change{Name: t.GetName(), Reason: release.Progress(h), History: h.History}
	}
	return &etcdstate.Change{Name: t.GetName(), Reason: release.Progress(h), Topology: h.Apply(t), History: h.History}
}
