package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) rebalance() *cobra.Command {
	req := &topov1.RebalanceRequest{Tasks: map[string]uint32{}}
	var timeout time.Duration
	cmd := c.onTopology(&cobra.Command{
		Use:   "rebalance NAME [--workers N] [--tasks COMPONENT=N]...",
		Short: "Change a topology's numbers of workers and tasks",
		Long: `Change a topology's numbers of workers and tasks, and spread it evenly over the hosts that there are now.

The new workers start while the old ones still run. The old workers then drain, so nothing is lost. The numbers may
exceed those in the code, and are kept through upgrades. The command returns when the new workers run, and fails if they
cannot start or another command overrides it.`,
		Example: `  topo rebalance logs --workers 4 --tasks parse=16
  topo rebalance logs    # use hosts that have joined`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		req.Name = args[0]
		if req.GetDryRun() {
			plan, err := client.PlanRebalance(cmd.Context(), req)
			return c.printView(cmd, plan, err)
		}
		showStep("Rebalancing " + req.GetName())
		result, err := client.Rebalance(cmd.Context(), req, timeout)
		if err != nil {
			return err
		}
		return c.report(cmd, result, workerLines(view.NewStatus(result.Status)))
	})
	flags := cmd.Flags()
	flags.Func("workers", "the `number` of workers (default: as it is)", workerCount(&req.Workers))
	flags.Func("tasks", "a `COMPONENT=N` number of tasks (repeatable)", taskCounts(req.GetTasks()))
	flags.BoolVar(&req.DryRun, "dry-run", false, "print where the tasks would run, and change nothing")
	cmdline.DurationVar(flags, &timeout, "timeout", 5*time.Minute, "how long to wait for the new workers")
	cmd.PreRunE = cmdline.RefuseIf(func() bool { return req.GetWorkers() == 0 && flags.Changed("workers") },
		"--workers must be at least 1: to pause a topology, use `topo deactivate`")
	return cmd
}

// taskCounts parses --tasks into counts.
func taskCounts(counts map[string]uint32) func(string) error {
	return cmdline.EachItem(func(pair string) error {
		component, number, _ := strings.Cut(pair, "=")
		component = strings.TrimSpace(component)
		n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 32)
		if err != nil || component == "" {
			return errors.New("write it as COMPONENT=N, such as parse=8, with N from 1 to 4000")
		}
		if earlier, given := counts[component]; given && earlier != uint32(n) {
			return fmt.Errorf("%q is given both %d and %d tasks", component, earlier, n)
		}
		counts[component] = uint32(n)
		return nil
	})
}
