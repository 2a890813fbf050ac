package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) nodes() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the cluster's hosts, or drain one",
		Long: `List the cluster's hosts, with the cores and memory that their tasks claim.

A lost host is listed for as long as it has tasks or may hold dead letters. A host whose disk is full or failing is
unhealthy: it takes no work, and a line below the table says why. A host is unreachable if it has its lease but does
not answer nimbus: it gets no new workers.`,
		Args: cobra.NoArgs,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, _ []string) error {
			resp, err := client.Nodes(cmd.Context())
			return c.printView(cmd, view.NewNodes(resp), err)
		}),
	}
	cmd.AddCommand(c.drainNode(), c.resumeNode())
	return cmd
}

func (c *cli) drainNode() *cobra.Command {
	req := &topov1.DrainNodeRequest{}
	cmd := &cobra.Command{
		Use:   "drain HOST",
		Short: "Move everything off a host, and keep it empty",
		Long: `Close a host to workers, move its workers to other hosts, and then move its dead letters.

It refuses if a task is pinned to the host, or if the other hosts lack the room. Tasks that run once on each host are
stopped there. The host stays closed, through restarts too, until "topo nodes resume".`,
		Args:              oneHost,
		ValidArgsFunction: c.completeHost,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			req.Host = args[0]
			showStep("Draining " + req.GetHost())
			resp, err := client.DrainNode(cmd.Context(), req)
			if err != nil {
				return interrupted(cmd, err, "the workers keep moving, and a second drain moves the dead letters")
			}
			drained := view.NewDrained(req.GetHost(), resp)
			if slices.ContainsFunc(resp.GetOutcomes(), func(o *topov1.Outcome) bool { return o.GetState() == outcome.Failed }) {
				return c.fail(cmd, drained, errors.New(drained.Table()))
			}
			return c.print(cmd, drained, drained.Table())
		}),
	}
	cmd.Flags().BoolVar(&req.LeaveDeadLetters, "leave-dead-letters", false,
		"move only the workers, as for a host that will be back or is lost")
	return cmd
}

func (c *cli) resumeNode() *cobra.Command {
	return &cobra.Command{
		Use:   "resume HOST",
		Short: "Open a drained host to workers again",
		Long: `Open a drained host to workers again.

Tasks that run once on each host come back by themselves. For others, use "topo rebalance".
To take a retired host off the list, drain it, stop its supervisor, and then resume it.`,
		Args:              oneHost,
		ValidArgsFunction: c.completeHost,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			if err := client.ResumeNode(cmd.Context(), args[0]); err != nil {
				return err
			}
			return c.print(cmd, map[string]string{"host": args[0]}, printable.Line(args[0])+" is no longer drained: it takes workers whenever its supervisor runs\n")
		}),
	}
}

// oneHost accepts the arguments of a command that acts on one host.
func oneHost(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes the id of one host: `topo nodes` shows them", cmd.Name())
	}
	return nil
}
