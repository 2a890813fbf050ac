package logs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/tablemap"
)

// A memoryStore is a reader.RowStore that counts the rows it yields. A table with no rows cannot be read.
type memoryStore struct {
	tables map[string][]layout.Row
	read   int
}

func (m *memoryStore) Tables(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(m.tables)), nil
}

func (m *memoryStore) Close() error { return nil }

func (m *memoryStore) Scan(_ context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	return func(yield func(layout.Row, error) bool) {
		rows := m.tables[spec.Table]
		if rows == nil {
			yield(layout.Row{}, errors.New("it is disabled"))
		}
		for _, row := range rows {
			if string(row.Key) < string(spec.Start) || spec.Stop != nil && string(row.Key) >= string(spec.Stop) {
				continue
			}
			m.read++
			if !yield(row, nil) {
				return
			}
		}
	}
}

func memoryReader(t *testing.T, content map[string][]layout.Row) (*Reader, *memoryStore) {
	for _, rows := range content {
		sort.Slice(rows, func(i, j int) bool { return string(rows[i].Key) < string(rows[j].Key) })
	}
	template, err := layout.ParseTemplate("log_{system}")
	if err != nil {
		t.Fatal(err)
	}
	store := &memoryStore{tables: content}
	names := &tablemap.Map{Template: template, Named: map[string]string{"moved": "elsewhere"}, IsNamed: map[string]bool{"elsewhere": true}}
	return &Reader{reader.NewTables(store, names), &sink.Sink{Name: "db"}}, store
}

func rowOf(id, system, key string, seconds int64) layout.Row {
	r := record.Record{ID: id, System: system, Key: key}
	if seconds != 0 {
		r.Time = time.Unix(seconds, 0)
	}
	return layout.Row{Key: layout.RowKey(r.Key, r.Time, r.ID), JSON: r.AppendJSON(nil)}
}

// answerOf returns the ids that a query gives, and what it left out.
func answerOf(t *testing.T, reader *Reader, q Query) (string, Omissions) {
	t.Helper()
	q.Omitted = new(Omissions)
	var ids []string
	for r, err := range reader.Records(t.Context(), q) {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, " "), *q.Omitted
}

func TestForeignRowsHideNothing(t *testing.T) {
	reader, _ := memoryReader(t, map[string][]layout.Row{
		"log_gate":    {{Key: []byte("0001-old")}, rowOf("a", "gate", "k", 1), {Key: []byte("zz")}},
		"log_eu_desk": {rowOf("another sink's", "desk", "k", 2), rowOf("b", "eu_desk", "k", 3)},
		"log_moved":   {rowOf("c", "moved", "k", 4)},
		"elsewhere":   {{Key: []byte("!")}, rowOf("d", "moved", "k", 5)},
	})
	for want, q := range map[string]Query{
		"a b c d": {}, "a b": {Key: "k", Limit: 2}, "a": {System: "gate"}, "b": {System: "eu_desk"}, "c d": {System: "moved"},
	} {
		got, omitted := answerOf(t, reader, q)
		if got != want || omitted.Err() != nil || len(query(t, reader, q)) != len(strings.Fields(want)) {
			t.Errorf("%+v: got %q, %v", q, got, omitted.Err())
		}
	}
	if _, omitted := answerOf(t, reader, Query{}); fmt.Sprint(omitted.Foreign) != "map[elsewhere:1 log_gate:2]" {
		t.Errorf("foreign rows: %v", omitted.Foreign)
	}
	tables, err := reader.Tables(t.Context())
	want := "[{elsewhere moved 1} {log_eu_desk eu_desk 1} {log_gate gate 1} {log_moved moved 1}]"
	if fmt.Sprint(tables) != want || err != nil {
		t.Errorf("tables: %v, %v", tables, err)
	}
}

func TestAnotherProgramsTableIsNotReadWhole(t *testing.T) {
	var foreign []layout.Row
	for i := range 50_000 {
		foreign = append(foreign, layout.Row{Key: fmt.Appendf(nil, "%d-%08d", i%2, i)})
	}
	reader, store := memoryReader(t, map[string][]layout.Row{"log_old": foreign})
	if got, _ := answerOf(t, reader, Query{}); got != "" || store.read > 5000 {
		t.Errorf("got %q from %d rows", got, store.read)
	}
	reader, _ = memoryReader(t, map[string][]layout.Row{"log_old": append(foreign, rowOf("a", "old", "k", 1))})
	if got, _ := answerOf(t, reader, Query{}); got != "a" {
		t.Errorf("got %q", got)
	}
}

func TestWhatCannotBeReadIsReported(t *testing.T) {
	damaged := rowOf("damaged", "gate", "k", 1)
	damaged.JSON = damaged.JSON[:20]
	reader, _ := memoryReader(t, map[string][]layout.Row{
		"log_desk": nil, "log_gate": {damaged, rowOf("a", "gate", "k", 2), rowOf("b", "gate", "k", 3)},
	})
	for _, q := range []Query{{Limit: 1}, {Key: "k", Limit: 1}, {Fields: []Field{{Name: "id", Value: "a"}}}} {
		got, omitted := answerOf(t, reader, q)
		text := fmt.Sprint(omitted.Err())
		if got != "a" || !strings.Contains(text, "log_desk cannot be read: it is disabled") ||
			!strings.Contains(text, "left out 1 record that cannot be read") {
			t.Errorf("%+v: got %q, %s", q, got, text)
		}
	}
	n, err := reader.Count(t.Context(), Query{})
	if _, partial := errors.AsType[*PartialError](err); n != 2 || !partial {
		t.Errorf("the count is %d, %v", n, err)
	}
	if _, err := reader.Count(t.Context(), Query{System: "desk", Omitted: new(Omissions)}); err == nil {
		t.Error("a query that could read nothing has no error")
	}
}

// testSelections holds what a query must mean on every kind of sink. The reader has the records of selectionRecords.
func testSelections(t *testing.T, reader *Reader) {
	t.Helper()
	field := func(name, value string) []Field { return []Field{{Name: name, Value: value}} }
	from, to := time.Unix(1.6e9+2, 0), time.Unix(1.6e9+3, 0)
	for _, c := range []struct {
		Query
		want    string
		undated int64
	}{
		{Query{System: "desk", Systems: []string{"gate", "desk"}}, "u1 u2 a b", 0},
		{Query{Keys: []string{"7", "9"}}, "u1 a c", 0},
		{Query{Text: "boarding", Texts: []string{"closed"}}, "b", 0},
		{Query{Fields: field("key", "7")}, "u1 a b", 0},
		{Query{Fields: field("fields.key", "7")}, "b", 0},
		{Query{Fields: field("system", "bags")}, "c", 0},
		{Query{Fields: field("message", "boarding")}, "u2 a", 0},
		{Query{Fields: field("origin.offset", "12")}, "c", 0},
		{Query{Fields: field("origin.offset", "twelve")}, "", 0},
		{Query{Fields: field("origin.host", "north")}, "c", 0},
		{Query{From: from}, "b c", 2},
		{Query{To: to, Limit: 1}, "a", 2},
		{Query{To: to, Key: "7"}, "a", 1},
		{Query{From: from, Key: "7"}, "", 1},
		{Query{From: from, Text: "boarding"}, "b", 1},
		{Query{From: from, System: "bags"}, "c", 0},
	} {
		got, omitted := answerOf(t, reader, c.Query)
		c.Omitted = new(Omissions)
		n, err := reader.Count(t.Context(), c.Query)
		if got != c.want || omitted.Undated != c.undated || c.Omitted.Undated != c.undated ||
			n != int64(len(strings.Fields(got))) || err != nil {
			t.Errorf("%+v: got %q and %+v; the count is %d, %v", c, got, omitted, n, err)
		}
	}
	for name, want := range map[string]bool{"fields.key": true, "origin.host": true, "level": true, "lev": false} {
		if got, err := reader.HasField(t.Context(), Query{}, name); got != want || err != nil {
			t.Errorf("HasField(%q) = %v, %v", name, got, err)
		}
	}
	if err := reader.CheckSystem(t.Context(), "gate"); err != nil {
		t.Error(err)
	}
	err := reader.CheckSystem(t.Context(), "Gate")
	if !errors.Is(err, ErrUnknownSystem) || !strings.Contains(err.Error(), `did you mean "gate"? It has bags, desk, gate`) {
		t.Errorf("an unknown system: %v", err)
	}
}

func selectionRecords() []Record {
	at := func(second int64) time.Time { return time.Unix(1.6e9+second, 0) }
	return []Record{
		{ID: "u1", System: "desk", Key: "7"},
		{ID: "u2", System: "gate", Message: "boarding"},
		{ID: "a", System: "desk", Key: "7", Time: at(1), Message: "boarding"},
		{ID: "b", System: "gate", Key: "8", Time: at(2), Message: "boarding is closed", Fields: []Field{{Name: "key", Value: "7"}}},
		{ID: "c", System: "bags", Key: "9", Time: at(3), Origin: Origin{Host: "north", Offset: 12}, Fields: []Field{{Name: "level"}}},
	}
}

func testTableSelections(t *testing.T, settings func(string) string, _ string) {
	reader, _ := store(t, settings(""), selectionRecords()...)
	testSelections(t, reader)
}
