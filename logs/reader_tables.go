package logs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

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

func (a *tableArchive) records(ctx context.Context, s *selection, yield func(Record) bool) error {
	sorter := spill.New(a.sortBudget, s.limit)
	defer sorter.Close()
	var sortErr error
	err := a.selected(ctx, s, false, func(row layout.Row) bool {
		order, _ := layout.Order(row.Key)
		sortErr = sorter.Add(spill.Pair{Key: order, Values: [2][]byte{row.JSON, row.Raw}})
		return sortErr == nil
	})
	if err := errors.Join(err, sortErr); err != nil {
		return err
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
			return err
		}
		r.Raw = pair.Values[1]
		if !yield(r) {
			break
		}
	}
	return nil
}

func (a *tableArchive) count(ctx context.Context, s *selection) (n int64, _ error) {
	err := a.selected(ctx, s, true, func(layout.Row) bool {
		n++
		return n != int64(s.limit) || s.countUndated
	})
	if s.limit > 0 {
		n = min(n, int64(s.limit))
	}
	return n, err
}

func (a *tableArchive) list(ctx context.Context, omitted *Omissions) (list []Table, _ error) {
	var everything selection
	err := a.eachTable(ctx, &everything, func(name string) (more bool, err error) {
		t := Table{Name: name}
		_, err = a.scan(ctx, name, &everything, true, func(layout.Row) bool { t.Rows++; return true })
		if err != nil || t.Rows == 0 {
			return true, err
		}
		t.System, err = a.firstSystem(ctx, name)
		list = append(list, t)
		return true, err
	})
	*omitted = everything.omitted
	return list, err
}

func (a *tableArchive) systems(ctx context.Context) ([]string, error) {
	systems := slices.Collect(maps.Keys(a.tables.named))
	err := a.eachTable(ctx, new(selection), func(name string) (bool, error) {
		system, err := a.firstSystem(ctx, name)
		systems = append(systems, system)
		return true, err
	})
	return systems, err
}

// candidates returns the tables whose names allow them to hold the systems' records, or any system's if none is given.
// A system that has a table by name may also have records in the template's, from before it got that name.
func (a *tableArchive) candidates(ctx context.Context, systems []string) ([]string, error) {
	all, err := a.Tables(ctx)
	return slices.DeleteFunc(all, func(name string) bool {
		if len(systems) == 0 {
			return !a.tables.fits(name)
		}
		return !slices.ContainsFunc(systems, func(system string) bool {
			return name == a.tables.of(system) || name == a.tables.template.Table(system)
		})
	}), err
}

// eachTable gives read the tables that may hold what s selects, until it returns false. A table that cannot be read is
// an omission, unless none can be.
func (a *tableArchive) eachTable(ctx context.Context, s *selection, read func(table string) (more bool, _ error)) error {
	names, err := a.candidates(ctx, s.systems)
	if err != nil {
		return err
	}
	for _, name := range names {
		more, err := read(name)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			s.omitted.Failures = append(s.omitted.Failures, fmt.Errorf("the table %s cannot be read: %w", name, err))
		} else if !more {
			break
		}
	}
	if len(names) > 0 && len(s.omitted.Failures) == len(names) {
		return s.omitted.Failures[0]
	}
	return nil
}

// selected gives take the rows that s selects, its limit aside, in no particular order, until take returns false.
func (a *tableArchive) selected(ctx context.Context, s *selection, keysOnly bool, take func(layout.Row) bool) error {
	return a.eachTable(ctx, s, func(table string) (bool, error) { return a.scan(ctx, table, s, keysOnly, take) })
}

// firstSystem returns the system of the sink's first record in a table, or "" if it has none there.
func (a *tableArchive) firstSystem(ctx context.Context, table string) (system string, _ error) {
	_, err := a.scan(ctx, table, new(selection), false, func(row layout.Row) bool {
		system = systemOfRow(row)
		return false
	})
	return system, err
}
