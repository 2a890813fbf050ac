package main

import (
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) kill() *cobra.Command {
	var timeout time.Duration
	cmd := c.onTopology(&cobra.Command{
		Use:   "kill NAME",
		Short: "Drain a topology and remove it",
		Long: `Drain a topology, wait until its workers have gone, and free its name.

Workers that are still running after the time-out are killed.
The topology's dead letters and durable folders stay on their hosts.`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		req := &topov1.KillRequest{Name: args[0]}
		if cmd.Flags().Changed("timeout") {
			req.Timeout = durationpb.New(timeout)
		}
		showStep("Draining " + req.GetName())
		killed, err := client.Kill(cmd.Context(), req)
		if err != nil {
			return interrupted(cmd, err, "a kill that has begun continues, as `topo status "+req.GetName()+"` shows")
		}
		kill := view.NewKill(req.GetName(), killed)
		return c.print(cmd, kill, kill.Table())
	})
	cmdline.DurationVar(cmd.Flags(), &timeout, "timeout", 0,
		"how long the drain may take (default: the topology's own drain timeout)")
	return cmd
}
