package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestAPartialAnswerHasItsOwnStatus(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs.yaml")
	text := "sources: [{name: in, files: {paths: x}}]\nsinks: [{name: db, sqlite: {path: '" + path + ".db'}}]"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := logs.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	topo := topology.New("test", topology.DataDir(t.TempDir()))
	cfg.Sinks[0].Write(topo, topology.AddSpout(topo, "in", spout.Values(logs.Record{ID: "undated"})).Shuffle())
	if err := topology.Run(t.Context(), topo); err != nil {
		t.Fatal(err)
	}

	out, err := exec.Command(name, "query", "-c", path, "--from", "1h", "--count").CombinedOutput()
	exit, _ := errors.AsType[*exec.ExitError](err)
	if exit == nil || exit.ExitCode() != 3 || !strings.HasPrefix(string(out), "0\nwarning: left out 1 record with no time") {
		t.Errorf("%v: %s", err, out)
	}
}
