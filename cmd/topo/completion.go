package main

// What the commands that look into a running topology have in common.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) inspectingCommands() []*cobra.Command {
	return []*cobra.Command{c.top(), c.tap(), c.logs(), c.logLevel(), c.profile(), c.graph()}
}

// nameAnd accepts the arguments of a command that takes a topology and one thing more.
func nameAnd(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 {
			return fmt.Errorf("%s takes the name of a topology, and then %s", cmd.Name(), what)
		}
		return nil
	}
}

// completeSecond offers the shell a topology, and then the words that go with its graph.
func (c *cli) completeSecond(words func(*topov1.Graph) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		if len(args) != 1 || flagsFromEnv(cmd) != nil {
			return c.completeName(cmd, args, typed)
		}
		_ = c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
			defer cancel()
			st, err := client.Status(ctx, args[0])
			for _, word := range words(st.GetGraph()) {
				offers = append(offers, printable.Line(word))
			}
			return err
		})(cmd, args) // a shell has no place for the error
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// printLine writes value as one line of JSON.
func printLine(cmd *cobra.Command, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds what the tuple says
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(cmd.OutOrStdout(), printable.JSON(line.String()))
	return err
}

// warn tells of a problem that the command goes on with.
func warn(cmd *cobra.Command, problem string) { cmd.PrintErrln("topo:", printable.Line(problem)) }

// workerList is the value of a --worker flag.
type workerList struct{ indexes *[]uint32 }

func (workerList) Type() string   { return "indexes" }
func (workerList) String() string { return "" }

func (w workerList) Set(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		index, err := strconv.ParseUint(strings.TrimSpace(word), 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a worker's index: `topo status` shows them", word)
		}
		*w.indexes = append(*w.indexes, uint32(index))
	}
	return nil
}
