package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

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
