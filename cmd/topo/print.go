package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

// print writes a command's result: value as JSON, or else text, which must already be safe for a terminal.
func (c *cli) print(cmd *cobra.Command, value any, text string) error {
	if c.output.IsJSON() {
		doc, err := json.MarshalIndent(value, "", "  ")
		if err != nil {
			return err
		}
		text = printable.JSON(string(doc)) + "\n"
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// printView prints the view of a call's reply, or returns err if the call has failed.
func (c *cli) printView(cmd *cobra.Command, v interface{ Table() string }, err error) error {
	if err != nil {
		return err
	}
	return c.print(cmd, v, v.Table())
}

// commandResult is what a command that changes a topology prints as JSON.
type commandResult struct {
	view.Status
	Outcome view.Outcome `json:"outcome"`
}

// report prints a command's outcome, followed by details if it is a success. Any other outcome becomes the error.
func (c *cli) report(cmd *cobra.Command, r control.Result, details string) error {
	result := commandResult{view.NewStatus(r.Status), view.NewOutcome(r.Outcome)}
	result.Name = cmp.Or(result.Name, cmd.Flags().Arg(0)) // a topology that is gone has no status
	if err := r.Err(); err != nil {
		return c.fail(cmd, result, err)
	}
	return c.print(cmd, result, result.Outcome.Table()+details)
}

// fail returns the error of a command that nimbus had accepted. With -o json it prints the result all the same.
func (c *cli) fail(cmd *cobra.Command, result any, err error) error {
	return errors.Join(err, c.print(cmd, result, ""))
}

// warn reports a problem that does not stop the command.
func warn(cmd *cobra.Command, problem string) { cmd.PrintErrln("topo:", printable.Line(problem)) }

func onTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// showStep prints the step that a slow command has reached, but only on a terminal.
func showStep(step string) {
	if onTerminal() {
		fmt.Fprintln(os.Stderr, printable.Line(step))
	}
}

func progressBar(total int64) io.Writer {
	if !onTerminal() || total == 0 {
		return io.Discard
	}
	return progressbar.DefaultBytes(total, "Uploading")
}

// interrupted appends left, which describes the state that the command leaves, to err if the user has interrupted it.
func interrupted(cmd *cobra.Command, err error, left string) error {
	if cmd.Context().Err() != nil {
		return fmt.Errorf("%w; %s", err, left)
	}
	return err
}
