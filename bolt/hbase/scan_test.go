//go:build services

package hbase_test

import (
	"iter"
	"runtime"
	"slices"
	"testing"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
)

func TestScanRanges(t *testing.T) {
	t.Parallel()
	table := testserver.UniqueName(t)
	c := open(t, shared("3", "6", "a"))
	all := numbered(table, 0, 3000)
	mustWrite(t, c, all...)
	for _, r := range [][2]string{
		{"", "3"}, {"3", "6"}, {"2", "7"}, {key(15), key(17)}, {"9", ""}, {"a", ""}, {key(4), key(4)}, {"7", "2"},
	} {
		want := slices.DeleteFunc(slices.Clone(all), func(row hbase.Row) bool {
			return string(row.Key) < r[0] || r[1] != "" && string(row.Key) >= r[1]
		})
		spec := hbase.ScanSpec{Table: table, Start: []byte(r[0]), Stop: []byte(r[1])}
		wantRows(t, mustScan(t, c, spec), want)

		spec.KeysOnly = true
		for i := range want {
			want[i].Cells = nil
		}
		wantRows(t, mustScan(t, c, spec), want)
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first leaves pools full
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// Not parallel, since it weighs the heap.
func TestManyScansAtOnceShareTheirMemory(t *testing.T) {
	scans := 512
	if testserver.Long() {
		scans = 4096
	}
	table := testserver.UniqueName(t)
	c := open(t, shared())
	rows := byKey(numbered(table, 0, 600))
	for _, r := range rows {
		r.Cells[0].Value = make([]byte, 4<<10)
	}
	mustWrite(t, c, rows...)

	before := liveHeap()
	var cursors []func() (hbase.Row, error, bool)
	for range scans {
		next, stop := iter.Pull2(c.Scan(t.Context(), hbase.ScanSpec{Table: table}))
		defer stop()
		cursors = append(cursors, next)
	}
	for _, want := range rows[:50] { // alone, a scan would by then hold half a MiB
		for _, next := range cursors {
			if got, err, _ := next(); err != nil || !slices.Equal(got.Key, want.Key) {
				t.Fatalf("got %s, %v; want %s", got.Key, err, want.Key)
			}
		}
	}
	if held := liveHeap() - before; held > 80<<20 {
		t.Errorf("%d scans hold %d MiB", scans, held>>20)
	}
	runtime.KeepAlive(rows)
}
