package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) list() *cobra.Command {
	var check bool
	return addCheckFlag(&cobra.Command{
		Use:   "list",
		Short: "List the topologies and their health",
		Args:  cobra.NoArgs,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, _ []string) error {
			topologies, err := client.List(cmd.Context())
			if err != nil {
				return err
			}
			list := view.NewList(topologies)
			if err := c.print(cmd, list, list.Table()); err != nil || !check {
				return err
			}
			return checkHealth(topologies...)
		}),
	}, &check)
}
