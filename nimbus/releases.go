package nimbus

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// ListRevisions implements topov1.ReleasesServer.
func (s *server) ListRevisions(ctx context.Context, req *topov1.RevisionsRequest) (*topov1.History, error) {
	snap, t, err := s.readTopology(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	h := release.Of(t, snap.Histories[t.GetName()])
	for i, r := range h.GetRevisions() {
		h.Revisions[i] = release.Brief(r)
	}
	return h.History, nil
}

// GetRevision implements topov1.ReleasesServer.
func (s *server) GetRevision(ctx context.Context, req *topov1.RevisionsRequest) (*topov1.Revision, error) {
	snap, t, err := s.readTopology(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	if err := snap.CheckReadable(t.GetName()); err != nil { // an upgrade must not start from a placeholder
		return nil, advice.Statusf(codes.FailedPrecondition, "%v", err)
	}
	return release.Of(t, snap.Histories[t.GetName()]).Current(), nil
}

// Upgrade implements topov1.ReleasesServer.
func (s *server) Upgrade(ctx context.Context, req *topov1.UpgradeRequest) (*topov1.UpgradeResponse, error) {
	return s.propose(ctx, leader.Upgrade(req))
}

// Rollback implements topov1.ReleasesServer.
func (s *server) Rollback(ctx context.Context, req *topov1.RollbackRequest) (*topov1.UpgradeResponse, error) {
	return s.propose(ctx, leader.Rollback(req))
}

// propose handles an upgrade or a rollback. It first evaluates the proposal without committing, then does the slow work
// (checking the state, copying blobs, measuring a baseline), and finally evaluates it again on a fresh snapshot and
// commits.
func (s *server) propose(ctx context.Context, p leader.Proposal) (*topov1.UpgradeResponse, error) {
	p, err := p.Complete(endpoint.Caller(ctx).Name)
	if err != nil {
		return nil, err
	}
	var d leader.Decision
	var firstSnap *etcdstate.Snapshot
	if _, err := s.change(ctx, func(snap *etcdstate.Snapshot) (_ *etcdstate.Change, err error) {
		firstSnap = snap
		d, err = p.Decide(snap, release.Before{})
		return nil, err
	}); err != nil {
		return nil, err
	}
	var dropped []string
	var unchecked string
	if d.BeginsTrial() && !p.SkipStateCheck {
		if dropped, unchecked, err = s.checkState(ctx, firstSnap, d.Change.Topology, p); err != nil {
			return nil, err
		}
	}
	if p.DryRun {
		d.Response.Dropped, d.Response.Unchecked = dropped, unchecked
		d.Response.Missing, err = s.missing(d.Program)
		return d.Response, err
	}

	if err := s.replicate(ctx, d.Program); err != nil {
		return nil, err
	}
	var before release.Before
	if d.BeginsTrial() {
		before = s.observe(ctx, firstSnap, firstSnap.Topologies[p.Name])
	}
	_, err = s.change(ctx, func(snap *etcdstate.Snapshot) (_ *etcdstate.Change, err error) {
		d, err = p.Decide(snap, before)
		return d.Change, err
	})
	if err != nil {
		return nil, err
	}
	d.Response.Dropped, d.Response.Unchecked = dropped, unchecked
	d.Response.Epoch = firstSnap.Assignment(p.Name).GetEpoch()
	return d.Response, nil
}

// observe polls t's status until its spouts have shown whether they read steadily. Spouts that are busy or idle show
// that almost at once.
func (s *server) observe(ctx context.Context, snap *etcdstate.Snapshot, t *privatepb.Topology) release.Before {
	const timeout, pause = 2500 * time.Millisecond, 100 * time.Millisecond
	st := s.statusOf(ctx, snap, t)
	before := release.Before{First: st, Last: st}
	for deadline := time.Now().Add(timeout); !before.Conclusive() && time.Now().Before(deadline) && wait.Sleep(ctx, pause); {
		before.Last = s.statusOf(ctx, snap, t)
	}
	return before
}
