package main

import (
	"testing"

	"github.com/topo/topo/internal/test/manual"
)

func TestManualFitsTheCommands(t *testing.T) {
	manual.CheckCommands(t, rootCommand,
		"docs/logs/README.md", "docs/logs/kafka.md", "docs/logs/audit.md", "docs/logs/cleaning.md", "docs/logs/search.md",
		"docs/connectors/kafka.md", "docs/cluster/monitoring.md")
}
