package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

func (c *cli) graph() *cobra.Command {
	return c.onTopology(&cobra.Command{
		Use:     "graph NAME",
		Short:   "Print a topology's graph in Graphviz's DOT",
		Example: "  topo graph wordcount | dot -Tsvg >wordcount.svg",
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		st, err := client.Status(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		graph := view.NewGraph(st)
		return c.print(cmd, graph, graph.DOT())
	})
}
