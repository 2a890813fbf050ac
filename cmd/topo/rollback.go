package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
)

func (c *cli) rollback() *cobra.Command {
	t := &trial{cli: c}
	var to uint64
	var forget []string
	cmd := c.onTopology(&cobra.Command{
		Use:   "rollback NAME",
		Short: "Call off an upgrade, or go back to an earlier revision",
		Long: `Call off the upgrade that is on trial, or else go back to the revision before the current one.

Going back is an upgrade to a copy of that revision, with a new number and a trial of its own.`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		h, err := client.History(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		resp, err := client.Rollback(cmd.Context(), args[0], h, to, t.terms(), forget...)
		if err != nil {
			return err
		}
		return t.follow(cmd, client, args[0], h, resp)
	})
	t.addTo(cmd)
	cmd.Flags().Func("revision", "the `revision` to go back to, as topo history shows it",
		cmdline.Uint(&to, "give the number of a revision, as `topo history` shows it"))
	cmd.Flags().StringArrayVar(&forget, "forget", nil,
		"the `name` of a state or a field that going back may drop, as for topology.Forget (repeatable)")
	return cmd
}
