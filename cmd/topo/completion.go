package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// complete returns the shell completions that fetch gets from nimbus. It ignores errors, since a shell cannot show them.
func (c *cli) complete(cmd *cobra.Command, fetch func(context.Context, *control.Client) []string) (
	words []string, _ cobra.ShellCompDirective,
) {
	if flagsFromEnv(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if client, err := c.dial(); err == nil {
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		for _, word := range fetch(ctx, client) {
			words = append(words, printable.Line(word))
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// completeName completes the first argument with the cluster's topologies.
func (c *cli) completeName(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.complete(cmd, func(ctx context.Context, client *control.Client) []string {
		names, _ := client.Names(ctx)
		return names
	})
}

// completeSecond completes the first argument with a topology, and the second with the words for that topology's graph.
func (c *cli) completeSecond(words func(*topov1.Graph) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) != 1 {
			return c.completeName(cmd, args, typed)
		}
		return c.complete(cmd, func(ctx context.Context, client *control.Client) []string {
			st, _ := client.Status(ctx, args[0])
			return words(st.GetGraph())
		})
	}
}

// completeHost completes the first argument with the cluster's hosts.
func (c *cli) completeHost(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.complete(cmd, func(ctx context.Context, client *control.Client) (ids []string) {
		resp, _ := client.Nodes(ctx)
		for _, n := range resp.GetNodes() {
			ids = append(ids, n.GetHost().GetId())
		}
		return ids
	})
}
