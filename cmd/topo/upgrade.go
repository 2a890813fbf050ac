package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/bundle"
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
