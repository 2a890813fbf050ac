package main

import (
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// trial holds the flags that upgrade and rollback share, since both put a revision on trial.
type trial struct {
	*cli
	watch, timeout time.Duration
	maxFailures    float64
	detach         bool
}

func (t *trial) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	cmdline.DurationVar(flags, &t.watch, "watch", release.DefaultWatch, "how long the new revision must be healthy without a break")
	cmdline.DurationVar(flags, &t.timeout, "timeout", release.DefaultTimeout,
		"how long the new revision may take to stage, and then how long it may be unhealthy in all or make no progress")
	flags.Float64Var(&t.maxFailures, "max-failures", release.DefaultMaxFailures,
		"the `share` of its inputs that a component may fail or dead-letter, beyond its earlier share; 1 allows any")
	flags.BoolVar(&t.detach, "detach", false, "return as soon as the request is stored")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		_, err := release.CompleteTerms(t.terms())
		return err
	}
}

func (t *trial) terms() *topov1.TrialTerms {
	return &topov1.TrialTerms{
		Watch: durationpb.New(t.watch), Timeout: durationpb.New(t.timeout), MaxFailures: new(t.maxFailures),
	}
}

// trialResult is what an upgrade or a rollback prints as JSON.
type trialResult struct {
	view.Revision
	view.StateCheck
	Notes   []string      `json:"notes"`
	Resumed *view.Resumed `json:"resumed,omitempty"`
}

// follow waits for the outcome of an upgrade or a rollback that nimbus has accepted, and prints it. before is the
// topology's history before that call.
func (t *trial) follow(cmd *cobra.Command, client *control.Client, name string, before release.History,
	resp *topov1.UpgradeResponse,
) error {
	end, err := client.AwaitTrial(cmd.Context(), control.Trial{
		Name: name, Before: before, Response: resp, Timeout: t.timeout, Detach: t.detach, Progress: showStep,
	})
	if err != nil {
		return err
	}
	result := trialResult{Revision: view.NewRevision(end.History.History, end.Revision), StateCheck: view.NewStateCheck(resp), Notes: end.Notes}
	if end.Failure != nil {
		return t.fail(cmd, result, end.Failure)
	}
	// Name the checkpoint, because after a revision without state or a trial that was called off it may be a very old one.
	if c := view.NewStatus(end.Status).Checkpoints; c != nil {
		result.Resumed = c.Resumed
	}
	return t.print(cmd, result, printable.Line(end.Summary)+"\n"+view.Notes(result.Notes)+result.Resumed.CheckpointLine()+result.Lines())
}
