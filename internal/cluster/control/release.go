package control

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// History returns a topology's revisions, without their graphs, arguments and variables.
func (c *Client) History(ctx context.Context, name string) (release.History, error) {
	h, err := unary(ctx, c, c.releases.ListRevisions, &topov1.RevisionsRequest{Name: name})
	return release.History{History: h}, err
}

// UpgradeBase returns a topology's history and, in full, the revision that an upgrade would replace. It fails if the
// topology cannot be upgraded now, so that the caller learns of that before a long build.
func (c *Client) UpgradeBase(ctx context.Context, name string) (release.History, *topov1.Revision, error) {
	h, err := c.History(ctx, name)
	if err != nil {
		return h, nil, err
	}
	if err := h.CheckSettled(); err != nil {
		return h, nil, fmt.Errorf("%s: %w", name, err)
	}
	current, err := unary(ctx, c, c.releases.GetRevision, &topov1.RevisionsRequest{Name: name})
	return h, current, err
}

// Download copies a blob into a store, from whichever nimbus has it.
func (c *Client) Download(ctx context.Context, digest string, into *blob.Store) error {
	err := depot.Download(ctx, c.api, digest, into)
	if err != nil && depot.DownloadFromAny(ctx, c.conn.addresses(), c.conn.dial, digest, into) == nil {
		return nil
	}
	return c.explain(err)
}

// Upgrade uploads what nimbus lacks and stores the revision, unless req is a dry run. AwaitTrial waits for the outcome.
func (c *Client) Upgrade(ctx context.Context, req *topov1.UpgradeRequest, u Upload) (*topov1.UpgradeResponse, error) {
	if req.GetDryRun() {
		ctx, cancel := context.WithTimeout(ctx, callTimeout+req.GetTerms().GetTimeout().AsDuration())
		defer cancel()
		resp, err := c.releases.Upgrade(ctx, req)
		return resp, c.explain(err)
	}
	req = proto.CloneOf(req)
	req.RequestId = newID()
	var resp *topov1.UpgradeResponse
	inDoubt, err := c.deliver(ctx, u, func(ctx context.Context, dryRun bool) (_ []string, err error) {
		req.DryRun, req.SkipStateCheck = dryRun, dryRun
		resp, err = c.releases.Upgrade(ctx, req)
		return resp.GetMissing(), err
	})
	switch {
	case inDoubt:
		return nil, advice.Errorf("%w\n%s shows whether the upgrade has begun", err, advice.Command("history", req.GetName()))
	case err != nil:
		return nil, fmt.Errorf("%w\nNothing was changed", err)
	}
	return resp, nil
}

// Rollback starts a rollback of the topology whose history is h. The arguments to and forget are as in a
// RollbackRequest. The client chooses the revision from h, rather than leave that to nimbus, so that a trial which
// fails in the meantime cannot make the rollback go one revision too far.
func (c *Client) Rollback(ctx context.Context, name string, h release.History, to uint64, terms *topov1.TrialTerms,
	forget ...string,
) (*topov1.UpgradeResponse, error) {
	target, err := h.RollbackTarget(to)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, deliverTimeout)
	defer cancel()
	resp, err := c.releases.Rollback(ctx, &topov1.RollbackRequest{
		Name: name, To: target.GetNumber(), Terms: terms, Forget: forget,
		RequestId: newID(), Deployment: h.GetDeployment(), Newest: h.Newest().GetNumber(), Current: h.Current().GetNumber(),
	})
	if err != nil && !refused(err) {
		return nil, advice.Errorf("%w\n%s shows whether the rollback has begun", c.explain(err), advice.Command("history", name))
	}
	return resp, c.explain(err)
}
