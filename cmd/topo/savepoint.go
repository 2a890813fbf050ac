package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/release"
)

const checkpointsUsage = "the `URL` of the store for topologies' state and dead letters: " +
	"a folder that all hosts share, or s3://BUCKET/PREFIX"

func (c *cli) savepoint() *cobra.Command {
	var timeout time.Duration
	cmd := c.onTopology(&cobra.Command{
		Use:   "savepoint NAME",
		Short: "Save a copy of a topology's state, to start another from",
		Long: `Copy a running topology's state and its sources' positions, as of one checkpoint, and print where the copy is.

The topology keeps running. The copy stays in its checkpoint store until you delete it. A savepoint that fails, times out
or is interrupted is removed.`,
		Example: `  topo submit ./examples/wordcount --name copy --from "$(topo savepoint wordcount)"`,
		PreRunE: cmdline.RefuseIf(func() bool { return timeout == 0 },
			"--timeout must be more than 0: a savepoint takes time to write"),
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		showStep("Saving " + args[0])
		url, err := client.Savepoint(cmd.Context(), args[0], timeout)
		if err != nil {
			return err
		}
		// Only the URL goes to stdout, so that a script can capture it.
		if h, err := client.History(cmd.Context(), args[0]); err == nil && h.GetTrial().GetPhase() == release.Watching {
			cmd.PrintErrf("topo: this is the state under revision %d, which is still on trial\n", h.Newest().GetNumber())
		}
		return c.print(cmd, map[string]string{"name": args[0], "savepoint": url}, printable.Line(url)+"\n")
	})
	cmdline.DurationVar(cmd.Flags(), &timeout, "timeout", 10*time.Minute, "how long to wait for the checkpoint and its copy")
	return cmd
}
