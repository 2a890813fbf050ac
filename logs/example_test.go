package logs_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

const config = `
data_dir: ${EXAMPLE_DIR}
sources:
  - {name: app, files: {paths: "${EXAMPLE_DIR}/*.log"}, system: shop, format: json}
sinks:
  - {name: local, sqlite: {path: "${EXAMPLE_DIR}/logs.db"}}
`

const lines = `{"time": "2026-03-14T09:03:24Z", "level": "ERROR", "message": "card declined"}
{"time": "2026-03-14T09:03:21Z", "level": "INFO", "message": "cart filled"}
`

// flagErrors is a bolt of your own.
func flagErrors(c *topology.Context, r logs.Record, out topology.Stream[logs.Record]) error {
	if level, _ := r.Field("level"); level == "ERROR" {
		r = r.WithField("page", "yes")
	}
	out.Emit(c, r)
	return nil
}

// A pipeline with a bolt of your own between cleaning and storing, and a query of what it has stored.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "logs")
	exitOn(err)
	defer os.RemoveAll(dir)
	exitOn(os.Setenv("EXAMPLE_DIR", dir))
	exitOn(os.WriteFile(filepath.Join(dir, "logs.yaml"), []byte(config), 0o600))
	exitOn(os.WriteFile(filepath.Join(dir, "shop.log"), []byte(lines), 0o600))

	cfg, err := logs.Load(filepath.Join(dir, "logs.yaml"))
	exitOn(err)
	settings, err := cfg.Settings()
	exitOn(err)
	source, sink := cfg.Sources[0], cfg.Sinks[0]

	t := topology.New("logs", settings...)
	cleaned := source.Clean(t, source.Parse(t, source.Group(source.ReadOnce(t))))
	flagged := topology.AddBolt(t, "flag", source.Group(cleaned), bolt.Func(flagErrors))
	sink.Write(t, sink.Group(flagged))
	exitOn(topology.Run(ctx, t))

	reader, err := sink.Open(ctx)
	exitOn(err)
	defer reader.Close()
	for r, err := range reader.Records(ctx, logs.Query{System: "shop"}) {
		exitOn(err)
		_, paged := r.Field("page")
		fmt.Println(r.Time.Format("15:04:05"), r.Message, paged)
	}
	// Output:
	// 09:03:21 cart filled false
	// 09:03:24 card declined true
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
