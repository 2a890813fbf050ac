package leader

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxRequestID bounds the length of a client's request id, which is stored in etcd.
const maxRequestID = 64

// Proposal is a request to run another revision: an upgrade or a rollback.
type Proposal struct {
	Name                             string
	Terms                            *topov1.TrialTerms
	DryRun, SkipStateCheck, Rollback bool

	deployment, requestID, author string
	forget                        []string // the states that a rollback drops, besides those in its graph
	// choose returns the revision to run, which is either from the history or new and without a number.
	choose func(release.History) (*topov1.Revision, error)
}

// Upgrade proposes a new revision.
func Upgrade(req *topov1.UpgradeRequest) Proposal {
	return Proposal{
		Name: req.GetName(), deployment: req.GetDeployment(), requestID: req.GetRequestId(),
		Terms: req.GetTerms(), DryRun: req.GetDryRun(), SkipStateCheck: req.GetDryRun() && req.GetSkipStateCheck(),
		choose: func(h release.History) (*topov1.Revision, error) {
			if replaces, current := req.GetReplaces(), h.Current().GetNumber(); replaces != 0 && replaces != current {
				return nil, advice.Errorf("someone has made revision %d current in the meantime: see %s, and upgrade again "+
					"if you still mean to", current, advice.Command("history"))
			}
			return &topov1.Revision{Graph: req.GetGraph(), Program: req.GetProgram()}, h.CheckSettled()
		},
	}
}

// Rollback proposes an earlier revision.
func Rollback(req *topov1.RollbackRequest) Proposal {
	return Proposal{
		Name: req.GetName(), deployment: req.GetDeployment(), requestID: req.GetRequestId(), Terms: req.GetTerms(),
		Rollback: true, forget: req.GetForget(),
		choose: func(h release.History) (*topov1.Revision, error) {
			// Refuse if the history has changed since the caller saw it.
			again := advice.Errorf("see %s, and roll back again if you still mean to", advice.Command("history"))
			switch newest, current := h.Newest().GetNumber(), h.Current().GetNumber(); {
			case req.GetNewest() != 0 && req.GetNewest() != newest:
				return nil, fmt.Errorf("someone has added revision %d in the meantime: %w", newest, again)
			case req.GetCallOff() && h.GetTrial() == nil:
				return nil, fmt.Errorf("the trial has ended, and revision %d is current, so nothing was called off", current)
			case req.GetCurrent() != 0 && req.GetCurrent() != current:
				return nil, fmt.Errorf("revision %d has become current in the meantime: %w", current, again)
			}
			target, err := h.RollbackTarget(req.GetTo())
			if err == nil && target != h.Current() {
				err = h.CheckSettled()
			}
			return target, err
		},
	}
}

// Complete validates p, and returns it with its author and with defaults for its terms.
func (p Proposal) Complete(author string) (Proposal, error) {
	terms, err := release.CompleteTerms(p.Terms)
	if err != nil {
		return p, advice.Statusf(codes.InvalidArgument, "%v", err)
	}
	if len(p.requestID) > maxRequestID {
		return p, status.Errorf(codes.InvalidArgument, "a request's id may have at most %d bytes", maxRequestID)
	}
	p.Terms, p.author = terms, author
	return p, nil
}

// Decision is the result of a proposal.
type Decision struct {
	Response *topov1.UpgradeResponse
	Change   *etcdstate.Change // nil if there is nothing to do
	Program  *topov1.Program   // its blobs must be replicated before the change is stored
}

// BeginsTrial reports whether the change puts a revision on trial.
func (d Decision) BeginsTrial() bool { return d.Change != nil && d.Change.History.GetTrial() != nil }

// Decide evaluates a proposal that Complete has returned. before supplies the trial's baseline, and is empty in a dry
// run.
func (p Proposal) Decide(snap *etcdstate.Snapshot, before release.Before) (Decision, error) {
	refuse := func(code codes.Code, why error) (Decision, error) {
		return Decision{}, advice.Statusf(code, "%s: %v", p.Name, why)
	}
	t, err := FindToChange(snap, p.Name, p.deployment)
	if err != nil {
		return Decision{}, err
	}
	h := release.Of(t, snap.Histories[p.Name])
	if r := h.MadeBy(p.requestID); r != nil {
		return Decision{Response: &topov1.UpgradeResponse{Revision: r.GetNumber(), Changes: r.GetChanges()}}, nil
	}
	chosen, err := p.choose(h)
	if err != nil {
		return refuse(codes.FailedPrecondition, err)
	}

	d := Decision{Response: &topov1.UpgradeResponse{Revision: h.Current().GetNumber()}}
	// Cancelling a trial leaves d.Program nil, so that it does not wait for other nimbuses to copy blobs.
	if chosen == h.Current() && h.GetTrial() != nil {
		d.Change = endTrial(t, h, release.Verdict{State: release.Cancelled, Detail: "called off by `topo rollback`"})
		return d, nil
	}
	d.Program = chosen.GetProgram()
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
		Graph: graph, Program: d.Program, Created: timestamppb.Now(), Changes: changes,
		RequestId: p.requestID, Author: p.author,
	}, p.Terms, h.Baseline(before, graph))

	t = h.Apply(t)
	if err := CheckTopology(t); err != nil {
		return refuse(codes.InvalidArgument, err)
	}
	plan, err := scheduler.Preview(snap, t, snap.Pins[p.Name])
	// A trial cannot end while some of its workers cannot be seen. A rollback may be urgent, so it goes ahead.
	if err == nil && !p.Rollback {
		err = scheduler.CheckReachable(snap, plan)
	}
	if err != nil {
		return refuse(codes.FailedPrecondition, fmt.Errorf("the new revision cannot be placed: %w", err))
	}
	d.Response = &topov1.UpgradeResponse{Revision: t.GetRevision(), Changes: changes}
	if had, gets := len(snap.Assignment(p.Name).GetHosts()), len(plan.GetHosts()); had != 0 && had != gets {
		d.Response.Notes = append([]string{fmt.Sprintf("Its number of workers changes from %d to %d", had, gets)},
			outcome.Workers(t.GetWorkers(), plan)...)
	}
	reason := fmt.Sprintf("upgrading to revision %d", t.GetRevision())
	d.Change = &etcdstate.Change{Name: p.Name, Reason: reason, Topology: t, History: h.History}
	return d, nil
}
