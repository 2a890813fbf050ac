package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/rpc/endpoint"
)

// cli holds the flags that every command has.
type cli struct {
	nimbus string
	certs  string
	output string
	// nimbusUsers are the other users of this machine whose nimbus may be called without TLS.
	nimbusUsers []string
	// understood is set once the command line has been accepted, so that a later error is not one of usage.
	understood bool
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "topo",
		Short: "Run a Topo cluster and the topologies on it",
		Long: `Run a Topo cluster and the topologies on it.

Start with "topo dev" in one terminal and "topo submit ./your/package" in another.
Every flag can also be given in the environment: --env-file is TOPO_ENV_FILE.`,
		Version:       newVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(flagsFromEnv(cmd), cmd.ValidateRequiredFlags()); err != nil {
				return err
			}
			if c.output != "table" && c.output != "json" {
				return fmt.Errorf("there is no output format %q: use table or json", c.output)
			}
			c.understood = true
			return nil
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&c.nimbus, "nimbus", endpoint.DefaultNimbus,
		"nimbus's `address`, or those of several with commas between")
	flags.StringSliceVar(&c.nimbusUsers, "nimbus-user", nil,
		"the `user` who runs nimbus, if that is another user of this machine and there are no certificates")
	flags.StringVar(&c.certs, "certs", "", "your own `folder` of certificates, from topo certs; it turns TLS on")
	flags.StringVarP(&c.output, "output", "o", "table", "the output's `format`: table or json")
	cobra.CheckErr(root.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp)))

	root.AddCommand(c.dev(), c.nimbusDaemon(), c.supervisorDaemon(), c.submit(), c.list(), c.status(), c.acknowledge(),
		c.activate(), c.deactivate(), c.kill(), c.rebalance(), c.nodes(),
		c.deadLetters(), c.version())
	root.AddCommand(c.upgrade(), c.history(), c.rollback(), c.savepoint())
	root.AddCommand(c.newProject())
	root.AddCommand(c.securityCommands()...)
	root.AddCommand(c.inspectingCommands()...)

	// Left as it is, it answers a mistyped shell with its help and success, and a shell would then run that.
	root.InitDefaultCompletionCmd()
	completion, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	completion.Run = func(*cobra.Command, []string) {} // only a command that can run has its arguments checked
	completion.Args = func(*cobra.Command, []string) error {
		return errors.New("completion takes the name of a shell: bash, zsh, fish or powershell")
	}
	return root
}

// flagsFromEnv gives each flag that is not on the command line the value of its TOPO_ variable, if that is not empty.
func flagsFromEnv(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		variable := "TOPO_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := os.Getenv(variable)
		if value == "" || f.Changed || f.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if e := cmd.Flags().Set(f.Name, value); e != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", variable, e))
		}
	})
	return err
}

// print writes a command's result: value as JSON, or else text, which must already be safe for a terminal.
func (c *cli) print(cmd *cobra.Command, value any, text string) error {
	if c.output == "json" {
		doc, err := json.MarshalIndent(value, "", "  ")
		if err != nil {
			return err
		}
		text = printable.JSON(string(doc)) + "\n"
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

func (c *cli) dial() (*control.Client, error) {
	return control.Dial(c.nimbus, c.certs, c.nimbusUsers...)
}

// withClient makes a command's action of one that talks to nimbus.
func (c *cli) withClient(do func(*cobra.Command, *control.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := c.dial()
		if err != nil {
			return err
		}
		defer client.Close()
		return do(cmd, client, args)
	}
}

// oneName accepts the arguments of a command that acts on one topology.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one topology: `topo list` shows them", cmd.Name())
	}
	return nil
}

// completeName offers the cluster's topologies to the shell.
func (c *cli) completeName(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 || flagsFromEnv(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	client, err := c.dial()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	topologies, _ := client.Names(ctx) // a shell has no place for the error
	for _, name := range topologies {
		names = append(names, printable.Line(name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
