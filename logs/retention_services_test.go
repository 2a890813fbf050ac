//go:build services

package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// testOverlapAndSplit has sources that each give the system of their name. The sink function returns a sink's settings,
// for keeping records briefly or for ever, and kept returns the systems whose records would stay.
func testOverlapAndSplit(t *testing.T, sink func(brief bool) string, kept func() string) {
	dir := t.TempDir()
	step := func(file string, write bool, want string, sinks ...string) {
		t.Helper()
		text := "sources:\n"
		for _, name := range []string{"common", "pay", "trace"} {
			if strings.Contains(fmt.Sprint(sinks), name) {
				text += fmt.Sprintf("- {name: %s, files: {paths: /logs/%[1]s}}\n", name)
			}
		}
		text += "sinks:\n"
		for _, s := range sinks {
			settings, brief := strings.CutSuffix(s, " briefly")
			text += fmt.Sprintf("- {name: %s, %s}\n", settings, sink(brief))
		}
		for _, s := range loadAt(t, filepath.Join(dir, file), text).Sinks { // one by one, so the first must not go too far
			var records []Record
			for _, source := range s.From() {
				if write {
					origin := Origin{File: "/logs/" + source.spec.Name}
					records = append(records, Record{ID: file, System: source.spec.Name, Time: midYear(time.Now().Year() - 3), Origin: origin})
				}
			}
			topo := newTopology(t.TempDir())
			s.Write(topo, topology.AddSpout(topo, "in", spout.Values(records...)).Shuffle())
			run(t, topo)
		}
		if got := kept(); got != want {
			t.Fatalf("after %s with %q, %q are kept, want %q", file, sinks, got, want)
		}
	}
	step("a", true, "common pay", "db, from: [pay, common]")
	step("b", true, "common pay trace", "db, from: [trace, common]")
	step("b", false, "common pay", "db, from: [trace, common] briefly")
	step("a", false, "pay", "db, from: common briefly", "keep, from: pay")
	step("a", false, "", "db, from: common briefly", "renamed, from: pay briefly")
}

func TestHBaseKeepsWhatAnotherFileOrSinkWrote(t *testing.T) {
	t.Parallel()
	prefix := testserver.UniqueName(t) + "_"
	client, err := hbase.Open(hbase.Config{ZooKeeper: testserver.ZooKeeperAddr, Timeout: 2 * time.Minute}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	testOverlapAndSplit(t, func(brief bool) string {
		ttl := map[bool]string{true: "ttl: 1d"}[brief]
		return fmt.Sprintf("hbase: {zookeeper: %q, table: '%s{system}', regions: 1, %s}", testserver.ZooKeeperAddr, prefix, ttl)
	}, func() string {
		var systems []string
		for _, system := range []string{"common", "pay", "trace"} {
			found, err := client.Describe(t.Context(), prefix+system)
			if err != nil {
				t.Fatal(err)
			}
			if len(found) == 1 && found[0].Families["d"].TTL == 0 {
				systems = append(systems, system)
			}
		}
		return strings.Join(systems, " ")
	})
}

func testOverlappingPipelines(r *searchRig) {
	testOverlapAndSplit(r.T, func(brief bool) string {
		return r.settings("@-{system}", map[bool]string{true: "delete_after: 30d"}[brief])
	}, func() string {
		var systems []string
		for _, index := range r.holders("@*") {
			systems = append(systems, strings.Split(index, "-")[1])
		}
		return strings.Join(systems, " ")
	})
}

func loadAt(t *testing.T, path, text string) *Config {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}
