package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/logs/internal/tablemap"
)

// A Replacement is a row as a scan returned it, and the row to put in its place. The new row needs its Table, Key,
// Time, JSON and Raw. It gets the old row's age and owner.
type Replacement struct{ Old, New layout.Row }

// A Rewriter changes the rows that a sink has stored, even while they are being scanned. Its scans include the rows
// that have expired and are not yet deleted. The old text is gone from a SQLite file only once Close has succeeded.
type Rewriter interface {
	reader.RowStore
	// Replace writes the new rows, and only then deletes the old ones whose table or key differs.
	Replace(ctx context.Context, rows []Replacement) error
}

// A Rewritable is an output whose rows can be changed.
type Rewritable interface {
	OpenRewriter(ctx context.Context) (Rewriter, *tablemap.Map, error)
}

// plan returns the rows to write and those to delete.
func plan(rows []Replacement) (written, deleted []layout.Row) {
	type place struct{ table, key string }
	taken := map[place]bool{}
	for _, r := range rows {
		r.New.Stamp, r.New.Owner = r.Old.Stamp, r.Old.Owner
		written = append(written, r.New)
		taken[place{r.New.Table, string(r.New.Key)}] = true
	}
	for _, r := range rows {
		if !taken[place{r.Old.Table, string(r.Old.Key)}] {
			deleted = append(deleted, r.Old)
		}
	}
	return written, deleted
}

func (*Kafka) remask(context.Context, *remaskRun) error {
	return fmt.Errorf("%w: Kafka keeps them until its retention removes them", ErrImmutable)
}

func (out *HBase) remask(ctx context.Context, run *remaskRun) error {
	return remaskTables(ctx, out, run)
}

func (out *SQLite) remask(ctx context.Context, run *remaskRun) error {
	return unlessMissing(remaskTables(ctx, out, run))
}

func (out *Elastic) remask(ctx context.Context, run *remaskRun) error {
	return out.withStore(func(store *search.Store) error { return remaskIndices(ctx, store, out, run) })
}

func remaskTables(ctx context.Context, out Rewritable, run *remaskRun) (err error) {
	store, tables, err := out.OpenRewriter(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	names, err := reader.NewTables(store, tables).Candidates(ctx, nil)
	if err != nil {
		return err
	}
	for _, table := range names {
		if err := remaskTable(ctx, store, tables.NewRowMaker(), table, run); err != nil {
			return fmt.Errorf("the table %s: %w", table, err)
		}
	}
	return nil
}

func remaskTable(ctx context.Context, store Rewriter, maker *tablemap.RowMaker, table string, run *remaskRun) error {
	const maxRows, maxBytes = 2000, 4 << 20
	var batch []Replacement
	size := 0
	for old, err := range store.Scan(ctx, layout.Scan{Table: table, OwnFamily: true}) {
		if err != nil {
			return err
		}
		system := reader.SystemOfRow(old)
		if _, ours := layout.Order(old.Key); !ours || !maker.MayHold(table, system) {
			continue // another program's row, or that of a sink whose table has a name of this template's form
		}
		r, replace := run.apply(old.JSON, old.Raw, table)
		if !replace {
			continue
		}
		row, err := maker.Row(&r)
		if err != nil {
			return err
		}
		if r.System == system { // the row stays in its table, even if the sink's tables or systems have changed
			row.Table = table
		}
		batch, size = append(batch, Replacement{old, row}), size+old.Size()
		if len(batch) >= maxRows || size >= maxBytes {
			if err := store.Replace(ctx, batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return store.Replace(ctx, batch)
}

func remaskIndices(ctx context.Context, store *search.Store, out *Elastic, run *remaskRun) error {
	indices, err := store.Indices(ctx)
	if err != nil {
		return err
	}
	mover := &documentMaker{systems: out.systems, origins: newAttribution(out.sink), indices: store.NewWriter(slog.New(slog.DiscardHandler))}
	for _, ix := range indices {
		if ix.Closed {
			run.Closed = append(run.Closed, ix.Name)
		} else if err := remaskIndex(ctx, mover, ix, run); err != nil {
			return err
		}
	}
	// Every index is expunged, since an earlier call may have been stopped before this step. The server keeps deleted
	// documents for a while, so this is done last, when the waits of all indices overlap.
	for _, ix := range indices {
		if !ix.Closed && !run.DryRun {
			err = errors.Join(err, store.Expunge(ctx, ix))
		}
	}
	return err
}

// remaskIndex replaces documents in place. A document whose system is now hidden moves to an index of its new system.
func remaskIndex(ctx context.Context, mover *documentMaker, ix search.Index, run *remaskRun) error {
	store := mover.indices
	for page, err := range store.Documents(ctx, ix) {
		if err != nil {
			return err
		}
		var (
			changes []search.Replacement
			moved   []search.Item
			left    []search.Match // the old copies of the moved documents
		)
		for _, old := range page {
			if old.Err != nil {
				run.leaveUnreadable(ix.Name, old.Err)
				continue
			}
			r, replace := run.apply(old.JSON, old.Raw, ix.Name)
			switch {
			case !replace:
			case r.System == record.OtherSystem && ix.System != "" && ix.System != record.OtherSystem:
				var item search.Item
				item, err = mover.Document(&r)
				moved, left = append(moved, item), append(left, old.Match)
			default:
				change := search.Replacement{Old: old, ID: r.ID}
				change.Source, err = mover.encoder.Document(string(r.AppendJSON(nil)), "", r.Time)
				changes = append(changes, change)
			}
			if err != nil {
				return fmt.Errorf("the index %s: %w", ix.Name, err)
			}
		}
		if err := errors.Join(store.Replace(ctx, changes), store.Write(ctx, moved)); err != nil {
			return err
		}
		if err := store.Remove(ctx, left); err != nil {
			return err
		}
	}
	return nil
}
