package main

import (
	"testing"

	"github.com/topo/topo/internal/testkit/manualcheck"
)

func TestManualFitsTheCommands(t *testing.T) { manualcheck.Calls(t, rootCommand) }
