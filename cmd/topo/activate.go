package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
)

func (c *cli) activate() *cobra.Command {
	return c.setActive(true, "activate NAME", "Let a topology's spouts take input again")
}

func (c *cli) deactivate() *cobra.Command {
	return c.setActive(false, "deactivate NAME", "Stop a topology's spouts from taking input, while pending tuples finish")
}

// setActive returns the command activate or deactivate.
func (c *cli) setActive(active bool, use, short string) *cobra.Command {
	var timeout time.Duration
	cmd := c.onTopology(&cobra.Command{
		Use:   use,
		Short: short,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		result, err := client.SetActive(cmd.Context(), args[0], active, timeout)
		if err != nil {
			return err
		}
		return c.report(cmd, result, "")
	})
	cmdline.DurationVar(cmd.Flags(), &timeout, "timeout", 30*time.Second, "how long to wait until every worker has the order")
	return cmd
}
