package sink

import (
	"context"
	"iter"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/tablemap"
)

// HBaseStore reads HBase's cells as rows of the layout.
type HBaseStore struct {
	*hbase.Client
	Family string
}

// Scan yields a table's rows. It ignores MinStamp in a table that has rows dated far ahead of their stamps, since the
// scan would miss those rows.
func (s HBaseStore) Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	// A key's range is short in any case, and is not worth a call to the master.
	if !spec.MinStamp.IsZero() && (spec.Stop != nil || s.mayBeAhead(ctx, spec.Table)) {
		spec.MinStamp = time.Time{}
	}
	return s.scan(ctx, spec)
}

func (s HBaseStore) mayBeAhead(ctx context.Context, table string) bool {
	found, err := s.Describe(ctx, table)
	return err != nil || len(found) == 0 || found[0].Attributes[aheadAttribute] != ""
}

func (s HBaseStore) scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	cells := hbase.ScanSpec{
		Table: spec.Table, Start: spec.Start, Stop: spec.Stop, MinStamp: spec.MinStamp, KeysOnly: spec.KeysOnly, FewCells: true,
	}
	if spec.OwnFamily {
		cells.Family = s.Family
	}
	return func(yield func(layout.Row, error) bool) {
		for found, err := range s.Client.Scan(ctx, cells) {
			row := layout.Row{Table: spec.Table, Key: found.Key, Stamp: found.Time}
			for _, cell := range found.Cells {
				switch {
				case cell.Family != s.Family:
				case cell.Qualifier == layout.JSONCell:
					row.JSON = cell.Value
				case cell.Qualifier == layout.RawCell:
					row.Raw = cell.Value
				}
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// AppendCells appends a row's two cells. If the row has no raw bytes, the second cell deletes any that an earlier write
// of the row left.
func AppendCells(cells []hbase.Cell, family string, json, raw []byte) []hbase.Cell {
	return append(cells,
		hbase.Cell{Family: family, Qualifier: layout.JSONCell, Value: json, Delete: len(json) == 0},
		hbase.Cell{Family: family, Qualifier: layout.RawCell, Value: raw, Delete: len(raw) == 0})
}

// An hbaseRewriter is the Rewriter of an HBase sink. HBase drops the old cells from its files at the next major
// compaction.
type hbaseRewriter struct {
	HBaseStore
	upkeep *hbaseUpkeep
}

// OpenRewriter implements [Rewritable].
func (out *HBase) OpenRewriter(context.Context) (Rewriter, *tablemap.Map, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, nil, err
	}
	upkeep, err := out.openUpkeep(s, "", nil)
	if err != nil {
		return nil, nil, err
	}
	return hbaseRewriter{upkeep.store, upkeep}, s.Tables, nil
}

func (w hbaseRewriter) Replace(ctx context.Context, rows []Replacement) error {
	written, deleted := plan(rows)
	var puts, withdrawals, deletions []hbase.Row
	for i, r := range written {
		if r.Table != rows[i].Old.Table {
			w.upkeep.announce(r.Table, w.upkeep.owner.inputsOfRow(r))
		}
		puts = append(puts, hbase.Row{Table: r.Table, Key: r.Key, Stamp: r.Stamp, Cells: AppendCells(nil, w.Family, r.JSON, r.Raw)})
	}
	if err := w.Write(ctx, puts); err != nil {
		return err
	}
	for i, r := range written {
		if r.Table == rows[i].Old.Table {
			continue
		}
		err := w.upkeep.claim(ctx, r.Table, w.upkeep.owner.inputsOfRow(r))
		if err == nil && r.Time.Sub(r.Stamp) > maxLead {
			err = w.upkeep.markAhead(ctx, r.Table)
		}
		if err != nil {
			return err
		}
	}
	recent := w.Now(ctx).Add(-skewMargin)
	for _, r := range deleted {
		row := hbase.Row{Table: r.Table, Key: r.Key, Cells: AppendCells(nil, w.Family, nil, nil), Withdraw: r.Stamp}
		if r.Stamp.After(recent) { // a deletion at the server's time may not cover a cell with this stamp
			withdrawals = append(withdrawals, row)
		}
		deletions = append(deletions, row)
	}
	if err := w.Write(ctx, withdrawals); err != nil {
		return err
	}
	return w.Delete(ctx, deletions)
}
