package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// logLine is a line of `topo logs -o json`.
type logLine struct {
	Time   time.Time `json:"time"`
	Worker uint32    `json:"worker"`
	Host   string    `json:"host"`
	Text   string    `json:"text"`
}

func (c *cli) logs() *cobra.Command {
	req := &topov1.LogsRequest{}
	cmd := c.onTopology(&cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of a topology's workers",
		Long: `Print the last lines of a topology's workers, from all their hosts, merged by time.

Each line starts with its worker's index. The logs remain after a worker exits or the topology is killed. A search
covers the whole of each log and its rotated file.`,
		Example: `  topo logs wordcount -f
  topo logs wordcount --worker 1 --from 10m
  topo logs wordcount --search panic --after 20`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		req.Name = args[0]
		if req.GetSince() != nil && !cmd.Flags().Changed("tail") {
			req.Tail = inspect.MaxTail
		}
		err := client.Logs(cmd.Context(), req, func(part *topov1.LogsPart) (err error) {
			if err := inspect.CheckSearched(req, part); err != nil {
				return err
			}
			if part.GetProblem() != "" {
				warn(cmd, part.GetProblem())
			}
			for _, l := range part.GetLines() {
				if c.output.IsJSON() {
					err = output.JSONLine(cmd.OutOrStdout(), logLine{l.GetTime().AsTime(), l.GetWorker(), l.GetHost(), l.GetText()})
				} else {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "[%d] %s\n", l.GetWorker(), printable.Text(l.GetText()))
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if req.GetFollow() && cmd.Context().Err() != nil {
			return nil
		}
		return err
	})
	flags := cmd.Flags()
	flags.BoolVarP(&req.Follow, "follow", "f", false, "keep printing new lines, until interrupted or the topology is killed")
	flags.Uint32VarP(&req.Tail, "tail", "n", 100, "the `number` of past lines")
	flags.Func("from", "only lines from this `time` or age on; --tail is then 10000", timestamp(&req.Since))
	flags.StringVar(&req.Search, "search", "", "only lines that contain this `text`, ignoring case")
	flags.Uint32Var(&req.After, "after", 0, "with --search: also this `number` of lines after each that matches")
	workerFlag(cmd, &req.Workers)
	return cmd
}

func (c *cli) logLevel() *cobra.Command {
	req := &topov1.LogLevelRequest{}
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "log-level NAME debug|info|warn|error|reset",
		Short: "Change the log level of a topology's workers, for a while",
		Long: `Change the level of the runtime's logger and of each task's logger, for a while.

The level is kept through restarts, moves and upgrades, until the time is up or you "reset" it.`,
		Example:           "  topo log-level logs debug --component hbase --for 5m",
		Args:              takes(2, "the name of a topology, and then one of "+strings.Join(inspect.Levels, ", ")),
		ValidArgsFunction: c.completeSecond(func(*topov1.Graph) []string { return inspect.Levels }),
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			req.Name, req.Level, req.Duration = args[0], strings.ToLower(args[1]), durationpb.New(duration)
			resp, err := client.SetLogLevel(cmd.Context(), req)
			if err != nil {
				return err
			}
			if len(resp.GetProblems()) > 0 {
				return fmt.Errorf("not every worker has the level yet:\n  %s", strings.Join(resp.GetProblems(), "\n  "))
			}
			result := struct {
				Level   string    `json:"level"`
				Workers uint32    `json:"workers"`
				Until   time.Time `json:"until,omitzero"`
			}{Level: req.GetLevel(), Workers: resp.GetWorkers()}
			who := printable.Line(cmp.Or(req.GetComponent(), req.GetName()))
			if workers := req.GetWorkers(); len(workers) > 0 {
				who += " on worker " + strings.ReplaceAll(strings.Trim(fmt.Sprint(workers), "[]"), " ", " and ")
			}
			if req.GetLevel() == inspect.Reset {
				return c.print(cmd, result, who+" has no level of yours now\n")
			}
			result.Until = time.Now().Add(duration).UTC()
			return c.print(cmd, result, fmt.Sprintf("%s logs from %s up, for %v\n", who, req.GetLevel(), duration))
		}),
	}
	cmd.Flags().StringVar(&req.Component, "component", "", "only the tasks of this `component`")
	workerFlag(cmd, &req.Workers)
	cmd.Flags().DurationVar(&duration, "for", inspect.DefaultLevelFor, "how long the level lasts")
	return cmd
}
