package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) acknowledge() *cobra.Command {
	return &cobra.Command{
		Use:   "acknowledge NAME",
		Short: "End the findings of lost data, an undone upgrade and a failed rebalance",
		Long: `End the findings that stand until an operator has seen them: lost data, an undone upgrade, and a rebalance or
another switch that failed. It prints what it has ended. A later loss or failure is a new finding.`,
		Args:              oneName,
		ValidArgsFunction: c.completeName,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			findings, err := client.Acknowledge(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			ended := view.NewAcknowledged(args[0], findings)
			return c.print(cmd, ended, ended.Table())
		}),
	}
}
