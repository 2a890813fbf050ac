package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/logs"
)

func parseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "parse --config FILE --source NAME LOGFILE",
		Short: "Print, as JSON lines, the records that a file would produce; store nothing",
		Long: "Print, as JSON lines, the records that a source would make of a file's lines, parsed and cleaned.\n" +
			"Nothing is stored. Lines that would be dead letters are reported on standard error, and make the command fail.",
		Args: cobra.ExactArgs(1),
	}
	sourceName := cmd.Flags().String("source", "", "the source whose format to use; needed if there are several")
	outputFlag(cmd, "json")
	return withConfig(cmd, func(cfg *logs.Config, args []string) error {
		source, err := cfg.Source(*sourceName)
		if err != nil {
			return err
		}
		for _, warning := range source.Warnings() {
			warn("%s", warning)
		}
		var failures int
		_, err = printLines(func(yield func(logs.Record, error) bool) {
			for r, err := range source.ParseFile(args[0]) {
				if err != nil {
					failures++
					fmt.Fprintln(os.Stderr, printable.Line(err.Error()))
				} else if !yield(r, nil) {
					return
				}
			}
		}, false)
		if err == nil && failures > 0 {
			err = fmt.Errorf("%s did not parse cleanly (errors: %d)", args[0], failures)
		}
		return err
	})
}
