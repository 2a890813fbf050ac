package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/observe/view"
)

// commanded is what a command that changes a topology prints as JSON.
type commanded struct {
	view.Status
	Outcome view.Outcome `json:"outcome"`
}

// report prints what became of a command, with the given lines if it is a success. Otherwise it fails with that.
func (c *cli) report(cmd *cobra.Command, r control.Result, lines string) error {
	result := commanded{view.NewStatus(r.Status), view.NewOutcome(r.Outcome)}
	result.Name = cmp.Or(result.Name, cmd.Flags().Arg(0)) // it may have gone
	switch r.Outcome.GetState() {
	case outcome.Pending, outcome.Overridden, outcome.Failed:
		return c.fail(cmd, result, errors.New(result.Outcome.Table()))
	default:
		return c.print(cmd, result, result.Outcome.Table()+lines)
	}
}

// fail returns the error of a command that nimbus has accepted. A script still gets the result as JSON.
func (c *cli) fail(cmd *cobra.Command, result any, err error) error {
	return errors.Join(err, c.print(cmd, result, ""))
}
