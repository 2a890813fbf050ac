// Logtopology moves logs from Kafka, files, Flume and HTTP into HBase, Elasticsearch, Kafka or SQLite, keeps each
// system's apart, and reads them back.
//
// It runs alone or, through `topo submit`, on a cluster. topology.go wires the stages of package logs; copy this folder
// and add a bolt there to put your own logic between two of them. The other files are the commands.
// docs/logs/README.md is the manual.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	_ "time/tzdata" // every host reads a zone's name alike, even one without a zone database

	"github.com/spf13/cobra"

	"github.com/topo/topo/logs"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           name,
		Short:         "Collect logs, store them in one table or index per system, and read them back",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), queryCommand(), tablesCommand(), parseCommand(), checkCommand(),
		deadLettersCommand(), indicesCommand(), offsetsCommand(), auditCommand(), remaskCommand())
	refuseRepeats(root)
	return root
}

// The exit statuses, beside 0.
const (
	exitFailure = 1
	exitUsage   = 2
	exitPartial = 3
)

func main() {
	cmd, err := rootCommand().ExecuteC()
	if err == nil {
		return
	}
	if _, ok := errors.AsType[partial](err); ok {
		report("warning", err)
		os.Exit(exitPartial)
	}
	report("error", err)
	if _, ran := errors.AsType[failure](err); ran {
		os.Exit(exitFailure)
	}
	fmt.Fprintf(os.Stderr, "See '%s --help' for usage.\n", cmd.CommandPath())
	os.Exit(exitUsage)
}

// report prints each line of err on standard error, after a label.
func report(label string, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, strings.TrimSpace(label+": "+printable(line)))
	}
}

// A failure is the error of a command that was called correctly.
type failure struct{ error }

// A partial is the error of a command that has printed an incomplete answer. It says what the answer leaves out.
// A command returns it by itself: joined with another error, it is a failure.
type partial struct{ error }

// withConfig gives cmd the --config flag, and makes it load that file and call run.
func withConfig(cmd *cobra.Command, run func(cfg *logs.Config, args []string) error) *cobra.Command {
	path := cmd.Flags().StringP("config", "c", os.Getenv("TOPO_CONFIG"), "the YAML `file`, also from TOPO_CONFIG")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *path == "" {
			return errors.New("name the configuration with --config FILE")
		}
		cfg, err := logs.Load(*path)
		if err == nil {
			err = run(cfg, args)
		}
		if _, ok := err.(partial); ok || err == nil { //nolint:errorlint // a joined error is a failure
			return err
		}
		return failure{err}
	}
	return cmd
}
