package logs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/search"
)

func (out *hbaseOutput) remask(ctx context.Context, run *remaskRun) error {
	return remaskTables(ctx, out, run)
}

func (out *sqliteOutput) remask(ctx context.Context, run *remaskRun) error {
	if err := remaskTables(ctx, out, run); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil // nothing has been stored yet
}

func remaskTables(ctx context.Context, out rewritable, run *remaskRun) (err error) {
	store, tables, err := out.openRewriter(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	names, err := newTableArchive(store, tables).candidates(ctx, nil)
	if err != nil {
		return err
	}
	for _, table := range names {
		if err := remaskTable(ctx, store, tables.rowMaker(), table, run); err != nil {
			return fmt.Errorf("the table %s: %w", table, err)
		}
	}
	return nil
}

func remaskTable(ctx context.Context, store rewriter, maker *rowMaker, table string, run *remaskRun) error {
	const maxRows, maxBytes = 2000, 4 << 20
	var (
		batch []replacement
		size  int
	)
	flush := func() error {
		rows := batch
		batch, size = batch[:0], 0
		if len(rows) == 0 {
			return nil
		}
		return store.replace(ctx, rows)
	}
	for old, err := range store.Scan(ctx, layout.Scan{Table: table, OwnFamily: true}) {
		if err != nil {
			return err
		}
		system := systemOfRow(old)
		if _, ours := layout.Order(old.Key); !ours || !maker.isNamed(table) && maker.template.Table(system) != table {
			continue // another program's row, or that of a sink whose table has a name of this template's form
		}
		r, replace := run.apply(old.JSON, old.Raw, table)
		if !replace {
			continue
		}
		row, err := maker.row(r)
		if err != nil {
			return err
		}
		if r.System == system { // it stays where it is, whatever has become of the sink's tables and systems
			row.Table = table
		}
		batch, size = append(batch, replacement{old, row}), size+old.Size()
		if len(batch) >= maxRows || size >= maxBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

func (out *elasticOutput) remask(ctx context.Context, run *remaskRun) error {
	return out.withStore(func(store *search.Store) error {
		indices, err := store.Indices(ctx)
		if err != nil {
			return err
		}
		owner := run.sink.indexOwner("")
		store.Owner = owner
		mover := &documentMaker{systems: out.systems, origins: owner.attribution, indices: store.NewWriter(slog.New(slog.DiscardHandler))}
		var open []search.Index
		for _, ix := range indices {
			if ix.Closed {
				run.Closed = append(run.Closed, ix.Name)
				continue
			}
			if err := remaskIndex(ctx, mover, ix, run); err != nil {
				return err
			}
			open = append(open, ix)
		}
		// Every index is expunged, since an earlier call may have been stopped before this step. The server keeps what
		// has been deleted for a while, so the waits for all of them overlap.
		for _, ix := range open {
			if !run.DryRun {
				err = errors.Join(err, store.Expunge(ctx, ix))
			}
		}
		return err
	})
}

// remaskIndex replaces documents where they are. One whose system is hidden moves to an index of its new system.
func remaskIndex(ctx context.Context, mover *documentMaker, ix search.Index, run *remaskRun) error {
	store := mover.indices
	for page, err := range store.Documents(ctx, ix) {
		if err != nil {
			return err
		}
		var (
			changes []search.Replacement
			moved   []search.Item
			left    []search.Stored // by the moved ones
		)
		for _, old := range page {
			if old.Err != nil {
				run.leaveUnreadable(ix.Name, old.Err)
				continue
			}
			r, replace := run.apply(old.JSON, old.Raw, ix.Name)
			switch {
			case !replace:
			case r.System == otherSystem && ix.System != "" && ix.System != otherSystem:
				var item search.Item
				item, err = mover.document(r)
				moved, left = append(moved, item), append(left, old)
			default:
				change := search.Replacement{Old: old, ID: r.ID}
				change.Source, err = mover.encoder.Document(string(r.appendJSON(nil)), "", r.Time)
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
