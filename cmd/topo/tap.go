package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// tapLine is a line of tap's output.
type tapLine struct {
	Time    time.Time `json:"time"`
	Task    uint32    `json:"task"`
	Value   any       `json:"value"`
	Omitted string    `json:"omitted,omitempty"`
}

func newTapLine(t *topov1.Tuple) tapLine {
	line := tapLine{Time: t.GetTime().AsTime(), Task: t.GetTask(), Value: json.RawMessage(t.GetValue())}
	switch {
	case t.GetOmitted() != "":
		line.Value, line.Omitted = nil, fmt.Sprintf("%d bytes: %s", t.GetSize(), t.GetOmitted())
	case !json.Valid([]byte(t.GetValue())): // redacting a secret has broken a number or a pair of quotes
		line.Value = t.GetValue()
	}
	return line
}

func (c *cli) tap() *cobra.Command {
	req := &topov1.TapRequest{}
	var limit uint
	cmd := &cobra.Command{
		Use:   "tap NAME STREAM",
		Short: "Print a sample of a stream's tuples, as JSON lines",
		Long: `Print a sample of a stream's tuples, as JSON lines, until interrupted.

STREAM is a component, or COMPONENT/STREAM if the component has several streams. The topology never waits for a tap:
tuples that come faster than --rate, or faster than the output is read, are skipped.`,
		Example: `  topo tap wordcount split
  topo tap wordcount split --rate 100 -n 1000 | jq .value`,
		Args:              takes(2, "the name of a topology, and then a stream: a component, or COMPONENT/STREAM"),
		ValidArgsFunction: c.completeSecond(inspect.Streams),
		PreRunE: cmdline.RefuseIf(func() bool { return req.GetRate() == 0 || req.GetRate() > inspect.MaxRate },
			fmt.Sprintf("--rate must be from 1 to %d", inspect.MaxRate)),
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			req.Name, req.Stream = args[0], args[1]
			printed, enough := uint(0), errors.New("enough")
			err := client.Tap(cmd.Context(), req, func(part *topov1.TapPart) error {
				if part.GetTuple() == nil {
					warn(cmd, part.GetProblem())
					return nil
				}
				if err := output.JSONLine(cmd.OutOrStdout(), newTapLine(part.GetTuple())); err != nil {
					return err
				}
				printed++
				if printed == limit {
					return enough
				}
				return nil
			})
			switch {
			case errors.Is(err, enough), cmd.Context().Err() != nil:
				return nil
			case err == nil:
				warn(cmd, req.GetName()+" has been killed")
			}
			return err
		}),
	}
	cmd.Flags().Uint32Var(&req.Rate, "rate", inspect.DefaultRate, "at most this `number` of tuples per second")
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "stop after this `number` of tuples")
	return cmd
}
