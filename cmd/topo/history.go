package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) history() *cobra.Command {
	return c.onTopology(&cobra.Command{
		Use:   "history NAME",
		Short: "Show a topology's revisions, and how each upgrade went",
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		h, err := client.History(cmd.Context(), args[0])
		return c.printView(cmd, view.NewHistory(h.History), err)
	})
}
