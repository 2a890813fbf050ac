package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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

// showProgress prints the result of describe on standard error until stop is called, and then a last time. On a
// terminal it keeps rewriting one line. Otherwise it prints a line after a second, and then every ten seconds.
func showProgress(describe func() string) (stop func()) {
	terminal := term.IsTerminal(int(os.Stderr.Fd()))
	format, wait, period := "%s (%v)\n", time.Second, 10*time.Second
	if terminal {
		format, wait, period = "\r\x1b[K%s (%v)", 200*time.Millisecond, 200*time.Millisecond
	}
	began, done := time.Now(), make(chan struct{})
	show := func() { fmt.Fprintf(os.Stderr, format, describe(), time.Since(began).Round(100*time.Millisecond)) }
	var showing sync.WaitGroup
	showing.Go(func() {
		for ; ; wait = period {
			select {
			case <-done:
				return
			case <-time.After(wait):
				show()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		showing.Wait()
		show()
		if terminal {
			fmt.Fprintln(os.Stderr)
		}
	})
}
