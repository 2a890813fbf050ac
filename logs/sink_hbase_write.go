package logs

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/layout"
)

// An hbaseWriter encodes a batch of records only when it writes them, into memory that it uses again. So a row costs no
// allocation, and a record that waits is not held twice.
type hbaseWriter struct {
	client *hbase.Client
	tables *tables
	family string
	spare  sync.Pool // of *hbaseRows
}

// hbaseRows is one batch as HBase takes it.
type hbaseRows struct {
	rows  []hbase.Row
	cells []hbase.Cell
	bytes []byte // the keys and the JSON
}

// maxSpareRows is the most bytes of keys and JSON that are kept for another batch.
const maxSpareRows = 4 << 20

// rowSize is about what the record's row adds to a call.
func (r *Record) rowSize() int {
	const overhead = 256 // the names and punctuation of the JSON, the times, and the lengths in each cell
	n := overhead + 3*(len(r.ID)+len(r.Key)) + len(r.System) + len(r.Message) + len(r.storedRaw()) +
		len(r.Origin.Host) + len(r.Origin.File) + len(r.Origin.Topic) + len(r.Origin.Key)
	for i := range r.Fields {
		n += len(r.Fields[i].Name) + len(r.Fields[i].Value) + len(`"":"",`)
	}
	return n
}

// Write stores records that have one table.
func (w *hbaseWriter) Write(ctx context.Context, records []Record) error {
	b, _ := w.spare.Get().(*hbaseRows)
	if b == nil {
		b = new(hbaseRows)
	}
	defer w.recycle(b)
	refused := w.encode(b, records)
	err := w.client.Write(ctx, b.rows)
	if refused == nil {
		return err
	}
	results, _ := errors.AsType[bolt.ItemErrors](err) // the client has no other kind of error
	for i := 0; len(results) > 0; i++ {
		if refused[i] == nil {
			refused[i], results = results[0], results[1:]
		}
	}
	return refused
}

// encode fills b with the rows of the records that can have one. If some cannot, it returns an error for each of those,
// and nil for the others.
func (w *hbaseWriter) encode(b *hbaseRows, records []Record) (refused bolt.ItemErrors) {
	table := w.tables.placeOf(records[0].System)
	size := 0
	for i := range records {
		size += records[i].rowSize() - len(records[i].storedRaw())
	}
	b.rows, b.cells = slices.Grow(b.rows[:0], len(records)), slices.Grow(b.cells[:0], 2*len(records))
	b.bytes = slices.Grow(b.bytes[:0], size)
	for i, r := range records {
		if err := r.makeStorable(w.tables.systems); err != nil {
			if refused == nil {
				refused = make(bolt.ItemErrors, len(records))
			}
			refused[i] = err
			continue
		}
		// If bytes grows, the earlier rows keep its old array.
		keyAt := len(b.bytes)
		b.bytes = layout.AppendRowKey(b.bytes, r.Key, r.Time, r.ID)
		jsonAt, cellsAt := len(b.bytes), len(b.cells)
		b.bytes = r.appendJSON(b.bytes)
		b.cells = append(b.cells, hbase.Cell{Family: w.family, Qualifier: layout.JSONCell, Value: b.bytes[jsonAt:]})
		if raw := r.storedRaw(); len(raw) > 0 {
			b.cells = append(b.cells, hbase.Cell{Family: w.family, Qualifier: layout.RawCell, Value: raw})
		}
		b.rows = append(b.rows, hbase.Row{Table: table, Key: b.bytes[keyAt:jsonAt], Time: r.Time, Cells: b.cells[cellsAt:]})
	}
	return refused
}

func (w *hbaseWriter) recycle(b *hbaseRows) {
	if cap(b.bytes) <= maxSpareRows {
		clear(b.rows)
		clear(b.cells) // they would keep the records' text alive
		w.spare.Put(b)
	}
}

func (w *hbaseWriter) Close() error { return w.client.Close() }
