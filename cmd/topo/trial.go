package main

// What upgrade and rollback have in common.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// trial holds the flags of a command that puts a revision on trial.
type trial struct {
	*cli
	watch, timeout time.Duration
	maxFailures    float64
	detach         bool
}

func (t *trial) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(spanOf(&t.watch, release.DefaultWatch), "watch", "how long it must be healthy without a break")
	flags.Var(spanOf(&t.timeout, release.DefaultTimeout), "timeout",
		"how long it may take to stage, and then how long it may be unhealthy in all or make no progress")
	flags.Float64Var(&t.maxFailures, "max-failures", release.DefaultMaxFailures,
		"the `share` of its inputs that a component may fail or dead-letter, beyond its share before; 1 allows any")
	flags.BoolVar(&t.detach, "detach", false, "return as soon as the order is stored")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		_, err := release.CompleteTerms(t.terms())
		t.understood = err == nil
		return err
	}
}

func (t *trial) terms() *topov1.TrialTerms {
	return &topov1.TrialTerms{
		Watch: durationpb.New(t.watch), Timeout: durationpb.New(t.timeout), MaxFailures: new(t.maxFailures),
	}
}

// follow waits for what nimbus has agreed to do to the topology whose history was before, and says how it ended.
func (t *trial) follow(cmd *cobra.Command, client *control.Client, name string, before release.History,
	resp *topov1.UpgradeResponse,
) (err error) {
	ctx, n := cmd.Context(), resp.GetRevision()
	var h release.History
	if t.detach {
		h, err = client.History(ctx, name)
	} else {
		h, err = client.Follow(ctx, name, before.GetDeployment(), n, say)
	}
	if err != nil {
		return err
	}
	r := h.Number(n)
	result := upgraded{
		Revision: view.NewRevision(h.History, r), StateCheck: view.NewStateCheck(resp), Notes: append([]string{}, resp.GetNotes()...),
	}
	var text string
	var failure error
	switch {
	case r.GetState() == release.Failed, r.GetState() == release.Cancelled, resp.GetChanges() != "" && r.GetProof() == release.Disproven:
		failure = t.failure(ctx, client, name, h, r)
	case r.GetState() == release.OnTrial:
		text = fmt.Sprintf("%s has revision %d on trial (%s): follow it with `topo history %[1]s`", name, n, r.GetChanges())
	case r.GetState() != release.Current:
		failure = fmt.Errorf("revision %d of %s was accepted, but revision %d has replaced it already", n, name, h.Current().GetNumber())
	case resp.GetChanges() != "":
		text = fmt.Sprintf("%s runs revision %d: %s", name, n, r.GetChanges())
		result.Notes = append(result.Notes, h.Caveats()...)
	case before.GetTrial() == nil:
		text = fmt.Sprintf("%s is unchanged: nothing differs from revision %d", name, n)
	case t.detach:
		text = fmt.Sprintf("%s is going back to revision %d", name, n)
	default:
		say(release.Progress(h))
		problems, err := client.AwaitRevision(ctx, name, n, t.timeout)
		if err != nil {
			failure = fmt.Errorf("revision %d is called off, but %w", before.Newest().GetNumber(), err)
		}
		text, result.Notes = fmt.Sprintf("%s is back at revision %d", name, n), append(result.Notes, problems...)
	}
	var st *topov1.TopologyStatus
	if switched := resp.GetChanges() != "" || before.GetTrial() != nil; switched && !t.detach {
		var unknown error
		if st, unknown = client.Status(ctx, name); unknown != nil {
			result.Notes = append(result.Notes, "It is not known whether the old workers drained: "+unknown.Error())
		}
	}
	drains := outcome.IncompleteDrains(st, func(d *topov1.IncompleteDrain) bool { return cameDuring(d, before, resp) })
	result.Notes = append(result.Notes, drains...)
	if failure != nil {
		return t.fail(cmd, result, withNotes(failure, drains))
	}
	// After a revision without state, or one that is called off, the sources go back, perhaps a long way.
	if c := view.NewStatus(st).Checkpoints; c != nil {
		result.Resumed = c.Resumed
	}
	return t.print(cmd, result, printable.Line(text)+"\n"+view.Notes(result.Notes)+result.Resumed.CheckpointLine()+result.Lines())
}

// upgraded is what an upgrade or a rollback prints as JSON.
type upgraded struct {
	view.Revision
	view.StateCheck
	Notes   []string      `json:"notes"`
	Resumed *view.Resumed `json:"resumed,omitempty"`
}

// failure waits until the topology has gone back from r, and returns the error that tells of both.
func (t *trial) failure(ctx context.Context, client *control.Client, name string, h release.History,
	r *topov1.Revision,
) error {
	why := fmt.Sprintf("revision %d of %s was not accepted: %s", r.GetNumber(), name, r.GetDetail())
	if r.GetOutput() != "" {
		why += "; its last output:\n" + r.GetOutput()
	}
	back := h.Current().GetNumber()
	if back == r.GetNumber() {
		return fmt.Errorf("%s\nIt still runs: see `topo history %s`", why, name)
	}
	say(fmt.Sprintf("going back to revision %d", back))
	// A --timeout that was too short for the new revision is too short for the old.
	problems, err := client.AwaitRevision(ctx, name, back, max(t.timeout, release.DefaultTimeout))
	if err != nil {
		return fmt.Errorf("%s\nIt is going back, but %w", why, err)
	}
	return fmt.Errorf("%s\nIt runs revision %d, as before\n%s", why, back, view.Notes(problems))
}

// withNotes returns err with the notes below it.
func withNotes(err error, notes []string) error {
	if len(notes) == 0 {
		return err
	}
	return errors.New(strings.TrimRight(err.Error(), "\n") + "\n" + view.Notes(notes))
}

// cameDuring reports whether a drain was missed during the command that got resp. The epoch alone does not tell, since
// resp may be the answer to a call that was repeated after the switch.
func cameDuring(d *topov1.IncompleteDrain, before release.History, resp *topov1.UpgradeResponse) bool {
	n := resp.GetRevision()
	switch {
	case resp.GetEpoch() != 0 && d.GetNextEpoch() > resp.GetEpoch(): // such as a failover of the old revision
		return true
	case resp.GetChanges() == "": // a trial was called off
		return d.GetRevision() == before.Newest().GetNumber() && d.GetNextRevision() == n
	}
	return d.GetRevision() == n || d.GetNextRevision() == n
}
