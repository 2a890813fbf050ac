package reader

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
)

// earliest is the first time that a row key can tell apart from the zero time.
var earliest = time.Time{}.Add(1)

// ClockMargin is how long before a query's range a record with no time may have arrived, and still be counted in
// Omissions.Undated. The margin allows for senders' clocks and zones, and lets HBase skip its older files.
const ClockMargin = 24 * time.Hour

// A tableScan reads the selected rows of one table.
//
// A table's name does not prove whose its rows are. The template "log_{system}" also fits another sink's "log_eu_shop",
// and a table that the pipeline took over from another program still has that program's rows.
type tableScan struct {
	*Selection
	tables   *Tables
	table    string
	named    bool // the sink has the table by name, and so several systems may share it
	keysOnly bool // the row keys alone show which rows are selected

	lastOwned string // the last system for which owns returned true; it saves working out a table's name for each row
}

// scan calls take with each selected row of one table. It stops and returns false if take returns false. With keysOnly,
// the rows may lack their cells.
func (a *Tables) scan(ctx context.Context, table string, s *Selection, keysOnly bool, take func(layout.Row) bool,
) (more bool, _ error) {
	t := &tableScan{Selection: s, tables: a, table: table, named: a.Names.IsNamed[table]}
	if len(s.Keys) == 0 {
		first, found, err := a.firstRow(ctx, table)
		if err != nil || !found {
			return true, err
		}
		t.keysOnly = keysOnly && s.Empty() && t.owns(SystemOfRow(first)) && (!t.named || len(s.Systems) == 0)
	}
	for _, spec := range t.ranges() {
		if more, err := t.read(ctx, spec, take); err != nil || !more {
			return more, err
		}
	}
	return true, nil
}

// firstRow returns the first row that has a key of the pipeline's form. It seeks from bucket to bucket past other rows,
// since another program's table may be huge.
func (a *Tables) firstRow(ctx context.Context, table string) (_ layout.Row, found bool, _ error) {
	const rowsPerSeek = 1000 // reading this many rows costs about as much as a seek
	for bucket := 0; bucket < layout.Buckets; {
		start, skipped, next := layout.BucketStart(bucket), 0, layout.Buckets
		for row, err := range a.Scan(ctx, layout.Scan{Table: table, Start: start}) {
			if _, ok := layout.Order(row.Key); ok || err != nil {
				return row, ok, err
			}
			skipped++
			if skipped >= rowsPerSeek && bytes.IndexByte(row.Key, '|') != len(start)-1 { // the row lies between two buckets
				for next = bucket + 1; next < layout.Buckets && bytes.Compare(layout.BucketStart(next), row.Key) < 0; {
					next++
				}
				break
			}
		}
		bucket = next
	}
	return layout.Row{}, false, nil
}

// SystemOfRow returns the system of a row's record, or "" if the row holds no record.
func SystemOfRow(row layout.Row) string { return gjson.GetBytes(row.JSON, "system").Str }

// owns reports whether the sink would have put a record of the system in the table.
func (t *tableScan) owns(system string) bool {
	if system != t.lastOwned && t.tables.Names.MayHold(t.table, system) {
		t.lastOwned = system
	}
	return t.named || system != "" && system == t.lastOwned
}

// ranges returns the parts of the table to read: the whole, or for each key its undated rows and those in range.
func (t *tableScan) ranges() (specs []layout.Scan) {
	whole := layout.Scan{Table: t.table, KeysOnly: t.keysOnly}
	if since := t.From; since.After(time.Unix(0, 0).Add(ClockMargin)) {
		if now := time.Now(); since.After(now) { // a row is never stamped before it arrives, but may be before its time
			since = now
		}
		whole.MinStamp = since.Add(-ClockMargin)
	}
	if len(t.Keys) == 0 {
		return []layout.Scan{whole}
	}
	for _, key := range t.Keys {
		spec, from := whole, t.From
		if t.CountUndated {
			spec.Start, spec.Stop = layout.KeyRange(key, time.Time{}, earliest)
			specs = append(specs, spec)
		}
		if t.Bounded() && from.IsZero() {
			from = earliest
		}
		spec.Start, spec.Stop = layout.KeyRange(key, from, t.To)
		specs = append(specs, spec)
	}
	return specs
}

func (t *tableScan) read(ctx context.Context, spec layout.Scan, take func(layout.Row) bool) (more bool, _ error) {
	none, from, to := layout.AppendTime(nil, time.Time{}), layout.AppendTime(nil, t.From), layout.AppendTime(nil, t.To)
	taken := 0
	for row, err := range t.tables.Scan(ctx, spec) {
		if err != nil {
			return false, err
		}
		order, ok := layout.Order(row.Key)
		if !ok {
			t.Omitted.addForeign(t.table)
			continue
		}
		when := order[:layout.TimeWidth]
		leftOut := t.Bounded() && bytes.Equal(when, none)
		if leftOut && !t.CountUndated ||
			!leftOut && (bytes.Compare(when, from) < 0 || !t.To.IsZero() && bytes.Compare(when, to) >= 0) {
			continue
		}
		if !t.keysOnly && !t.accepts(row) {
			continue
		}
		if leftOut {
			t.Omitted.Undated++
			continue
		}
		if !take(row) {
			return false, nil
		}
		taken++
		if len(t.Keys) > 0 && taken == t.Limit { // one key's rows come in order, so the rest are not among the first
			break
		}
	}
	return true, nil
}

// accepts reports whether a row's record is the sink's, and is selected. It notes a row that cannot be read.
func (t *tableScan) accepts(row layout.Row) bool {
	r, err := record.Decode(string(row.JSON))
	if err != nil {
		t.Omitted.addUnreadable(fmt.Errorf("the row %.200q of %s: %w", row.Key, t.table, err))
		return false
	}
	return t.owns(r.System) && (len(t.Systems) == 0 || slices.Contains(t.Systems, r.System)) && t.Match(row.JSON)
}
