package cli_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/logs/cli"
	"github.com/topo/topo/topology"
)

const config = `
sources: [{name: app, files: {paths: "%[1]s/*.log"}, system: shop}]
sinks: [{name: local, sqlite: {path: "%[1]s/logs.db"}}]
`

// A program passes its wire function to cli.Main. Main exits the process, so this example calls the function itself, as
// the command run --once does.
func ExampleWireFunc() {
	wire := func(t *topology.Topology, cfg *logs.Config, read cli.ReadFunc) {
		source, sink := cfg.Sources[0], cfg.Sinks[0]
		parsed := source.Parse(t, source.Group(read(source, t)))
		sink.Write(t, sink.Group(source.Clean(t, parsed)))
	}

	ctx := context.Background()
	dir, err := os.MkdirTemp("", "logs")
	exitOn(err)
	defer os.RemoveAll(dir)
	exitOn(os.WriteFile(filepath.Join(dir, "logs.yaml"), fmt.Appendf(nil, config, dir), 0o600))
	exitOn(os.WriteFile(filepath.Join(dir, "shop.log"), []byte("cart filled\ncard declined\n"), 0o600))
	cfg, err := logs.Load(filepath.Join(dir, "logs.yaml"))
	exitOn(err)

	t := topology.New("logs", topology.DataDir(dir))
	wire(t, cfg, (*logs.Source).ReadOnce)
	exitOn(topology.Run(ctx, t))

	reader, err := cfg.Sinks[0].Open(ctx)
	exitOn(err)
	defer reader.Close()
	for r, err := range reader.Records(ctx, logs.Query{System: "shop"}) {
		exitOn(err)
		fmt.Println(r.System, r.Message)
	}
	// Output:
	// shop cart filled
	// shop card declined
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
