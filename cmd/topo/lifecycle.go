package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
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

func (c *cli) savepoint() *cobra.Command {
	var timeout time.Duration
	cmd := c.onTopology(&cobra.Command{
		Use:   "savepoint NAME",
		Short: "Save a copy of a topology's state, to start another from",
		Long: `Copy a running topology's state and its sources' positions, as of one checkpoint, and print where the copy is.

The topology keeps running. The copy stays in its checkpoint store until you delete it. A savepoint that fails, times out
or is interrupted is removed.`,
		Example: `  topo submit ./examples/wordcount --name copy --from "$(topo savepoint wordcount)"`,
		PreRunE: cmdline.RefuseIf(func() bool { return timeout == 0 },
			"--timeout must be more than 0: a savepoint takes time to write"),
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		showStep("Saving " + args[0])
		stop := explainWait(cmd, client.Status, args[0])
		url, err := client.Savepoint(cmd.Context(), args[0], timeout)
		stop()
		if err != nil {
			return err
		}
		// Only the URL goes to stdout, so that a script can capture it.
		if h, err := client.History(cmd.Context(), args[0]); err == nil && h.GetTrial().GetPhase() == release.Watching {
			cmd.PrintErrf("topo: this is the state under revision %d, which is still on trial\n", h.Newest().GetNumber())
		}
		return c.print(cmd, map[string]string{"name": args[0], "savepoint": url}, printable.Line(url)+"\n")
	})
	cmdline.DurationVar(cmd.Flags(), &timeout, "timeout", 10*time.Minute, "how long to wait for the checkpoint and its copy")
	return cmd
}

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
