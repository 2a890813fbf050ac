package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) status() *cobra.Command {
	var check bool
	cmd := c.onTopology(&cobra.Command{
		Use:   "status NAME",
		Short: "Show a topology's health, diagnosis, workers, counts and problems",
		Long: `Show a topology's health, diagnosis, workers, counts and problems.

The counts are exact and taken now. They start from zero whenever a worker restarts.
The rates and the latencies cover the last 5 to 10 seconds.
The exit status is 0 whatever the health, unless you give --check.`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		st, err := client.Status(cmd.Context(), args[0])
		if err := c.printView(cmd, view.NewStatus(st), err); err != nil || !check {
			return err
		}
		return checkHealth(st)
	})
	cmd.Flags().BoolVar(&check, "check", false, checkUsage)
	return cmd
}

func (c *cli) list() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the topologies and their health",
		Args:  cobra.NoArgs,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, _ []string) error {
			topologies, err := client.List(cmd.Context())
			if err := c.printView(cmd, view.NewList(topologies), err); err != nil || !check {
				return err
			}
			return checkHealth(topologies...)
		}),
	}
	cmd.Flags().BoolVar(&check, "check", false, checkUsage)
	return cmd
}

// The exit statuses of --check.
const (
	exitDegraded  = 3
	exitUnhealthy = 4
)

const checkUsage = "exit with 3 if a topology is degraded, and with 4 if one is unhealthy"

// checkHealth returns an error for the least healthy of the topologies, if it is degraded or unhealthy.
func checkHealth(topologies ...*topov1.TopologyStatus) error {
	var worst *topov1.TopologyStatus
	for _, st := range topologies {
		if st.GetHealth() == nil {
			return fmt.Errorf("nimbus does not report the health of %s: upgrade nimbus", st.GetName())
		}
		if st.GetHealth().GetState() > worst.GetHealth().GetState() {
			worst = st
		}
	}
	health := worst.GetHealth()
	err := fmt.Errorf("%s is %s: %s", worst.GetName(), diagnosis.StateName(health.GetState()), health.GetText())
	switch {
	case health.GetState() > topov1.HealthState_HEALTH_STATE_DEGRADED:
		return cmdline.ExitError{Status: exitUnhealthy, Err: err}
	case health.GetState() == topov1.HealthState_HEALTH_STATE_DEGRADED:
		return cmdline.ExitError{Status: exitDegraded, Err: err}
	}
	return nil
}

func (c *cli) history() *cobra.Command {
	return c.onTopology(&cobra.Command{
		Use:   "history NAME",
		Short: "Show a topology's revisions, and how each upgrade went",
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		h, err := client.History(cmd.Context(), args[0])
		return c.printView(cmd, view.NewHistory(h.History), err)
	})
}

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
