package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/bundle"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// upgrade holds the flags of `topo upgrade`.
type upgrade struct {
	trial
	spec   bundle.Spec
	base   bundle.Base
	dryRun bool
}

func (c *cli) upgrade() *cobra.Command {
	u := &upgrade{trial: trial{cli: c}}
	cmd := &cobra.Command{
		Use:   "upgrade NAME [PACKAGE|BINARY] [flags] [-- ARGS]",
		Short: "Give a running topology a new binary, files or arguments",
		Long: `Give a running topology a new binary, files, variables or arguments. What you do not give stays as it is.

The new workers start beside the old ones, which then drain. If the new revision fails or stops making progress, the
cluster goes back to the old revision by itself, even if this command has been interrupted.`,
		Example: `  topo upgrade wordcount ./examples/wordcount
  topo upgrade logs --file conf/logs.yaml
  topo upgrade logs --watch 5m -- run --config conf/logs.yaml --verbose`,
		Args: u.parseArgs,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return c.completeName(cmd, args, typed)
		},
		RunE: c.withClient(u.run),
	}
	hintAtUnknownFlag(cmd, "the topology's own arguments go after --, and `topo rebalance` changes its size")
	u.addTo(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&u.spec.Files, "file", nil, "a `file` to add or replace in each worker's folder (repeatable)")
	flags.StringArrayVar(&u.base.RemoveFiles, "remove-file", nil, "a `path` to take out of that folder (repeatable)")
	flags.StringArrayVar(&u.spec.Env, "env", nil, "a `NAME=VALUE` variable to set, never a secret (repeatable)")
	flags.StringArrayVar(&u.base.UnsetEnv, "unset-env", nil, "the `name` of a variable to remove (repeatable)")
	flags.StringVar(&u.spec.Tags, "tags", "", "Go build `tags`, separated by commas")
	flags.BoolVar(&u.dryRun, "dry-run", false, "run every check, including the checkpoint's, and print what would change, but change nothing")
	return cmd
}

func (u *upgrade) parseArgs(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, u.spec.Args = args[:dash], append([]string{}, args[dash:]...) // not nil, so that a bare -- removes all arguments
	}
	if len(args) != 1 && len(args) != 2 {
		return errors.New("upgrade takes a topology's name, and optionally a package or binary; " +
			"the topology's own arguments go after --")
	}
	if strings.Contains(args[0], "/") || args[0] == "." {
		return fmt.Errorf("upgrade takes the topology's name first: topo upgrade NAME %s", args[0])
	}
	if len(args) == 2 {
		u.spec.Target = args[1]
		if args[1] == "" { // an unset variable in a script must not mean "keep the binary"
			return errors.New("the name of the package or binary is empty: for the current folder, write a dot")
		}
	}
	return nil
}

func (u *upgrade) run(cmd *cobra.Command, client *control.Client, args []string) error {
	ctx, name := cmd.Context(), args[0]
	h, current, err := client.UpgradeBase(ctx, name)
	if err != nil {
		return err
	}

	showStep("preparing the new revision")
	u.base.Program, u.base.Fetch = current.GetProgram(), client.Download
	u.spec.Base, u.spec.Timeout = &u.base, max(u.timeout, release.DefaultTimeout)
	b, err := bundle.Make(ctx, u.spec)
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	resp, err := client.Upgrade(ctx, &topov1.UpgradeRequest{
		Name: name, Graph: b.Graph, Program: b.Program, Terms: u.terms(),
		Deployment: h.GetDeployment(), Replaces: current.GetNumber(), DryRun: u.dryRun,
	}, control.Upload{Blobs: b.Blobs, Progress: progressBar})
	b.Close() // now, because the command may be killed during the long wait
	if err != nil {
		return err
	}
	if !u.dryRun {
		return u.follow(cmd, client, name, h, resp)
	}
	text := fmt.Sprintf("%s would get revision %d: %s", name, resp.GetRevision(), resp.GetChanges())
	if resp.GetChanges() == "" {
		text = fmt.Sprintf("%s would be unchanged: nothing differs from revision %d", name, resp.GetRevision())
	}
	plan := struct {
		Revision uint64   `json:"revision"`
		Changes  string   `json:"changes"`
		Notes    []string `json:"notes"`
		view.StateCheck
	}{resp.GetRevision(), resp.GetChanges(), append([]string{}, resp.GetNotes()...), view.NewStateCheck(resp)}
	return u.print(cmd, plan, printable.Line(text)+"\n"+view.Notes(plan.Notes)+plan.Lines())
}

func (c *cli) rollback() *cobra.Command {
	t := &trial{cli: c}
	var to uint64
	var forget []string
	cmd := c.onTopology(&cobra.Command{
		Use:   "rollback NAME",
		Short: "Call off an upgrade, or go back to an earlier revision",
		Long: `Call off the upgrade that is on trial, or else go back to the revision before the current one.

Going back is an upgrade to a copy of that revision, with a new number and a trial of its own.`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		h, err := client.History(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		resp, err := client.Rollback(cmd.Context(), args[0], h, to, t.terms(), forget...)
		if err != nil {
			return err
		}
		return t.follow(cmd, client, args[0], h, resp)
	})
	t.addTo(cmd)
	cmd.Flags().Func("revision", "the `revision` to go back to, as topo history shows it",
		cmdline.Uint(&to, "give the number of a revision, as `topo history` shows it"))
	cmd.Flags().StringArrayVar(&forget, "forget", nil,
		"the `name` of a state or a field that going back may drop, as for topology.Forget (repeatable)")
	return cmd
}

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
	stop := explainWait(cmd, client.Status, name)
	end, err := client.AwaitTrial(cmd.Context(), control.Trial{
		Name: name, Before: before, Response: resp, Timeout: t.timeout, Detach: t.detach, Progress: showStep,
	})
	stop()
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
