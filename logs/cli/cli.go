// Package cli is the command line of the log pipeline: run, query, tables, parse, check, dead-letters, indices, offsets,
// audit and remask. A program supplies the wiring of its topology, and gets all of these commands from one call:
//
//	func main() { cli.Main(wire) }
//
// Each command loads the YAML file that --config names. The commands run, check and dead-letters replay then build the
// topology with the program's [WireFunc]. The others use the sources and sinks directly, so they do not see a bolt
// that the program has added.
//
// examples/logtopology is a whole program to copy, and docs/logs/README.md describes the commands.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// name is the name of the program and of its topology. It is stored, as the topology's folder within data_dir, and is
// the name on a cluster unless `topo submit --name` gives another.
const name = "logtopology"

// A WireFunc adds the pipeline that cfg describes to t. It must add each source's spout by calling read.
type WireFunc func(t *topology.Topology, cfg *logs.Config, read ReadFunc)

// A ReadFunc adds a source's spout to a topology, and returns its records. The command chooses how the spout reads:
// without end for run, up to the source's present end for run --once, and not at all for dead-letters replay.
type ReadFunc func(*logs.Source, *topology.Topology, ...topology.Option) topology.Stream[logs.Record]

// build returns the wired topology with the given name.
func (wire WireFunc) build(name string, cfg *logs.Config, read ReadFunc, more ...topology.Setting) (*topology.Topology, error) {
	settings, err := cfg.Settings()
	if err != nil {
		return nil, err
	}
	t := topology.New(name, append(settings, more...)...)
	wire(t, cfg, read)
	return t, nil
}

func rootCommand(wire WireFunc) *cobra.Command {
	root := &cobra.Command{
		Use:           name,
		Short:         "Collect logs, store them in one table or index per system, and read them back",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(wire), queryCommand(), tablesCommand(), parseCommand(), checkCommand(wire),
		deadLettersCommand(wire), indicesCommand(), offsetsCommand(), auditCommand(), remaskCommand())
	refuseRepeats(root)
	return root
}

// The exit statuses, beside 0.
const (
	exitFailure = 1
	exitUsage   = 2
	exitPartial = 3
)

// Main runs the command that the process's arguments name, and exits. The exit status is 0 for success, 1 for a failure,
// 2 for a wrong command line, and 3 for an answer that is incomplete.
func Main(wire WireFunc) {
	cmd, err := rootCommand(wire).ExecuteC()
	if err == nil {
		os.Exit(0)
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
