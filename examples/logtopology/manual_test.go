package main

import (
	"testing"

	"github.com/topo/topo/internal/test/manual"
)

func TestManualFitsTheCommands(t *testing.T) {
	manual.CheckCommands(t, rootCommand,
		"docs/logs.md", "docs/log-kafka.md", "docs/log-audit.md", "docs/log-cleaning.md", "docs/log-search.md",
		"docs/kafka.md", "docs/monitoring.md")
}
