package logs

import (
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
)

func scanAll(t *testing.T, store reader.RowStore, table string) (rows []layout.Row) {
	t.Helper()
	for row, err := range store.Scan(t.Context(), layout.Scan{Table: table}) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func testRewriting(t *testing.T, settings func(string) string, prefix string) {
	records := []Record{
		{ID: "1", System: "app", Key: "secret", Raw: []byte("secret")},
		{ID: "2", System: "app", Key: "kept", Raw: []byte("secret"), Time: time.Now().AddDate(1, 0, 0)},
		{ID: "3", System: "app", Key: "replayed", Raw: []byte("secret")},
	}
	store(t, settings("ttl: 1d"), records...)
	records[2].OmitRaw = true
	reader, _ := store(t, settings("ttl: 1d"), records[2])
	if found := query(t, reader, Query{From: time.Now().AddDate(0, 6, 0)}); len(found) != 1 {
		t.Errorf("a query of the future found %v", found)
	}

	w, tables, err := reader.sink.Output.(sink.Rewritable).OpenRewriter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	before := scanAll(t, w, prefix+"app")
	var changes []sink.Replacement
	for _, old := range before {
		r, _ := record.Decode(string(old.JSON))
		if old.Stamp.After(time.Now().Add(time.Hour)) || r.Key == "replayed" && old.Raw != nil {
			t.Errorf("%s is stamped %v, and has the raw bytes %q", old.Key, old.Stamp, old.Raw)
		}
		if r.Key == "secret" {
			r.Key = "***"
		}
		row, _ := tables.NewRowMaker().Row(&r)
		changes = append(changes, sink.Replacement{Old: old, New: row})
	}
	if err := w.Replace(t.Context(), changes); err != nil {
		t.Fatal(err)
	}
	after := scanAll(t, w, prefix+"app")
	for _, c := range changes {
		if len(after) != 3 || !slices.ContainsFunc(after, func(r layout.Row) bool {
			return slices.Equal(r.Key, c.New.Key) && r.Raw == nil && r.Stamp.Equal(c.Old.Stamp) && r.Owner == c.Old.Owner
		}) {
			t.Errorf("%s is not in %v", c.New.Key, after)
		}
	}
	if err := w.Close(); err != nil {
		t.Error(err)
	}
}
