package nimbus

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/leader"
	"github.com/topo/topo/internal/losses"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// recordedLosses returns the changes that copy to each topology what its workers' notices say is lost, since a notice
// goes with its epoch.
func recordedLosses(snap *state.Snapshot) (changes []state.Change) {
	for name, t := range snap.Topologies {
		var news []*topov1.Loss
		for i := range snap.Assignment(name).GetHosts() {
			news = append(news, snap.Notice(name, i).GetLosses()...)
		}
		if all, grown := losses.Merge(t.GetRecord().GetLosses(), news); grown && snap.CheckReadable(name) == nil {
			t = withOwnRecord(t)
			t.Record.Losses = all
			changes = append(changes, state.Change{Name: name, Reason: "has lost data", Topology: t})
		}
	}
	return changes
}

// withOwnRecord returns a copy of t whose record can be changed.
func withOwnRecord(t *topov1.Topology) *topov1.Topology {
	t = proto.CloneOf(t)
	t.Record = cmp.Or(t.GetRecord(), &topov1.HealthRecord{})
	return t
}

// Acknowledge implements topov1.NimbusServer. It ends only what its reply names: a loss that comes after the status
// was taken stands.
func (s *server) Acknowledge(ctx context.Context, req *topov1.AcknowledgeRequest) (*topov1.AcknowledgeResponse, error) {
	seen, err := s.Status(ctx, &topov1.StatusRequest{Name: req.GetName()})
	if err != nil {
		return nil, err
	}
	resp := &topov1.AcknowledgeResponse{}
	for _, f := range seen.GetDiagnosis() {
		if f.GetAcknowledgeable() {
			resp.Findings = append(resp.Findings, f)
		}
	}
	_, err = s.change(ctx, func(snap *state.Snapshot) (*state.Change, error) {
		t, err := leader.Find(snap, req.GetName())
		if err != nil {
			return nil, err
		}
		if t.GetDeployment() != seen.GetDeployment() || t.GetDeployment() != cmp.Or(req.GetDeployment(), t.GetDeployment()) {
			return nil, status.Errorf(codes.NotFound, "the topology %s has been submitted anew", t.GetName())
		}
		if len(resp.GetFindings()) == 0 {
			return nil, nil
		}
		t = withOwnRecord(t)
		r := t.GetRecord()
		r.Losses = losses.Acknowledge(r.GetLosses(), seen.GetRecord().GetLosses(), snap.Assignment(t.GetName()).GetEpoch())
		r.AcknowledgedRevision = max(r.GetAcknowledgedRevision(), seen.GetRelease().GetUndone().GetNumber())
		r.AcknowledgedStaging = max(r.GetAcknowledgedStaging(), seen.GetAssignment().GetFailure().GetEpoch())
		return &state.Change{Name: t.GetName(), Reason: "has its findings acknowledged", Topology: t}, nil
	})
	return resp, err
}
