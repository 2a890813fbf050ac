package nimbus

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/endpoint"
	"github.com/topo/topo/internal/outcome"
	"github.com/topo/topo/internal/release"
	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
	"github.com/topo/topo/internal/wait"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxRequestID bounds the id that a client gives its request, which is stored.
const maxRequestID = 64

// ListRevisions implements topov1.ReleasesServer.
func (s *server) ListRevisions(ctx context.Context, req *topov1.RevisionsRequest) (*topov1.History, error) {
	h, err := s.readHistory(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	for i, r := range h.GetRevisions() {
		h.Revisions[i] = release.Brief(r)
	}
	return h.History, nil
}

// GetRevision implements topov1.ReleasesServer.
func (s *server) GetRevision(ctx context.Context, req *topov1.RevisionsRequest) (*topov1.Revision, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	t, err := find(snap, req.GetName())
	if err != nil {
		return nil, err
	}
	if err := snap.CheckReadable(t.GetName()); err != nil { // an upgrade would start from a revision that is made up
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return release.Of(t, snap.Histories[t.GetName()]).Current(), nil
}

func (s *server) readHistory(ctx context.Context, name string) (release.History, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return release.History{}, err
	}
	t, err := find(snap, name)
	if err != nil {
		return release.History{}, err
	}
	return release.Of(t, snap.Histories[name]), nil
}

// Upgrade implements topov1.ReleasesServer.
func (s *server) Upgrade(ctx context.Context, req *topov1.UpgradeRequest) (*topov1.UpgradeResponse, error) {
	return s.propose(ctx, proposal{
		name: req.GetName(), deployment: req.GetDeployment(), requestID: req.GetRequestId(),
		terms: req.GetTerms(), dryRun: req.GetDryRun(), skipStateCheck: req.GetDryRun() && req.GetSkipStateCheck(),
		choose: func(h release.History) (*topov1.Revision, error) {
			if replaces, current := req.GetReplaces(), h.Current().GetNumber(); replaces != 0 && replaces != current {
				return nil, fmt.Errorf("someone has made revision %d current in the meantime: "+
					"see `topo history`, and upgrade again if you still mean to", current)
			}
			return &topov1.Revision{Graph: req.GetGraph(), Program: req.GetProgram()}, h.CheckSettled()
		},
	})
}

// Rollback implements topov1.ReleasesServer.
func (s *server) Rollback(ctx context.Context, req *topov1.RollbackRequest) (*topov1.UpgradeResponse, error) {
	return s.propose(ctx, proposal{
		name: req.GetName(), deployment: req.GetDeployment(), requestID: req.GetRequestId(), terms: req.GetTerms(),
		rollback: true, forget: req.GetForget(),
		choose: func(h release.History) (*topov1.Revision, error) {
			if newest := h.Newest().GetNumber(); req.GetNewest() != 0 && req.GetNewest() != newest {
				return nil, fmt.Errorf("someone has added revision %d in the meantime: "+
					"see `topo history`, and roll back again if you still mean to", newest)
			}
			target, err := h.RollbackTarget(req.GetTo())
			if err == nil && target != h.Current() {
				err = h.CheckSettled()
			}
			return target, err
		},
	})
}

// proposal is what an upgrade and a rollback have in common.
type proposal struct {
	name, deployment, requestID      string
	terms                            *topov1.TrialTerms
	author                           string
	dryRun, skipStateCheck, rollback bool
	forget                           []string // for a rollback, beside those in its graph
	// choose returns what to run: a revision from the history, or a new one without a number.
	choose func(release.History) (*topov1.Revision, error)
}

// propose rehearses a proposal, makes the slow preparations for it, and then decides afresh and commits.
func (s *server) propose(ctx context.Context, p proposal) (*topov1.UpgradeResponse, error) {
	var err error
	if p.terms, err = release.CompleteTerms(p.terms); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if len(p.requestID) > maxRequestID {
		return nil, status.Errorf(codes.InvalidArgument, "a request's id may have at most %d bytes", maxRequestID)
	}
	p.author = endpoint.Caller(ctx).Name
	var d decision
	var rehearsed *state.Snapshot
	if _, err := s.change(ctx, func(snap *state.Snapshot) (_ *state.Change, err error) {
		rehearsed = snap
		d, err = p.decide(snap, release.Before{})
		return nil, err
	}); err != nil {
		return nil, err
	}
	var check stateCheck
	if d.beginsTrial() && !p.skipStateCheck {
		if check, err = s.checkState(ctx, rehearsed, d.change.Topology, p); err != nil {
			return nil, err
		}
	}
	if p.dryRun {
		check.addTo(d.response)
		d.response.Missing, err = s.missing(d.program)
		return d.response, err
	}

	if err := s.replicate(ctx, d.program); err != nil {
		return nil, err
	}
	var before release.Before
	if d.beginsTrial() {
		before = s.observe(ctx, rehearsed, rehearsed.Topologies[p.name])
	}
	_, err = s.change(ctx, func(snap *state.Snapshot) (_ *state.Change, err error) {
		d, err = p.decide(snap, before)
		return d.change, err
	})
	if err != nil {
		return nil, err
	}
	check.addTo(d.response)
	return d.response, nil
}

// observe watches t until its spouts have shown whether they read steadily. Those that do or are idle show it at once.
func (s *server) observe(ctx context.Context, snap *state.Snapshot, t *topov1.Topology) release.Before {
	const patience, pause = 2500 * time.Millisecond, 100 * time.Millisecond
	st := s.statusOf(ctx, snap, t)
	before := release.Before{First: st, Last: st}
	for deadline := time.Now().Add(patience); !before.Settled() && time.Now().Before(deadline) && wait.Sleep(ctx, pause); {
		before.Last = s.statusOf(ctx, snap, t)
	}
	return before
}

// decision is what a proposal comes to.
type decision struct {
	response *topov1.UpgradeResponse
	change   *state.Change   // nil if there is nothing to do
	program  *topov1.Program // whose blobs the nimbuses must have first
}

func (d decision) beginsTrial() bool { return d.change != nil && d.change.History.GetTrial() != nil }

// decide is pure but for the time that it stamps. What came before is for the trial's baseline, and is empty in a
// rehearsal. Its errors are gRPC statuses.
func (p proposal) decide(snap *state.Snapshot, before release.Before) (decision, error) {
	refuse := func(code codes.Code, why any) (decision, error) {
		return decision{}, status.Errorf(code, "%s: %v", p.name, why)
	}
	t, err := findToChange(snap, p.name, p.deployment)
	if err != nil {
		return decision{}, err
	}
	h := release.Of(t, snap.Histories[p.name])
	if r := h.MadeBy(p.requestID); r != nil {
		return decision{response: &topov1.UpgradeResponse{Revision: r.GetNumber(), Changes: r.GetChanges()}}, nil
	}
	chosen, err := p.choose(h)
	if err != nil {
		return refuse(codes.FailedPrecondition, err)
	}

	d := decision{response: &topov1.UpgradeResponse{Revision: h.Current().GetNumber()}}
	if chosen == h.Current() && h.GetTrial() != nil { // the way out of a bad trial waits for no other nimbus
		d.change = endTrial(t, h, release.Verdict{State: release.Cancelled, Detail: "called off by `topo rollback`"})
		return d, nil
	}
	d.program = chosen.GetProgram()
	changes := release.Changes(h.Current(), chosen)
	if changes == "" {
		return d, nil
	}
	if chosen.GetNumber() != 0 {
		changes = release.BackTo(h.Current(), chosen)
	}
	graph := proto.CloneOf(chosen.GetGraph())
	if len(p.forget) > 0 {
		graph.Forget = append(graph.Forget, p.forget...)
	}
	h.Begin(&topov1.Revision{
		Graph: graph, Program: d.program, Created: timestamppb.Now(), Changes: changes,
		RequestId: p.requestID, Author: p.author,
	}, p.terms, h.Baseline(before, graph))

	t = h.Apply(t)
	if err := checkTopology(t); err != nil {
		return refuse(codes.InvalidArgument, err)
	}
	plan, err := scheduler.Preview(snap, t, snap.Pins[p.name])
	if err != nil {
		return refuse(codes.FailedPrecondition, "the new revision cannot be placed: "+err.Error())
	}
	d.response = &topov1.UpgradeResponse{Revision: t.GetRevision(), Changes: changes}
	if had, gets := len(snap.Assignment(p.name).GetHosts()), len(plan.GetHosts()); had != 0 && had != gets {
		d.response.Notes = append([]string{fmt.Sprintf("Its number of workers changes from %d to %d", had, gets)},
			outcome.Workers(t.GetWorkers(), plan)...)
	}
	reason := fmt.Sprintf("upgrading to revision %d", t.GetRevision())
	d.change = &state.Change{Name: p.name, Reason: reason, Topology: t, History: h.History}
	return d, nil
}
