package logs

import (
	"context"

	"github.com/topo/topo/logs/internal/layout"
)

// A replacement is a row as a scan gave it, and the row to put in its place. The new one needs its Table, Key, Time,
// JSON and Raw. It gets the old one's age and owner.
type replacement struct{ old, new layout.Row }

// A rewriter changes the rows that a sink has stored, also while they are being scanned. Its scans include the rows that
// have expired and are not yet deleted. Close must succeed before the old text is gone from a SQLite file.
type rewriter interface {
	rowStore
	// replace writes the new rows, and only then deletes the old ones whose table or key differs.
	replace(ctx context.Context, rows []replacement) error
}

// A rewritable is an output whose rows can be changed.
type rewritable interface {
	openRewriter(ctx context.Context) (rewriter, *tables, error)
}

// plan returns the rows to write and those to delete.
func plan(rows []replacement) (written, deleted []layout.Row) {
	type place struct{ table, key string }
	taken := map[place]bool{}
	for _, r := range rows {
		r.new.Stamp, r.new.Owner = r.old.Stamp, r.old.Owner
		written = append(written, r.new)
		taken[place{r.new.Table, string(r.new.Key)}] = true
	}
	for _, r := range rows {
		if !taken[place{r.old.Table, string(r.old.Key)}] {
			deleted = append(deleted, r.old)
		}
	}
	return written, deleted
}
