package cli

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// copiedName is the name of a user's own copy of the program.
const copiedName = "mylogs"

// TestMain puts the test binary on the PATH under the program's name. Run by that name, the binary is the program, so
// the race detector covers the commands too.
func TestMain(m *testing.M) {
	if program := filepath.Base(os.Args[0]); program == name || program == copiedName {
		Main(wire)
	}
	bin, err := os.MkdirTemp("", name)
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(bin, name))
	}
	if err == nil {
		err = os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// wire is the wiring of examples/logtopology.
func wire(t *topology.Topology, cfg *logs.Config, read ReadFunc) {
	records := map[*logs.Source]topology.Stream[logs.Record]{}
	for _, source := range cfg.Sources {
		records[source] = source.Clean(t, source.Parse(t, source.Group(read(source, t))))
	}
	for _, sink := range cfg.Sinks {
		var inputs []topology.Input[logs.Record]
		for _, source := range sink.From() {
			inputs = append(inputs, sink.Group(records[source]))
		}
		sink.Write(t, topology.Merge(inputs...))
	}
	if cfg.DeadLetters != nil {
		cfg.DeadLetters.Write(t)
	}
}
