package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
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

// printRows prints a table, where nil is a dash, or a JSON array of objects.
func printRows(format *cmdline.Format, rows [][]any, columns ...string) error {
	if format.IsJSON() {
		objects := make([]map[string]any, len(rows))
		for i, row := range rows {
			objects[i] = map[string]any{}
			for j, column := range columns {
				objects[i][column] = row[j]
			}
		}
		return output.JSONLine(os.Stdout, objects)
	}
	var header []any
	for _, column := range columns {
		header = append(header, strings.ToUpper(column))
	}
	out := output.NewTable(os.Stdout, header...)
	for _, row := range rows {
		out.Row(row...)
	}
	return out.Flush()
}
