package hbase_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/internal/bolttest"
)

func TestBadRowsAreNeverSent(t *testing.T) {
	inFamily := func(family string) hbase.Row {
		r := row("t", "k", "v")
		r.Cells[0].Family = family
		return r
	}
	huge := row("t", "k", strings.Repeat("x", 9<<20))
	huge.Cells = slices.Repeat(huge.Cells, 8)

	s := newScripted(t)
	err := s.client(time.Minute).Write(t.Context(), []hbase.Row{
		row("t", "a", "1"),
		row("t", "", "v"),
		row("t", strings.Repeat("k", 32<<10), "v"),
		row("t", "k", strings.Repeat("x", 10<<20)),
		huge,
		{Table: "t", Key: []byte("k")},
		inFamily(""),
		inFamily(strings.Repeat("d", 257)), // its length would be cut to 1
		inFamily("d:x"),
		row("a b", "k", "v"),
		row("default:t", "b", "2"),
	})
	bolttest.WantOutcomes(t, err, "ok", "permanent key has 0 bytes", "permanent key has 32768 bytes", "permanent 10 MiB",
		"permanent 64 MiB", "permanent no cells", "permanent has 0 bytes", "permanent has 257 bytes", "permanent colon",
		`permanent table name "a b" is illegal`, "ok")
	s.wantRows("a=1", "b=2")
}

func TestValidate(t *testing.T) {
	with := func(spec hbase.TableSpec) hbase.Config { return hbase.Config{ZooKeeper: "zk", Create: &spec} }
	d := []string{"d"}
	for _, cfg := range []hbase.Config{
		{ZooKeeper: "a, b:2182,[::1]:2181,[::1],", Znode: "/hbase-unsecure/"},
		with(hbase.TableSpec{Families: d, TTL: time.Millisecond, Compression: "Snappy"}),
	} {
		if err := cfg.Validate(); err != nil {
			t.Error(err)
		}
	}
	for words, cfg := range map[string]hbase.Config{
		"no ZooKeeper address":     {ZooKeeper: " "},
		"a path goes in the znode": {ZooKeeper: "zk:2181/hbase"},
		`"zk:port" is not`:         {ZooKeeper: "zk:port"},
		`":2181" is not`:           {ZooKeeper: ":2181"},
		"absolute path":            {ZooKeeper: "zk", Znode: "hbase"},
		"FlushAfter -1s":           {ZooKeeper: "zk", FlushAfter: -time.Second},
		"timeout -1s":              {ZooKeeper: "zk", Timeout: -time.Second},
		"at least one family":      with(hbase.TableSpec{}),
		"named twice":              with(hbase.TableSpec{Families: []string{"d", "d"}}),
		"start with a dot":         with(hbase.TableSpec{Families: []string{".d"}}),
		"68 years":                 with(hbase.TableSpec{Families: d, TTL: 100 * 365 * 24 * time.Hour}),
		"none, gz, snappy":         with(hbase.TableSpec{Families: d, Compression: "gzip"}),
		"split key has 0 bytes":    with(hbase.TableSpec{Families: d, SplitKeys: [][]byte{nil}}),
	} {
		bolttest.WantError(t, cfg.Validate(), words)
		_, err := hbase.Open(cfg, nil)
		bolttest.WantError(t, err, words)
	}
}
