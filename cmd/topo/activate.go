package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
)

func (c *cli) activate() *cobra.Command {
	return c.setActive(true, "activate NAME", "Let a topology's spouts take input again")
}

// setActive makes activate or its opposite.
func (c *cli) setActive(active bool, use, short string) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               use,
		Short:             short,
		Args:              oneName,
		ValidArgsFunction: c.completeName,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			result, err := client.SetActive(cmd.Context(), args[0], active, timeout)
			if err != nil {
				return err
			}
			return c.report(cmd, result, "")
		}),
	}
	cmd.Flags().Var(spanOf(&timeout, 30*time.Second), "timeout", "how long to wait until every worker has the order")
	return cmd
}
