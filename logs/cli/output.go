package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
)

// outputFlag gives cmd the -o flag. The first choice is the default.
func outputFlag(cmd *cobra.Command, choices ...string) *cmdline.Format {
	format := new(cmdline.Format)
	cmdline.OutputFlag(cmd, format, choices...)
	return format
}

// warn prints a line on standard error about something that needs attention.
func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "warning:", printable.Line(fmt.Sprintf(format, args...)))
}

// note prints a remark on standard error about an answer that is complete.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "note:", printable.Line(fmt.Sprintf(format, args...)))
}

// report prints each line of err on standard error, after a label.
func report(label string, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, strings.TrimSpace(label+": "+printable.Line(line)))
	}
}
