package main

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/test/manual"
)

func TestManualFitsTheCommands(t *testing.T) {
	manual.CheckCommands(t, func() *cobra.Command { return new(cli).root() }, "docs/reference/cli.md")
}
