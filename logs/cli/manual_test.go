package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/testkit/manualcheck"
)

func TestManualFitsTheCommands(t *testing.T) {
	manualcheck.Calls(t, func() *cobra.Command { return rootCommand(wire) })
}
