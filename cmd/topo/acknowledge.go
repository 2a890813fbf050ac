package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) acknowledge() *cobra.Command {
	return c.onTopology(&cobra.Command{
		Use:   "acknowledge NAME",
		Short: "Clear the findings of lost data, an undone upgrade and a failed rebalance",
		Long: `Clear the findings that remain until an operator has seen them: lost data, an undone upgrade, and a rebalance or
another switch that failed. It prints the findings that it has cleared. A later loss or failure is a new finding.`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		findings, err := client.Acknowledge(cmd.Context(), args[0])
		return c.printView(cmd, view.Acknowledged{Name: args[0], Findings: view.NewDiagnosis(findings)}, err)
	})
}
