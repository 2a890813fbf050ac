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
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/tablemap"
)

func TestHBaseTakesAChangedTTLWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	prefix, dir := testserver.UniqueName(t), t.TempDir()
	table := prefix + "app"
	spec := &hbase.TableSpec{Families: []string{"d"}} // with no list of sinks
	client, err := hbase.Open(hbase.Config{ZooKeeper: testserver.ZooKeeperAddr, Timeout: 2 * time.Minute, Create: spec}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	step := func(file, ttl string, want time.Duration, problem string) {
		t.Helper()
		path := filepath.Join(dir, file)
		if err := os.WriteFile(path, []byte("a line\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg := mustConfig(t, fmt.Sprintf("sources: [{name: in, files: {paths: %q}, system: app}]\n"+
			"sinks: [{name: out, hbase: {zookeeper: %q, table: '%s{system}', regions: 1, %s}}]",
			path, testserver.ZooKeeperAddr, prefix, ttl))
		run(t, wire(cfg, t.TempDir()))
		found, err := client.Describe(t.Context(), table)
		if err != nil || found[0].Families["d"].TTL != want {
			t.Fatalf("after %s with %q: %v, %v", file, ttl, found, err)
		}
		if err := cfg.Sinks[0].Check(t.Context()); (err == nil) != (problem == "") || !strings.Contains(fmt.Sprint(err), problem) {
			t.Fatalf("after %s with %q, the check gave %v", file, ttl, err)
		}
	}
	put := func(row hbase.Row) {
		t.Helper()
		if err := client.Write(t.Context(), []hbase.Row{row}); err != nil {
			t.Fatal(err)
		}
	}

	r := record.Record{ID: "1", System: "app", Time: time.Now().AddDate(9, 0, 0), Origin: record.Origin{File: filepath.Join(dir, "a")}}
	ahead, _ := (&tablemap.Map{Named: map[string]string{"app": table}}).NewRowMaker().Row(&r)
	put(hbase.Row{Table: table, Key: ahead.Key, Time: r.Time, Cells: sink.AppendCells(nil, "d", ahead.JSON, []byte("raw"))})
	step("a", "ttl: 2d", 2*day, "")
	rows := scanAll(t, sink.HBaseStore{Client: client, Family: "d"}, table)
	if len(rows) != 2 || time.Until(rows[0].Stamp) > time.Hour || time.Until(rows[1].Stamp) > time.Hour {
		t.Errorf("the rows are %v", rows)
	}
	step("a", "ttl: 1d", day, "")
	step("b", "", 0, "")
	step("a", "ttl: 1d", 0, "keeps its rows longer")
	step("b", "ttl: 3d", 3*day, "")
	put(hbase.Row{Table: table, Key: []byte("user42"), Cells: []hbase.Cell{{Family: "d", Qualifier: "json"}}})
	step("b", "ttl: 1d", 3*day, "another program's rows")
}
