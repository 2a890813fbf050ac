package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// followEvery is the pause between two polls of a trial.
	followEvery = 250 * time.Millisecond
	// followTimeout is how long those polls may keep failing before the client gives up.
	followTimeout = 2 * time.Minute
)

// Trial is an upgrade or a rollback that nimbus has accepted.
type Trial struct {
	Name string
	// Before is the topology's history before the call, and Response is nimbus's reply.
	Before   release.History
	Response *topov1.UpgradeResponse
	// Timeout is how long an earlier revision has to run again, if the topology goes back to it.
	Timeout time.Duration
	// Detach makes AwaitTrial report the present state without waiting.
	Detach bool
	// Progress is called with a description of each step.
	Progress func(string)
}

// TrialResult is how a Trial ended.
type TrialResult struct {
	History  release.History
	Revision *topov1.Revision
	// Status is nil unless the topology has switched to new workers.
	Status *topov1.TopologyStatus
	Notes  []string
	// Summary describes a success. If the topology does not run the requested revision, Failure says why.
	Summary string
	Failure error
}

// AwaitTrial waits for the end of a trial and, if the trial failed or was called off, for the earlier revision to run
// again. It returns an error only if the outcome is unknown.
func (c *Client) AwaitTrial(ctx context.Context, t Trial) (_ TrialResult, err error) {
	name, n, changed := t.Name, t.Response.GetRevision(), t.Response.GetChanges() != ""
	var h release.History
	if t.Detach {
		h, err = c.History(ctx, name)
	} else {
		h, err = c.follow(ctx, name, t.Before.GetDeployment(), n, t.Progress)
	}
	if err != nil {
		return TrialResult{}, err
	}
	r := h.Number(n)
	result := TrialResult{History: h, Revision: r, Notes: append([]string{}, t.Response.GetNotes()...)}
	switch {
	case r.GetState() == release.Failed, r.GetState() == release.Cancelled, changed && r.GetProof() == release.Disproven:
		result.Failure = c.withReplayHint(ctx, c.awaitUndo(ctx, t, h, r), name, r)
	case r.GetState() == release.OnTrial:
		result.Summary = fmt.Sprintf("%s has revision %d on trial (%s): follow it with `topo history %[1]s`", name, n, r.GetChanges())
	case r.GetState() != release.Current:
		result.Failure = fmt.Errorf("revision %d of %s was accepted, but revision %d has replaced it already", n, name, h.Current().GetNumber())
	case changed:
		result.Summary = fmt.Sprintf("%s runs revision %d: %s", name, n, r.GetChanges())
		result.Notes = append(result.Notes, h.Caveats()...)
	case t.Before.GetTrial() == nil:
		result.Summary = fmt.Sprintf("%s is unchanged: nothing differs from revision %d", name, n)
	case t.Detach:
		result.Summary = fmt.Sprintf("%s is going back to revision %d", name, n)
	default: // a rollback has called off a trial
		t.Progress(release.Progress(h))
		problems, err := c.awaitRevision(ctx, name, n, t.Timeout)
		if err != nil {
			result.Failure = fmt.Errorf("revision %d is called off, but %w", t.Before.Newest().GetNumber(), err)
		}
		result.Summary, result.Notes = fmt.Sprintf("%s is back at revision %d", name, n), append(result.Notes, problems...)
	}
	if switched := changed || t.Before.GetTrial() != nil; switched && !t.Detach {
		result.Status, err = c.Status(ctx, name)
		if err != nil {
			result.Notes = append(result.Notes, "It is not known whether the old workers drained: "+err.Error())
		}
	}
	drains := outcome.IncompleteDrains(result.Status, t.caused)
	result.Notes = append(result.Notes, drains...)
	if result.Failure != nil && len(drains) > 0 {
		result.Failure = fmt.Errorf("%w%s%s", result.Failure, lineEnd(result.Failure), view.Notes(drains))
	}
	return result, nil
}

// awaitUndo waits until the topology has gone back from the failed revision r. The error that it returns reports both
// the failure and which revision runs now.
func (c *Client) awaitUndo(ctx context.Context, t Trial, h release.History, r *topov1.Revision) error {
	why := fmt.Sprintf("revision %d of %s was not accepted: %s", r.GetNumber(), t.Name, r.GetDetail())
	if r.GetOutput() != "" {
		why += "; its last output:\n" + r.GetOutput()
	}
	back := h.Current().GetNumber()
	if back == r.GetNumber() {
		return advice.Errorf("%s\nIt still runs: see %s", why, advice.Command("history", t.Name))
	}
	t.Progress(fmt.Sprintf("going back to revision %d", back))
	// A time-out that was too short for the new revision would be too short for the old one as well.
	problems, err := c.awaitRevision(ctx, t.Name, back, max(t.Timeout, release.DefaultTimeout))
	if err != nil {
		return fmt.Errorf("%s\nIt is going back, but %w", why, err)
	}
	return fmt.Errorf("%s\nIt runs revision %d, as before\n%s", why, back, view.Notes(problems))
}

// withReplayHint adds to the failure of revision r the command that replays the dead letters since r was submitted, if
// there are any.
func (c *Client) withReplayHint(ctx context.Context, failure error, name string, r *topov1.Revision) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	tally, _ := c.Letters().Count(ctx, &topov1.LetterQuery{Topology: name, From: r.GetCreated()}) // it is only a hint
	if tally.GetStored() == 0 {
		return failure
	}
	return fmt.Errorf("%w%sDead letters since revision %d was submitted: %d. Replay them with `topo dead-letters %s replay --from %s`",
		failure, lineEnd(failure), r.GetNumber(), tally.GetStored(), name, r.GetCreated().AsTime().Format(time.RFC3339Nano))
}

// lineEnd returns the line break that must follow err's text before another line, if the text lacks one.
func lineEnd(err error) string {
	if strings.HasSuffix(err.Error(), "\n") {
		return ""
	}
	return "\n"
}

// caused reports whether an incomplete drain belongs to this trial. The epoch is not enough to decide, because the
// response may be the answer to a retry that was made after the switch.
func (t Trial) caused(d *topov1.IncompleteDrain) bool {
	resp, n := t.Response, t.Response.GetRevision()
	switch {
	case resp.GetEpoch() != 0 && d.GetNextEpoch() > resp.GetEpoch(): // such as a failover of the old revision
		return true
	case resp.GetChanges() == "": // a trial was called off
		return d.GetRevision() == t.Before.Newest().GetNumber() && d.GetNextRevision() == n
	}
	return d.GetRevision() == n || d.GetNextRevision() == n
}

// follow waits until a revision's trial is over, and returns the history at that time. The trial goes on without the
// client, so follow keeps retrying for a while if nimbus or etcd is lost.
func (c *Client) follow(ctx context.Context, name, deployment string, revision uint64, progress func(string)) (
	release.History, error,
) {
	var reported string
	for lastAnswer := time.Now(); ; {
		h, err := c.History(ctx, name)
		switch {
		case isNotFound(err), err == nil && h.GetDeployment() != deployment:
			return h, fmt.Errorf("%s was killed while revision %d was on trial", name, revision)
		case err == nil && h.Number(revision).GetState() != release.OnTrial:
			return h, nil
		case err == nil:
			lastAnswer = time.Now()
			if release.Progress(h) != reported {
				reported = release.Progress(h)
				progress(reported)
			}
		}
		if time.Since(lastAnswer) < followTimeout {
			wait.Sleep(ctx, followEvery)
			err = ctx.Err()
		}
		if err != nil {
			return h, advice.Errorf("%w\nRevision %d stays on trial, and the cluster will accept or undo it: %s shows "+
				"which, and %s calls it off", err, revision, advice.Command("history", name), advice.Command("rollback", name))
		}
	}
}

// awaitRevision waits until the workers of the given revision have started, and returns their problems. It adds the
// topology's drain time-out to timeout, because the present workers must drain first.
func (c *Client) awaitRevision(ctx context.Context, name string, revision uint64, timeout time.Duration) ([]string, error) {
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
			return false, advice.Errorf("it is to run revision %d instead: %s says why",
				st.GetRevision(), advice.Command("history", name))
		}
		a := st.GetAssignment()
		return a.GetBlueprint().GetRevision() == revision && a.GetRetire() == nil &&
			!slices.ContainsFunc(st.GetWorkers(), isStarting), nil
	})
	if err != nil {
		return nil, fmt.Errorf("revision %d does not run yet: %w%s", revision, err, problemLines(st))
	}
	return outcome.Problems(st), nil
}

// isStarting reports whether w is not up yet, is not lost, and has reported no outage that would keep it from starting.
func isStarting(w *topov1.WorkerStatus) bool {
	outage := slices.ContainsFunc(w.GetReport().GetTasks(), func(t *topov1.TaskReport) bool { return len(t.GetProblems()) > 0 })
	return !outcome.IsUp(w) && !outage && w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
}
