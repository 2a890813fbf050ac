package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

func TestAListedLetterIsJSONAndSafeOnATerminal(t *testing.T) {
	const controls = "\x1b\x7f\u009b\u202e"
	var (
		line strings.Builder
		got  topology.DeadLetter
	)
	err := printLetter(&line, topology.DeadLetter{ID: "a", Component: "b", Error: controls})
	if err != nil || json.Unmarshal([]byte(line.String()), &got) != nil || got.Error != controls ||
		strings.ContainsAny(line.String(), controls) {
		t.Errorf("got %q, %v", &line, err)
	}
}

func TestMaxSizeBoundsTheLocalStore(t *testing.T) {
	dir := t.TempDir()
	config := fmt.Sprintf(`
data_dir: %s
sources: [{name: app, files: {paths: %[1]s/app.log}, format: json}]
sinks: [{name: db, sqlite: {path: %[1]s/logs.db}}]
dead_letters: {max_size: 1KiB}`, dir)
	for file, text := range map[string]string{"logs.yaml": config, "app.log": strings.Repeat("not JSON\n", 20_000)} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := logs.Load(filepath.Join(dir, "logs.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	topo, err := WireFunc(wire).build(name, cfg, (*logs.Source).ReadOnce,
		topology.DataDir(dir), topology.DrainTimeout(time.Millisecond), topology.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- topology.Run(ctx, topo) }()
	for !strings.Contains(fmt.Sprint(topo.Status()), "full") {
		select {
		case err := <-ended:
			t.Fatalf("the run ended with %v, and never said that the store is full", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
	stop()
	if err := <-ended; err == nil {
		t.Error("the run acked letters that it had no room for")
	}
}
