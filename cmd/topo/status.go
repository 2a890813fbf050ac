package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) status() *cobra.Command {
	var check bool
	return addCheckFlag(&cobra.Command{
		Use:   "status NAME",
		Short: "Show a topology's health, diagnosis, workers, counts and problems",
		Long: `Show a topology's health, diagnosis, workers, counts and problems.

The counts are exact and taken now. They start from zero whenever a worker does.
The rates and the latencies are of the last 5 to 10 seconds.
The exit status is 0 whatever the health, unless you give --check.`,
		Args:              oneName,
		ValidArgsFunction: c.completeName,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			st, err := client.Status(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			status := view.NewStatus(st)
			if err := c.print(cmd, status, status.Table()); err != nil || !check {
				return err
			}
			return checkHealth(st)
		}),
	}, &check)
}
