package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/bundle"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) submit() *cobra.Command {
	var spec bundle.Spec
	req := &topov1.SubmitRequest{}
	cmd := &cobra.Command{
		Use:   "submit PACKAGE|BINARY [flags] [-- ARGS]",
		Short: "Run a topology on the cluster",
		Long: `Build a main package, or take a built binary, and run its topology on the cluster.

It returns when every worker runs, or with the reason why one does not. Each worker runs the binary with ARGS, in a
folder that holds only the --file files.`,
		Example: `  topo submit ./examples/wordcount --workers 2
  topo submit ./logtopology --file conf/logs.yaml -- run --config conf/logs.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) {
				return errors.New("submit takes one package or binary; the topology's own arguments go after --")
			}
			if args[0] == "" { // go would build the current folder
				return errors.New("the name of the package or binary is empty: for the current folder, write a dot")
			}
			return nil
		},
		PreRunE: cmdline.RefuseIf(func() bool { return spec.Timeout == 0 },
			"--timeout must be more than 0: the program needs time to report its graph"),
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			// A build can take minutes, so check the flags and the connection to nimbus first.
			if req.GetName() != "" {
				if err := name.Check("topology", req.GetName()); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("from") { // an unset variable in a script must not mean "start with no state"
				if err := objects.CheckShared(req.GetSavepoint()); err != nil {
					return fmt.Errorf("--from takes what `topo savepoint` printed: %w", err)
				}
			}
			if _, err := client.Names(cmd.Context()); err != nil {
				return err
			}

			spec.Target, spec.Args = args[0], args[1:]
			showStep("Preparing " + spec.Target)
			b, err := bundle.Make(cmd.Context(), spec)
			if err != nil {
				return fmt.Errorf("%w\nNothing was submitted", err)
			}
			defer b.Close()

			req.Graph, req.Program = b.Graph, b.Program
			if req.GetDryRun() {
				plan, err := client.PlanSubmission(cmd.Context(), req)
				return c.printView(cmd, plan, err)
			}
			result, err := client.Submit(cmd.Context(), req, control.Upload{Blobs: b.Blobs, Progress: progressBar}, spec.Timeout)
			if err != nil {
				return err
			}
			status := view.NewStatus(result.Status)
			lines := workerLines(status)
			if status.Checkpoints != nil && status.Checkpoints.Resumed != nil {
				lines += status.Checkpoints.Resumed.Lines()
			}
			return c.report(cmd, result, lines)
		}),
	}
	hintAtUnknownFlag(cmd, "the topology's own arguments go after --")
	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "the topology's `name` (default: the one in its code)")
	flags.Func("workers", "the `number` of workers (default: the one in its code, or 1)", workerCount(&req.Workers))
	flags.StringArrayVar(&spec.Files, "file", nil, "a `file` to put in each worker's folder (repeatable)")
	flags.StringArrayVar(&spec.Env, "env", nil, "a `NAME=VALUE` variable for the workers, never a secret (repeatable)")
	flags.StringVar(&spec.Tags, "tags", "", "Go build `tags`, separated by commas")
	cmdline.DurationVar(flags, &spec.Timeout, "timeout", time.Minute, "how long to wait for the graph, and again for the workers")
	flags.StringVar(&req.Savepoint, "from", "", "the `savepoint` to start from, as topo savepoint printed it")
	flags.BoolVar(&req.DryRun, "dry-run", false, "build it and print where its tasks would run, but submit nothing")
	flags.BoolVar(&req.ForgetHosts, "forget-hosts", false,
		"place pinned tasks again, leaving their files on the old hosts")
	return cmd
}

// workerLines lists each worker's process and host.
func workerLines(s view.Status) string {
	var b strings.Builder
	for _, w := range s.Workers {
		fmt.Fprintf(&b, "  worker %d: pid %d on %s\n", w.Index, w.PID, w.Host)
	}
	return printable.Text(b.String())
}
