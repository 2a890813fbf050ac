// Package cmdline holds what the command lines of topo and of the log pipeline share: exit statuses, and flags for
// times, ages, numbers and the output format. Package output prints their results.
package cmdline

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

// The exit statuses of both programs, besides 0. Each program gives its own meaning to 3 and above.
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// An ExitError is an error with the exit status that it calls for. The status counts only if a command returns the
// ExitError itself. If it is wrapped or joined with another error, the command has failed in the ordinary way.
type ExitError struct {
	Status int
	Err    error
}

func (e ExitError) Error() string { return e.Err.Error() }
func (e ExitError) Unwrap() error { return e.Err }

// Usagef returns the error for a mistake in the command line that is found only in a command's RunE.
func Usagef(format string, args ...any) error {
	return ExitError{ExitUsage, fmt.Errorf(format, args...)}
}

// Run executes the command that the process's arguments name, passes its error to report, and returns the exit status.
// An error that comes before the command's RunE, from its flags, Args or PreRunE, is a usage error.
func Run(ctx context.Context, root *cobra.Command, report func(err error, status int)) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	status := ExitUsage
	walk(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				status = ExitFailure
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := err.(ExitError); ok { //nolint:errorlint // a wrapped or joined ExitError is an ordinary failure
		status = exit.Status
	}
	report(err, status)
	if status == ExitUsage {
		cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return status
}

// walk calls visit for cmd and for every command below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}
