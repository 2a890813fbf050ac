//go:build services

package hbase_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
)

func TestRowsAndTablesCanBeChanged(t *testing.T) {
	t.Parallel()
	table, cfg := testserver.UniqueName(t), shared("m")
	cfg.Create.Attributes = func(string) map[string]string { return map[string]string{"made": "here"} }
	c := open(t, cfg)
	expect := func(want string) []hbase.Row {
		t.Helper()
		got, rows := "", mustScan(t, c, hbase.ScanSpec{Table: table, Family: "d"})
		for _, r := range rows {
			for _, cell := range r.Cells {
				got += fmt.Sprintf("%s:%s=%s ", r.Key, cell.Qualifier, cell.Value)
			}
		}
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		return rows
	}

	ahead, old, wide := row(table, "a", "1"), row(table, "b", "1"), row(table, "z", "1")
	ahead.Time, old.Stamp = time.Now().Add(time.Hour), time.UnixMilli(5000)
	wide.Cells = append(wide.Cells, hbase.Cell{Family: "d", Qualifier: "w", Value: []byte("1")})
	mustWrite(t, c, ahead, old, wide)
	if rows := expect("a:v=1 b:v=1 z:v=1 z:w=1 "); !rows[1].Time.Equal(old.Stamp) ||
		c.Now(t.Context()).Sub(rows[2].Time).Abs() > patient {
		t.Errorf("the stamps are %v and %v", rows[1].Time, rows[2].Time)
	}

	newer := row(table, "a", "2")
	newer.Withdraw, wide.Cells[1].Delete = ahead.Time, true
	mustWrite(t, c, newer, wide)
	expect("a:v=2 b:v=1 z:v=1 ")
	if err := c.Delete(t.Context(), []hbase.Row{{Table: table, Key: old.Key}, {Table: table, Key: wide.Key}}); err != nil {
		t.Fatal(err)
	}
	expect("a:v=2 ")

	err := c.Alter(t.Context(), table, func(d *hbase.Description) {
		d.Attributes["made"] += " too"
		d.Families["d"] = hbase.Family{TTL: time.Hour}
	})
	found, describeErr := c.Describe(t.Context(), table, table+"-missing")
	if err != nil || describeErr != nil || len(found) != 1 || found[0].Table != table ||
		found[0].Attributes["made"] != "here too" || found[0].Families["d"].TTL != time.Hour {
		t.Errorf("%v, %v, %v", found, err, describeErr)
	}
	expect("a:v=2 ")
}
