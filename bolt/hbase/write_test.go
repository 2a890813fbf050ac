//go:build services

package hbase_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tsuna/gohbase/pb"
	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/internal/testkit/testserver"
)

func key(i int) string { return fmt.Sprintf("%d-%07d", i%10, i) }

// numbered returns the rows from and up to, spread over keys "0" to "9".
func numbered(table string, from, to int) (rows []hbase.Row) {
	for i := from; i < to; i++ {
		rows = append(rows, row(table, key(i), fmt.Sprintf("%0100d", i)))
	}
	return rows
}

func byKey(rows []hbase.Row) []hbase.Row {
	return slices.SortedFunc(slices.Values(rows), func(a, b hbase.Row) int { return slices.Compare(a.Key, b.Key) })
}

// wantTable checks that a table holds just these rows, stamps aside.
func wantTable(t *testing.T, c *hbase.Client, table string, want ...hbase.Row) {
	t.Helper()
	wantRows(t, mustScan(t, c, hbase.ScanSpec{Table: table}), want)
}

func wantRows(t *testing.T, got, want []hbase.Row) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	sameCell := func(a, b hbase.Cell) bool {
		return a.Family == b.Family && a.Qualifier == b.Qualifier && slices.Equal(a.Value, b.Value)
	}
	for i, w := range byKey(want) {
		g := got[i]
		if g.Table != w.Table || !slices.Equal(g.Key, w.Key) || !slices.EqualFunc(g.Cells, w.Cells, sameCell) {
			t.Fatalf("row %d: %.2000s", i, cmp.Diff(w, g, cmpopts.IgnoreFields(hbase.Row{}, "Time")))
		}
	}
}

func TestRoundTrip(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	longer := table + "-x" // its rows in the catalog follow the other's
	c := open(t, shared("5", "\xff"))
	rows := append(numbered(table, 0, 12_000), // more than one call holds
		row(table, "\x00", ""), row(table, "5", "at a boundary"), row(table, "\xff,\xff", "航班"),
		row(table, strings.Repeat("k", math.MaxInt16), strings.Repeat("fills a page", 1<<17)),
		hbase.Row{Table: table, Key: []byte("wide"), Cells: []hbase.Cell{
			{Family: "d", Value: []byte("no qualifier")}, {Family: "d", Qualifier: "\x00\xff", Value: []byte{0}},
		}})
	mustWrite(t, c, append([]hbase.Row{row(longer, "k", "v")}, rows...)...)
	wantTable(t, c, table, rows...)
	wantTable(t, c, longer, row(longer, "k", "v"))
}

func TestLastWriteOfAKeyWins(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	c := open(t, shared())
	for round := range 20 {
		var rows []hbase.Row
		for i := range 300 {
			rows = append(rows, row(table, key(i%3), fmt.Sprint(round, " ", i)))
		}
		mustWrite(t, c, rows...)
		wantTable(t, c, table, rows[297:]...)
	}
}

func TestEachRowHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	a := admin{t, table}
	const furthestAhead = "hbase.hregion.keyvalue.timestamp.slop.millisecs"
	a.create(&pb.NameStringPair{Name: new(furthestAhead), Value: new("3600000")})
	c := open(t, shared())

	const overhead = 24 + len("k") + len("d") + len("v")
	largest := row(table, "l", strings.Repeat("x", 10<<20-overhead))
	tooLarge := row(table, "m", strings.Repeat("x", 10<<20-overhead+1))
	early, strange := row(table, "e", "refused by the server"), row(table, "s", "waits for its family")
	early.Time = time.Now().Add(24 * time.Hour)
	strange.Cells[0].Family = "x"
	rows := []hbase.Row{row(table, "z", "1"), early, strange, row(table, "a", "2"), tooLarge, largest, row(table, "b", "3")}

	bolttest.WantOutcomes(t, c.Write(t.Context(), rows), "ok", "permanent FailedSanityCheckException",
		"unavailable family x is missing from table "+table, "ok", "permanent too large", "ok", "ok")
	wantTable(t, c, table, rows[0], rows[3], largest, rows[6])

	a.addFamily("x")
	mustWrite(t, c, strange)
}

func TestTableDisabledThenDropped(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	a, c := admin{t, table}, open(t, shared())
	first, second := row(table, "a", "1"), row(table, "b", "2")
	mustWrite(t, c, first)

	a.disable()
	bolttest.WantOutcomes(t, c.Write(t.Context(), []hbase.Row{second}), "unavailable table "+table+" is disabled")
	_, err := scan(t, c, hbase.ScanSpec{Table: table})
	bolttest.WantError(t, err, "is disabled")
	a.enable()
	mustWrite(t, c, second)
	wantTable(t, c, table, first, second)

	a.drop()
	mustWrite(t, c, second)
	wantTable(t, c, table, second)
}

func TestMissingTableIsAwaited(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	c := open(t, hbase.Config{ZooKeeper: testserver.ZooKeeperAddr, Timeout: patient})
	r := row(table, "a", "1")
	bolttest.WantOutcomes(t, c.Write(t.Context(), []hbase.Row{r}), "unavailable no such table: "+table)
	if _, err := scan(t, c, hbase.ScanSpec{Table: table}); !errors.Is(err, hbase.ErrNoTable) {
		t.Errorf("Scan: got %v, want ErrNoTable", err)
	}
	admin{t, table}.create()
	mustWrite(t, c, r)
}

func TestSplitAndMoveInMidStream(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	a, c := admin{t, table}, open(t, shared())
	const first, step = 5000, 50
	mustWrite(t, c, numbered(table, 0, first)...)

	var stop atomic.Bool
	var writer errgroup.Group
	written := first
	writer.Go(func() error {
		for pace := time.Tick(10 * time.Millisecond); ; <-pace {
			last := stop.Load()
			if err := c.Write(t.Context(), numbered(table, written, written+step)); err != nil {
				return err
			}
			written += step
			if last {
				return nil
			}
		}
	})

	// A scan is under way too, with a client of its own that knows one region.
	var early []hbase.Row
	for r, err := range open(t, shared()).Scan(t.Context(), hbase.ScanSpec{Table: table}) {
		if err != nil {
			t.Fatal(err)
		}
		if string(r.Key[2:]) >= key(first)[2:] {
			continue
		}
		early = append(early, r)
		switch len(early) {
		case 1:
			a.split("5")
		case 100:
			a.move("0")
			a.move("9")
		}
	}
	stop.Store(true)
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
	if n := len(a.layout().Regions); n != 2 {
		t.Errorf("the table has %d regions, want 2", n)
	}
	wantRows(t, early, numbered(table, 0, first))
	wantTable(t, c, table, numbered(table, 0, written)...)
}

func TestEveryTimeStaysReadableUnderTTL(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	cfg := shared()
	cfg.Create.TTL = time.Hour
	c := open(t, cfg)
	start := time.Now().Truncate(time.Millisecond)
	tomorrow := start.Add(24 * time.Hour)
	var rows []hbase.Row
	for i, at := range []time.Time{
		{}, time.Unix(-1<<60, 0), time.Unix(-1, 0), start.AddDate(-10, 0, 0), tomorrow, time.Unix(1<<60, 0),
	} {
		rows = append(rows, row(table, key(i), "v"))
		rows[i].Time = at
	}
	mustWrite(t, c, rows...)

	got := mustScan(t, c, hbase.ScanSpec{Table: table})
	wantRows(t, got, rows)
	for _, r := range got[:4] {
		if r.Time.Before(start) || r.Time.After(time.Now()) {
			t.Errorf("row %s is stamped %v, want the time of the write", r.Key, r.Time)
		}
	}
	if !got[4].Time.Equal(tomorrow) || got[5].Time.Year() != 9999 {
		t.Errorf("future rows are stamped %v and %v", got[4].Time, got[5].Time)
	}
	wantRows(t, mustScan(t, c, hbase.ScanSpec{Table: table, MinStamp: tomorrow}), rows[4:])
	wantRows(t, mustScan(t, c, hbase.ScanSpec{Table: table, MinStamp: rows[5].Time}), rows[5:])
}

// BenchmarkWrite writes rows of one 200-byte cell to 16 regions, as the bolt batches them.
func BenchmarkWrite(b *testing.B) {
	table := testserver.UniqueName(b)
	c := open(b, shared(strings.Split("123456789abcdef", "")...))
	rows := make([]hbase.Row, 5000)
	for i := range rows {
		rows[i] = row(table, "first", strings.Repeat("x", 200))
	}
	mustWrite(b, c, rows[0])
	b.ReportAllocs()
	n := 0
	for b.Loop() {
		for i := range rows {
			rows[i].Key = strconv.AppendInt(append(rows[i].Key[:0], "0123456789abcdef"[i%16]), int64(n), 10)
			n++
		}
		mustWrite(b, c, rows...)
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "rows/s")
	admin{b, table}.drop()
}
