//go:build services

package hbase_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/internal/testkit/testserver"
)

// HBase's own client is the judge of both the table and the rows.
func TestJavaReadsOurTable(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t) + ":payments"
	cfg := shared("m", "c", "m")
	cfg.Create.Families = []string{"d", "e"}
	cfg.Create.TTL = 180*24*time.Hour + time.Millisecond
	cfg.Create.Compression = "gz"
	cfg.Create.NoBloomFilter = true
	at := time.Date(2200, time.January, 1, 0, 0, 0, 1e6, time.UTC)
	mustWrite(t, open(t, cfg),
		hbase.Row{Table: table, Key: []byte("z\x00\xff"), Time: at, Cells: []hbase.Cell{
			{Family: "e", Qualifier: "empty"}, {Family: "d", Qualifier: "text", Value: []byte("航 1")},
		}},
		hbase.Row{Table: table, Key: []byte("a"), Time: at, Cells: []hbase.Cell{{Family: "d", Value: []byte("v")}}})

	var stderr strings.Builder
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", testserver.HBaseClassPath(t),
		"--add-opens", "java.base/java.nio=ALL-UNNAMED", "testdata/Dump.java", testserver.ZooKeeperAddr, table)
	java.Stderr = &stderr
	got, err := java.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	want := `family d versions=1 ttl=15552001 compression=GZ bloom=NONE
family e versions=1 ttl=15552001 compression=GZ bloom=NONE
region []
region [c]
region [m]
a d: 7258118400001 [v]
z\x00\xFF d:text 7258118400001 [\xE8\x88\xAA 1]
z\x00\xFF e:empty 7258118400001 []
`
	if string(got) != want {
		t.Errorf("Java saw:\n%s\nwant:\n%s", got, want)
	}
}

// writeAtOnce writes each row through a client of its own, as tasks would.
func writeAtOnce(t *testing.T, cfg hbase.Config, rows []hbase.Row) []error {
	errs := make([]error, len(rows))
	var wg sync.WaitGroup
	for i := range rows {
		c := open(t, cfg)
		wg.Go(func() { errs[i] = c.Write(t.Context(), rows[i:i+1]) })
	}
	wg.Wait()
	return errs
}

func TestRaceToCreateInANewNamespace(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t) + ":t"
	rows := numbered(table, 0, 4)
	if err := errors.Join(writeAtOnce(t, shared("2"), rows)...); err != nil {
		t.Fatal(err)
	}
	c := open(t, shared())
	wantTable(t, c, table, rows...)
	tables, err := c.Tables(t.Context())
	if err != nil || !slices.Contains(tables, table) || slices.Contains(tables, "hbase:meta") {
		t.Errorf("Tables returned %q, %v", tables, err)
	}
}

func TestAdmitHoldsALimitAcrossClients(t *testing.T) {
	t.Parallel()
	const limit = 2
	prefix := testserver.UniqueName(t)
	ours := func(tables []string) []string {
		return slices.DeleteFunc(tables, func(name string) bool { return !strings.HasPrefix(name, prefix) })
	}
	cfg := shared()
	cfg.Create.Admit = func(_ string, existing []string) error {
		if len(ours(existing)) >= limit {
			return errors.New("too many tables")
		}
		return nil
	}
	var rows []hbase.Row
	for i := range 6 {
		rows = append(rows, row(fmt.Sprint(prefix, i), "k", "v"))
	}
	for range 2 { // the second time is a restart
		errs := writeAtOnce(t, cfg, rows)
		var written []string
		for i, err := range errs {
			if err == nil {
				written = append(written, rows[i].Table)
			} else {
				bolttest.WantOutcomes(t, err, "permanent too many tables")
			}
		}
		tables, err := open(t, cfg).Tables(t.Context())
		if tables = ours(tables); err != nil || len(tables) != limit || !slices.Equal(tables, written) {
			t.Fatalf("tables %q (%v), written to %q; want the same %d", tables, err, written, limit)
		}
	}
}

func TestRefusedCompression(t *testing.T) {
	t.Parallel()
	cfg := shared()
	cfg.Create.Compression = "lzo"
	c := open(t, cfg)
	for range 2 { // HBase words it differently once it has tried the codec
		err := c.Write(t.Context(), []hbase.Row{row(testserver.UniqueName(t), "k", "v")})
		bolttest.WantOutcomes(t, err, "unavailable HBase refuses compression LZO")
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	cfg := shared()
	if err := hbase.Check(t.Context(), cfg); err != nil {
		t.Error(err)
	}
	cfg.Znode = "/elsewhere"
	bolttest.WantError(t, hbase.Check(t.Context(), cfg), "has no znode /elsewhere")
}
