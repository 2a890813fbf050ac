package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// logged is a line of logs's output as JSON.
type logged struct {
	Time   time.Time `json:"time"`
	Worker uint32    `json:"worker"`
	Host   string    `json:"host"`
	Text   string    `json:"text"`
}

func (c *cli) logs() *cobra.Command {
	req := &topov1.LogsRequest{}
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a topology's workers have printed",
		Long: `Print the last lines of a topology's workers, from all their hosts, merged by time.

Each line starts with its worker's index. The logs outlast their workers, and a kill. A search goes
through the whole of each log, and of its rotated file.`,
		Example: `  topo logs wordcount -f
  topo logs wordcount --worker 1 --from 10m
  topo logs wordcount --search panic --after 20`,
		Args:              oneName,
		ValidArgsFunction: c.completeName,
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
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
					if c.output == "json" {
						err = printLine(cmd, logged{l.GetTime().AsTime(), l.GetWorker(), l.GetHost(), l.GetText()})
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
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&req.Follow, "follow", "f", false, "go on with new lines, until interrupted or the topology is killed")
	flags.Uint32VarP(&req.Tail, "tail", "n", 100, "the `number` of past lines")
	flags.Var(moment{&req.Since}, "from", "only lines from this `time` or age on; --tail is then 10000")
	flags.StringVar(&req.Search, "search", "", "only lines that contain this `text`, in any case")
	flags.Uint32Var(&req.After, "after", 0, "with --search: also this `number` of lines after each that matches")
	flags.Var(workerList{&req.Workers}, "worker", "only the workers with these `indexes`")
	return cmd
}
