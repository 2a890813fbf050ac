// Package cli is the command line of the log pipeline: run, query, tables, parse, check, dead-letters, indices, offsets,
// audit and remask. A program supplies the wiring of its topology, and gets all of these commands from one call:
//
//	func main() { cli.Main(wire) }
//
// Each command loads the YAML file that --config names. The commands run, check and dead-letters replay then build the
// topology with the program's [WireFunc]. The others use the sources and sinks directly, so they do not see a bolt
// that the program has added.
//
// examples/logtopology is a whole program to copy, and docs/logs/commands.md describes the commands.
package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// name is the name of the topology, whatever the program is called. It is stored, as the topology's folder within
// data_dir, and is the name on a cluster unless `topo submit --name` gives another.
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

// Main runs the command that the process's arguments name, and exits. The exit status is 0 for success, 1 for a failure,
// and 2 for a wrong command line. It is 3 if query, tables, indices list or audit could not read some of the data, or if
// remask may have left a secret.
func Main(wire WireFunc) {
	root := rootCommand(wire)
	setProgramName(root, filepath.Base(os.Args[0]))
	os.Exit(cmdline.Run(context.Background(), root, func(err error, status int) {
		if status == exitPartial {
			report("warning", err)
		} else {
			report("error", err)
		}
	}))
}

func rootCommand(wire WireFunc) *cobra.Command {
	root := &cobra.Command{Use: name, Short: "Collect logs, store them in one table or index per system, and read them back"}
	root.AddCommand(runCommand(wire), queryCommand(), tablesCommand(), parseCommand(), checkCommand(wire),
		deadLettersCommand(wire), indicesCommand(), offsetsCommand(), auditCommand(), remaskCommand())
	cmdline.RefuseRepeats(root, "offset") // the values of --offset add up, though pflag does not know it as a list
	return root
}

// setProgramName makes the help of cmd and of its subcommands call the program by the given name.
func setProgramName(cmd *cobra.Command, program string) {
	if !cmd.HasParent() {
		cmd.Use = program
	}
	cmd.Example = strings.ReplaceAll(cmd.Example, "  "+name+" ", "  "+program+" ")
	for _, sub := range cmd.Commands() {
		setProgramName(sub, program)
	}
}

const exitPartial = 3

// partial returns the error of a command that has printed an incomplete answer. omitted says what the answer leaves out.
func partial(omitted error) error { return cmdline.ExitError{Status: exitPartial, Err: omitted} }

// needsVerb returns the action of a command that only groups others.
func needsVerb(verbs string) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error { return cmdline.Usagef("say what to do: %s", verbs) }
}

// withConfig gives cmd the --config flag, and makes it load that file and call run.
func withConfig(cmd *cobra.Command, run func(cfg *logs.Config, args []string) error) *cobra.Command {
	path := cmd.Flags().StringP("config", "c", os.Getenv("TOPO_CONFIG"), "the YAML `file`, also from TOPO_CONFIG")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *path == "" {
			return cmdline.Usagef("name the configuration with --config FILE")
		}
		cfg, err := logs.Load(*path)
		if err != nil {
			return err
		}
		return run(cfg, args)
	}
	return cmd
}
