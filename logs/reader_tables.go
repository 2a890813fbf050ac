package logs

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/spill"
)

// A rowStore holds tables of rows in the order of their keys.
type rowStore interface {
	Tables(ctx context.Context) ([]string, error)
	Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error]
	Close() error
}

// A tableArchive answers queries from a rowStore.
//
// Row keys put the business key before the time, so only one key's rows lie in time order. Any wider query is a sort.
type tableArchive struct {
	rowStore
	tables     *tables
	sortBudget int
}

func newTableArchive(store rowStore, t *tables) *tableArchive {
	return &tableArchive{store, t, 32 << 20}
}

func (a *tableArchive) records(ctx context.Context, q Query, yield func(Record) bool) error {
	sorter := spill.New(a.sortBudget, max(q.Limit, 0))
	defer sorter.Close()
	for row, err := range a.selected(ctx, q, false) {
		if err != nil {
			return err
		}
		order, _ := layout.Order(row.Key)
		if err := sorter.Add(spill.Pair{Key: order, Values: [2][]byte{row.JSON, row.Raw}}); err != nil {
			return err
		}
	}
	for pair, err := range sorter.Sorted() {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		r, err := decodeRecord(string(pair.Values[0]))
		if err != nil {
			return fmt.Errorf("cannot read the row whose key ends in %.100q as a log record: %w", pair.Key, err)
		}
		if r.Raw = pair.Values[1]; !yield(r) {
			break
		}
	}
	return nil
}

func (a *tableArchive) count(ctx context.Context, q Query) (n int64, _ error) {
	for _, err := range a.selected(ctx, q, true) {
		if err != nil {
			return 0, err
		}
		if n++; n == int64(q.Limit) {
			break
		}
	}
	return n, nil
}

func (a *tableArchive) list(ctx context.Context) ([]Table, error) {
	names, err := a.ownTables(ctx)
	if err != nil {
		return nil, err
	}
	var list []Table
	for _, name := range names {
		t := Table{Name: name}
		if t.System, err = a.firstSystem(ctx, name); err != nil {
			return nil, err
		}
		if err := a.scan(ctx, name, Query{}, true, func(layout.Row) bool { t.Rows++; return true }); err != nil {
			return nil, err
		}
		if t.Rows > 0 {
			list = append(list, t)
		}
	}
	return list, nil
}

// selected yields the rows that q selects, its limit aside, in no particular order. An error ends the sequence.
func (a *tableArchive) selected(ctx context.Context, q Query, keysOnly bool) iter.Seq2[layout.Row, error] {
	return func(yield func(layout.Row, error) bool) {
		names, err := a.tablesFor(ctx, q)
		for more := true; more && err == nil && len(names) > 0; names = names[1:] {
			err = a.scan(ctx, names[0], q, keysOnly, func(row layout.Row) bool {
				more = yield(row, nil)
				return more
			})
		}
		if err != nil {
			yield(layout.Row{}, err)
		}
	}
}

func (a *tableArchive) tablesFor(ctx context.Context, q Query) ([]string, error) {
	if q.System == "" {
		return a.ownTables(ctx)
	}
	all, err := a.Tables(ctx)
	table := a.tables.of(q.System)
	if err != nil || !slices.Contains(all, table) {
		return nil, err
	}
	if !a.tables.isNamed(table) { // see ownTables
		if system, err := a.firstSystem(ctx, table); err != nil || system != validText(q.System) {
			return nil, err
		}
	}
	return []string{table}, nil
}

// ownTables returns the sink's tables. A name of the template's form is not proof, because "log_{system}" also fits
// another sink's "log_eu_shop" or a stranger's table, so it is checked against the system of the table's first row.
func (a *tableArchive) ownTables(ctx context.Context) ([]string, error) {
	all, err := a.Tables(ctx)
	if err != nil {
		return nil, err
	}
	var own []string
	for _, name := range all {
		if a.tables.isNamed(name) {
			own = append(own, name)
		} else if a.tables.template.Matches(name) {
			system, err := a.firstSystem(ctx, name)
			if err != nil {
				return nil, err
			}
			if a.tables.template.Table(system) == name {
				own = append(own, name)
			}
		}
	}
	return own, nil
}

func (a *tableArchive) firstSystem(ctx context.Context, table string) (string, error) {
	for row, err := range a.Scan(ctx, layout.Scan{Table: table}) {
		return gjson.GetBytes(row.JSON, "system").Str, err
	}
	return "", nil
}

// scan gives one table's selected rows to take, until that returns false.
func (a *tableArchive) scan(ctx context.Context, table string, q Query, keysOnly bool, take func(layout.Row) bool) error {
	shared, filter := q.System != "" && a.tables.isNamed(table), q.filter()
	spec := layout.Scan{Table: table, MinStamp: q.From, KeysOnly: keysOnly && !shared && filter.Empty()}
	if q.Key != "" {
		spec.Start, spec.Stop = layout.KeyRange(validText(q.Key), q.From, q.To)
	}
	within, taken := timeFilter(q), 0
	for row, err := range a.Scan(ctx, spec) {
		if err != nil {
			return err
		}
		order, ok := layout.Order(row.Key)
		if !ok {
			return fmt.Errorf("table %s has a row %.100q that the log pipeline did not write", table, row.Key)
		}
		if !within(order[:layout.TimeWidth]) || shared && gjson.GetBytes(row.JSON, "system").Str != q.System ||
			!filter.Match(row.JSON) {
			continue
		}
		// One key's rows come in order, so those past the limit cannot be among the first.
		if taken++; !take(row) || q.Key != "" && taken == q.Limit {
			break
		}
	}
	return nil
}

// timeFilter returns a test of a row key's time against the query's bounds.
func timeFilter(q Query) func(rowTime []byte) bool {
	if q.From.IsZero() && q.To.IsZero() {
		return func([]byte) bool { return true }
	}
	undated := layout.AppendTime(nil, time.Time{})
	from, to := layout.AppendTime(nil, q.From), layout.AppendTime(nil, q.To)
	return func(t []byte) bool {
		return !bytes.Equal(t, undated) && bytes.Compare(t, from) >= 0 && (q.To.IsZero() || bytes.Compare(t, to) < 0)
	}
}
