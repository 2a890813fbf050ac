package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// undoTimeout limits the drain of a topology that failed to start. A worker is missing, so the drain cannot finish
// anyway.
const undoTimeout = time.Second

// Submit uploads what nimbus lacks, submits the topology, and waits up to timeout for all of its workers to run. If a
// worker fails to start, Submit removes the topology again. The error says whether the topology is still submitted.
func (c *Client) Submit(ctx context.Context, req *topov1.SubmitRequest, u Upload, timeout time.Duration) (Result, error) {
	req = proto.CloneOf(req)
	req.Deployment = newID() // lets nimbus recognise a retry
	var name string
	var notes []string
	inDoubt, err := c.deliver(ctx, u, func(ctx context.Context, dryRun bool) ([]string, error) {
		req.DryRun = dryRun
		resp, err := c.api.Submit(ctx, req)
		name = cmp.Or(resp.GetName(), name)
		if len(resp.GetNotes()) > 0 {
			notes = resp.GetNotes()
		}
		return resp.GetMissing(), err
	})
	if inDoubt {
		return Result{}, advice.Errorf("%w\n%s shows whether %s was submitted", err, advice.Command("list"), name)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w\nNothing was submitted", err)
	}

	var failed *topov1.WorkerStatus
	st, err := c.poll(ctx, name, timeout, func(st *topov1.TopologyStatus) (bool, error) {
		if st.GetDeployment() != req.GetDeployment() || st.GetKilling() {
			return false, errKilled
		}
		running := len(st.GetWorkers()) > 0
		for _, w := range st.GetWorkers() {
			// A start time-out is not a failure yet, because the supervisor allows the next start more time.
			if w.GetLastExit() != nil && !w.GetLastExit().GetStartTimeout() && (failed == nil || earlier(w, failed)) {
				failed = w
			}
			running = running && outcome.IsUp(w)
		}
		return running || failed != nil, nil
	})
	switch {
	case errors.Is(err, errKilled), isNotFound(err): // a quick kill can finish between two polls
		return Result{}, fmt.Errorf("%s %w", name, errKilled)
	case err != nil:
		return Result{}, advice.Errorf("%s is not running yet: %w%s\nIt stays submitted and keeps trying: follow it with "+
			"%s, or end it with %s", name, err, problemLines(st), advice.Command("status", name), advice.Command("kill", name))
	case failed != nil:
		return Result{}, c.undo(ctx, st, failed)
	}
	running := &topov1.Outcome{State: outcome.Done, Summary: name + " is running", Notes: append(notes, outcome.Problems(st)...)}
	return Result{running, st}, nil
}

var errKilled = errors.New("was killed before its workers ran")

func earlier(a, b *topov1.WorkerStatus) bool {
	return a.GetLastExit().GetTime().AsTime().Before(b.GetLastExit().GetTime().AsTime())
}

// undo removes a topology whose worker w failed to start, and returns an error that reports the failure and the
// removal.
func (c *Client) undo(ctx context.Context, st *topov1.TopologyStatus, w *topov1.WorkerStatus) error {
	var b strings.Builder
	exit := w.GetLastExit()
	fmt.Fprintf(&b, "%s did not start: worker %d on %s: %s",
		st.GetName(), w.GetIndex(), w.GetHost(), cmp.Or(exit.GetError(), exit.GetStatus()))
	if exit.GetError() == "" && exit.GetOutput() != "" {
		fmt.Fprintf(&b, "; its last output, from %s:\n%s", w.GetLog(), exit.GetOutput())
	}
	_, err := c.Kill(ctx, &topov1.KillRequest{
		Name: st.GetName(), Deployment: st.GetDeployment(), Timeout: durationpb.New(undoTimeout),
	})
	if err != nil {
		return advice.Errorf("%s\nIt could not be removed (%w): end it with %s", &b, err, advice.Command("kill", st.GetName()))
	}
	return fmt.Errorf("%s\nIt has been removed, and its name is free", &b)
}

// newID returns a random id for a request, which is also a valid name.
func newID() string { return strings.ToLower(rand.Text()[:16]) }
