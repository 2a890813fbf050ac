package main

import "github.com/spf13/cobra"

func (c *cli) deactivate() *cobra.Command {
	return c.setActive(false, "deactivate NAME", "Stop a topology's spouts from taking input, while pending tuples go on")
}
