package sink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/tablemap"
	"github.com/topo/topo/topology"
)

// An hbaseWriter encodes a batch of records only when it writes them, into buffers that it reuses. So a row costs no
// allocation, and a waiting record is not held twice.
type hbaseWriter struct {
	client  *hbase.Client
	tables  *tablemap.Map
	origins *attribution
	family  string
	spare   sync.Pool // of *hbaseRows

	upkeep    *hbaseUpkeep
	creations creations
	failing   atomic.Bool // the last write met an outage
}

// hbaseRows is one batch as HBase takes it.
type hbaseRows struct {
	rows   []hbase.Row
	cells  []hbase.Cell
	times  []time.Time // of each row's record
	bytes  []byte      // the keys and the JSON
	inputs []int       // the sink's inputs that the records may have come from
}

// maxSpareRows is the most bytes of keys and JSON that are kept for another batch.
const maxSpareRows = 4 << 20

// rowSize estimates the bytes that the record's row adds to a call.
func rowSize(r *record.Record) int {
	const overhead = 256 // the names and punctuation of the JSON, the times, and the lengths in each cell
	n := overhead + 3*(len(r.ID)+len(r.Key)) + len(r.System) + len(r.Message) + len(r.StoredRaw()) +
		len(r.Origin.Host) + len(r.Origin.File) + len(r.Origin.Topic) + len(r.Origin.Key)
	for i := range r.Fields {
		n += len(r.Fields[i].Name) + len(r.Fields[i].Value) + len(`"":"",`)
	}
	return n
}

// Write stores records that all belong in one table.
func (w *hbaseWriter) Write(ctx context.Context, records []record.Record) error {
	b, _ := w.spare.Get().(*hbaseRows)
	if b == nil {
		b = new(hbaseRows)
	}
	defer w.recycle(b)
	refused := w.encode(b, records)
	err := w.store(ctx, b)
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

// skewMargin is more than the clocks of one cluster differ by.
const skewMargin = 10 * time.Minute

// store writes rows, which the servers stamp with their arrival. Its error is nil or ItemErrors.
func (w *hbaseWriter) store(ctx context.Context, b *hbaseRows) error {
	if len(b.rows) == 0 {
		return nil
	}
	table := b.rows[0].Table
	defer w.creations.end(table)
	w.upkeep.announce(table, b.inputs)
	now := w.client.Now(ctx)
	future, farAhead := now.Add(skewMargin), false
	for i, t := range b.times {
		if t.After(future) { // an earlier release stamped the row with that time, which would hide this write
			b.rows[i].Withdraw = t
			farAhead = farAhead || t.Sub(now) > maxLead
		}
	}
	err := w.client.Write(ctx, b.rows)
	results, _ := errors.AsType[bolt.ItemErrors](err)
	w.failing.Store(slices.ContainsFunc(results, topology.IsUnavailable))
	if err != nil && !slices.Contains(results, nil) {
		return err
	}
	failure := w.upkeep.claim(ctx, table, b.inputs)
	if failure == nil && farAhead {
		failure = w.upkeep.markAhead(ctx, table)
	}
	if hbase.IsDenied(failure) { // queries can then find the rows only by stamps that are as late as their times
		for i, t := range b.times {
			b.rows[i].Time, b.rows[i].Withdraw = t.Add(time.Millisecond), time.Time{}
		}
		return w.client.Write(ctx, b.rows)
	}
	if failure != nil {
		return bolt.ItemErrors(slices.Repeat([]error{topology.Unavailable(failure)}, len(b.rows)))
	}
	return err
}

func (w *hbaseWriter) admit(table string, existing []string) error {
	err := w.tables.Admit(table, existing)
	if err == nil {
		w.creations.begin(table)
	}
	return err
}

// encode fills b with the rows of the records that can be stored. If some cannot, it returns an error for each of
// those, and nil for each of the others.
func (w *hbaseWriter) encode(b *hbaseRows, records []record.Record) (refused bolt.ItemErrors) {
	table := w.tables.PlaceOf(records[0].System)
	size := 0
	for i := range records {
		size += rowSize(&records[i]) - len(records[i].StoredRaw())
	}
	b.rows, b.cells = slices.Grow(b.rows[:0], len(records)), slices.Grow(b.cells[:0], 2*len(records))
	b.times, b.bytes = slices.Grow(b.times[:0], len(records)), slices.Grow(b.bytes[:0], size)
	b.inputs = nil
	for i, r := range records {
		b.inputs = retention.Union(b.inputs, w.origins.inputsOf(&r))
		if err := r.MakeStorable(w.tables.Systems); err != nil {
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
		b.bytes = r.AppendJSON(b.bytes)
		b.cells = AppendCells(b.cells, w.family, b.bytes[jsonAt:], r.StoredRaw())
		b.rows = append(b.rows, hbase.Row{Table: table, Key: b.bytes[keyAt:jsonAt], Cells: b.cells[cellsAt:]})
		b.times = append(b.times, r.Time)
	}
	return refused
}

func (w *hbaseWriter) recycle(b *hbaseRows) {
	if cap(b.bytes) <= maxSpareRows {
		clear(b.rows)
		clear(b.cells) // the cells would keep the records' text alive
		w.spare.Put(b)
	}
}

// Close waits for the upkeep to finish, unless HBase is down.
func (w *hbaseWriter) Close() error {
	timeout := 20 * time.Second
	if w.failing.Load() {
		timeout = 0
	}
	w.upkeep.close(timeout)
	return w.client.Close()
}
