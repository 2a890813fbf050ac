package nimbus

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/losses"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// recordedLosses returns the changes that copy data losses from workers' notices to their topologies. A notice is
// deleted with its epoch, and the losses must outlive it.
func recordedLosses(snap *etcdstate.Snapshot) (changes []etcdstate.Change) {
	for name, t := range snap.Topologies {
		var news []*topov1.Loss
		for i := range snap.Assignment(name).GetHosts() {
			news = append(news, snap.Notice(name, i).GetLosses()...)
		}
		if t = losses.Record(t, news); t != nil && snap.CheckReadable(name) == nil {
			changes = append(changes, etcdstate.Change{Name: name, Reason: "has lost data", Topology: t})
		}
	}
	return changes
}

// Acknowledge implements topov1.NimbusServer. It acknowledges only the findings that the request says it has seen or,
// if it does not say, the findings in the reply. A loss that happens after the status was taken stays unacknowledged.
func (s *server) Acknowledge(ctx context.Context, req *topov1.AcknowledgeRequest) (*topov1.AcknowledgeResponse, error) {
	st, err := s.Status(ctx, &topov1.StatusRequest{Name: req.GetName()})
	if err != nil {
		return nil, err
	}
	findings, all := acknowledgeable(st)
	seen := all
	if claimed := req.GetSeen(); claimed != nil {
		seen = &topov1.SeenFindings{
			Losses:         losses.Seen(all.GetLosses(), claimed.GetLosses()),
			UndoneRevision: min(all.GetUndoneRevision(), claimed.GetUndoneRevision()),
			FailedStaging:  min(all.GetFailedStaging(), claimed.GetFailedStaging()),
		}
	}
	_, err = s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		t, err := leader.Find(snap, req.GetName())
		if err != nil {
			return nil, err
		}
		if t.GetDeployment() != st.GetDeployment() || t.GetDeployment() != cmp.Or(req.GetDeployment(), t.GetDeployment()) {
			return nil, status.Errorf(codes.NotFound, "the topology %s has been submitted again", t.GetName())
		}
		if len(findings) == 0 {
			return nil, nil
		}
		t = proto.CloneOf(t)
		t.Record = acknowledged(t.GetRecord(), seen, snap.Assignment(t.GetName()).GetEpoch())
		return &etcdstate.Change{Name: t.GetName(), Reason: "has its findings acknowledged", Topology: t}, nil
	})
	if err != nil {
		return nil, err
	}
	if !proto.Equal(acknowledged(st.GetRecord(), seen, 0), acknowledged(st.GetRecord(), all, 0)) {
		return &topov1.AcknowledgeResponse{More: true}, nil
	}
	return &topov1.AcknowledgeResponse{Findings: findings}, nil
}

// acknowledgeable returns the findings in a status that can be acknowledged, and the facts that cause them.
func acknowledgeable(st *topov1.TopologyStatus) (findings []*topov1.Finding, from *topov1.SeenFindings) {
	from = &topov1.SeenFindings{Losses: st.GetRecord().GetLosses(), UndoneRevision: st.GetRelease().GetUndone().GetNumber()}
	for _, f := range st.GetDiagnosis() {
		if !f.GetAcknowledgeable() {
			continue
		}
		findings = append(findings, f)
		if f.GetCause() == topov1.Cause_CAUSE_SWITCH_FAILED {
			from.FailedStaging = st.GetAssignment().GetFailure().GetEpoch()
		}
	}
	return findings, from
}

// acknowledged returns a copy of r in which everything in seen is acknowledged. epoch is passed to losses.Acknowledge.
func acknowledged(r *topov1.HealthRecord, seen *topov1.SeenFindings, epoch uint64) *topov1.HealthRecord {
	r = cmp.Or(proto.CloneOf(r), &topov1.HealthRecord{})
	r.Losses = losses.Acknowledge(r.GetLosses(), seen.GetLosses(), epoch)
	r.AcknowledgedRevision = max(r.GetAcknowledgedRevision(), seen.GetUndoneRevision())
	r.AcknowledgedStaging = max(r.GetAcknowledgedStaging(), seen.GetFailedStaging())
	return r
}
