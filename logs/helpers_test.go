package logs

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/topo/topo/topology"
)

func mustConfig(t testing.TB, text string) *Config {
	t.Helper()
	cfg, err := parseConfig("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func newTopology(dataDir string) *topology.Topology {
	return topology.New("test", topology.DataDir(dataDir), topology.Logger(slog.New(slog.DiscardHandler)))
}

// wire builds the whole pipeline, to read each source once.
func wire(cfg *Config, dataDir string) *topology.Topology {
	t := newTopology(dataDir)
	records := map[*Source]topology.Input[Record]{}
	for _, source := range cfg.Sources {
		records[source] = source.Clean(t, source.Parse(t, source.ReadOnce(t).LocalOrShuffle())).LocalOrShuffle()
	}
	for _, sink := range cfg.Sinks {
		var inputs []topology.Input[Record]
		for _, source := range sink.From() {
			inputs = append(inputs, records[source])
		}
		sink.Write(t, topology.Merge(inputs...))
	}
	return t
}

func run(t *testing.T, topo *topology.Topology) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	if err := topology.Run(ctx, topo); err != nil || ctx.Err() != nil {
		t.Fatalf("the run ended with %v, %v: %v", err, ctx.Err(), topo.Status())
	}
}

func openReader(t *testing.T, cfg *Config) *Reader {
	t.Helper()
	reader, err := cfg.Sinks[0].Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	return reader
}

// query returns the selected records, and checks that Count agrees.
func query(t *testing.T, reader *Reader, q Query) (records []Record) {
	t.Helper()
	for r, err := range reader.Records(t.Context(), q) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	if n, err := reader.Count(t.Context(), q); err != nil || n != int64(len(records)) {
		t.Errorf("%+v: the count is %d, %v, and there are %d records", q, n, err, len(records))
	}
	return records
}

// deadLetters returns the reason for each dead letter, by its record's original bytes.
func deadLetters(t *testing.T, dataDir string) map[string]string {
	t.Helper()
	reasons := map[string]string{}
	for letter, err := range topology.ReadDeadLetters(filepath.Join(dataDir, "test")) {
		var r Record
		if err == nil {
			err = letter.Decode(&r)
		}
		if err != nil {
			t.Fatal(err)
		}
		reasons[string(r.Raw)] = letter.Error
	}
	return reasons
}

var brokerTime = time.Date(2020, 1, 5, 0, 0, 0, 0, time.UTC)
