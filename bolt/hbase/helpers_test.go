package hbase_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/poll"
)

// No test may leave a goroutine behind, whatever it did to the servers.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t testing.TB, cfg hbase.Config) *hbase.Client {
	t.Helper()
	c, err := hbase.Open(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func row(table, key, value string) hbase.Row {
	cell := hbase.Cell{Family: "d", Qualifier: "v", Value: []byte(value)}
	return hbase.Row{Table: table, Key: []byte(key), Cells: []hbase.Cell{cell}}
}

func mustWrite(t testing.TB, c *hbase.Client, rows ...hbase.Row) {
	t.Helper()
	if err := c.Write(t.Context(), rows); err != nil {
		t.Fatal(err)
	}
}

// scan returns the rows before the first error, and that error.
func scan(t testing.TB, c *hbase.Client, spec hbase.ScanSpec) (rows []hbase.Row, err error) {
	for r, err := range c.Scan(t.Context(), spec) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// eventually polls until try succeeds.
var eventually = poll.Limit(3 * time.Minute).UntilNil
