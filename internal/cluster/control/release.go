package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// followEvery is the pause between two looks at a trial.
	followEvery = 250 * time.Millisecond
	// followPatience is how long a trial is followed while the cluster cannot say how it goes.
	followPatience = 2 * time.Minute
)

// History returns a topology's revisions, without their graphs, arguments and variables.
func (c *Client) History(ctx context.Context, name string) (release.History, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	h, err := c.releases.ListRevisions(ctx, &topov1.RevisionsRequest{Name: name})
	return release.History{History: h}, c.explain(err)
}

// CurrentRevision returns in full the revision that an upgrade would replace.
func (c *Client) CurrentRevision(ctx context.Context, name string) (*topov1.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, err := c.releases.GetRevision(ctx, &topov1.RevisionsRequest{Name: name})
	return r, c.explain(err)
}

// Download copies a blob into a store, from whichever nimbus has it.
func (c *Client) Download(ctx context.Context, digest string, into *blob.Store) error {
	err := depot.Download(ctx, c.api, digest, into)
	if err != nil && depot.DownloadFromAny(ctx, c.conn.addresses(), c.conn.dial, digest, into) == nil {
		return nil
	}
	return c.explain(err)
}

// Upgrade uploads what nimbus lacks and stores the revision, unless req is a dry run. Follow waits for the outcome.
func (c *Client) Upgrade(ctx context.Context, req *topov1.UpgradeRequest, p Parcel) (*topov1.UpgradeResponse, error) {
	if req.GetDryRun() {
		ctx, cancel := context.WithTimeout(ctx, callTimeout+req.GetTerms().GetTimeout().AsDuration())
		defer cancel()
		resp, err := c.releases.Upgrade(ctx, req)
		return resp, c.explain(err)
	}
	req = proto.CloneOf(req)
	req.RequestId = newID()
	var resp *topov1.UpgradeResponse
	inDoubt, err := c.deliver(ctx, p, func(ctx context.Context, dryRun bool) (_ []string, err error) {
		req.DryRun, req.SkipStateCheck = dryRun, dryRun
		resp, err = c.releases.Upgrade(ctx, req)
		return resp.GetMissing(), err
	})
	switch {
	case inDoubt:
		return nil, fmt.Errorf("%w\n`topo history %s` shows whether the upgrade has begun", err, req.GetName())
	case err != nil:
		return nil, fmt.Errorf("%w\nNothing was changed", err)
	}
	return resp, nil
}

// Rollback goes back to a revision of the topology whose history is h; to and forget are as in a RollbackRequest. The
// revision is chosen from h and not by nimbus, so that a trial that fails in the meantime cannot make it one further back.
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
		return nil, fmt.Errorf("%w\n`topo history %s` shows whether the rollback has begun", c.explain(err), name)
	}
	return resp, c.explain(err)
}

// Follow waits until a revision's trial is over, and returns the history then. It tells progress of each step. The
// trial does not depend on it, so it rides out the loss of nimbus or etcd for a while.
func (c *Client) Follow(ctx context.Context, name, deployment string, revision uint64, progress func(string)) (
	release.History, error,
) {
	var told string
	for heard := time.Now(); ; {
		h, err := c.History(ctx, name)
		switch {
		case isNotFound(err), err == nil && h.GetDeployment() != deployment:
			return h, fmt.Errorf("%s was killed while revision %d was on trial", name, revision)
		case err == nil && h.Number(revision).GetState() != release.OnTrial:
			return h, nil
		case err == nil:
			heard = time.Now()
			if release.Progress(h) != told {
				told = release.Progress(h)
				progress(told)
			}
		}
		if time.Since(heard) < followPatience {
			wait.Sleep(ctx, followEvery)
			err = ctx.Err()
		}
		if err != nil {
			return h, fmt.Errorf("%w\nRevision %d stays on trial, and the cluster will accept or undo it: "+
				"`topo history %s` shows which, and `topo rollback %[3]s` calls it off", err, revision, name)
		}
	}
}

// AwaitRevision returns when the topology's workers are those of the revision, and have started. It waits for the
// timeout beyond the time that the present workers have to drain. It returns the problems that those workers have.
func (c *Client) AwaitRevision(ctx context.Context, name string, revision uint64, timeout time.Duration) ([]string, error) {
	st, err := c.Status(ctx, name)
	if err != nil {
		return nil, err
	}
	timeout += st.GetAssignment().GetBlueprint().GetGraph().GetDrainTimeout().AsDuration()
	st, err = c.poll(ctx, name, timeout, func(st *topov1.TopologyStatus) (bool, error) {
		if st.GetKilling() {
			return false, errors.New("it is being killed")
		}
		if st.GetRevision() != revision {
			return false, fmt.Errorf("it is to run revision %d instead: `topo history %s` says why", st.GetRevision(), name)
		}
		a := st.GetAssignment()
		return a.GetBlueprint().GetRevision() == revision && a.GetRetire() == nil &&
			!slices.ContainsFunc(st.GetWorkers(), isStarting), nil
	})
	if err != nil {
		return nil, fmt.Errorf("revision %d does not run yet: %w%s", revision, err, standing(st))
	}
	return outcome.Standing(st), nil
}

// isStarting reports whether w is neither up, nor lost, nor held up by an outage that it has named.
func isStarting(w *topov1.WorkerStatus) bool {
	outage := slices.ContainsFunc(w.GetReport().GetTasks(), func(t *topov1.TaskReport) bool { return len(t.GetProblems()) > 0 })
	return !outcome.IsUp(w) && !outage && w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
}
