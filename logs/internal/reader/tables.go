package reader

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/spill"
	"github.com/topo/topo/logs/internal/tablemap"
)

// A RowStore holds tables of rows in the order of their keys.
type RowStore interface {
	Tables(ctx context.Context) ([]string, error)
	Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error]
	Close() error
}

// Tables is the Reader of a RowStore.
//
// Row keys put the business key before the time, so only the rows of one key lie in time order. Any wider query needs a
// sort, which spills to a file beyond SortBudget bytes.
type Tables struct {
	RowStore
	Names      *tablemap.Map
	SortBudget int
}

// NewTables returns the reader of the store's tables that t names.
func NewTables(store RowStore, t *tablemap.Map) *Tables {
	return &Tables{store, t, 32 << 20}
}

// Records implements [Reader].
func (a *Tables) Records(ctx context.Context, s *Selection, yield func(record.Record) bool) error {
	sorter := spill.New(a.SortBudget, s.Limit)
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
		r, err := record.Decode(string(pair.Values[0]))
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

// Count implements [Reader].
func (a *Tables) Count(ctx context.Context, s *Selection) (n int64, _ error) {
	err := a.selected(ctx, s, true, func(layout.Row) bool {
		n++
		return n != int64(s.Limit) || s.CountUndated
	})
	return n, err
}

// List implements [Reader].
func (a *Tables) List(ctx context.Context, everything *Selection) (list []Table, _ error) {
	err := a.eachTable(ctx, everything, func(name string) (more bool, err error) {
		t := Table{Name: name}
		_, err = a.scan(ctx, name, everything, true, func(layout.Row) bool { t.Rows++; return true })
		if err != nil || t.Rows == 0 {
			return true, err
		}
		t.System, err = a.FirstSystem(ctx, name)
		list = append(list, t)
		return true, err
	})
	return list, err
}

// Systems implements [Reader].
func (a *Tables) Systems(ctx context.Context) ([]string, error) {
	systems := slices.Collect(maps.Keys(a.Names.Named))
	err := a.eachTable(ctx, new(Selection), func(name string) (bool, error) {
		system, err := a.FirstSystem(ctx, name)
		systems = append(systems, system)
		return true, err
	})
	return systems, err
}

// Candidates returns the tables whose names allow them to hold records of the systems, or of any system if none is
// given. A system that has a table by name may also have older records in the table that the template gives it.
func (a *Tables) Candidates(ctx context.Context, systems []string) ([]string, error) {
	all, err := a.Tables(ctx)
	return slices.DeleteFunc(all, func(name string) bool {
		if len(systems) == 0 {
			return !a.Names.Fits(name)
		}
		return !slices.ContainsFunc(systems, func(system string) bool { return a.Names.IsTableOf(name, system) })
	}), err
}

// eachTable calls read with each table that may hold selected rows, until read returns false. A table that cannot be
// read is noted as an omission. If no table can be read, that is an error.
func (a *Tables) eachTable(ctx context.Context, s *Selection, read func(table string) (more bool, _ error)) error {
	names, err := a.Candidates(ctx, s.Systems)
	if err != nil {
		return err
	}
	for _, name := range names {
		more, err := read(name)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			s.Omitted.Failures = append(s.Omitted.Failures, fmt.Errorf("the table %s cannot be read: %w", name, err))
		} else if !more {
			break
		}
	}
	if len(names) > 0 && len(s.Omitted.Failures) == len(names) {
		return s.Omitted.Failures[0]
	}
	return nil
}

// selected calls take with each row that s selects, in no particular order, until take returns false. It ignores the
// selection's limit.
func (a *Tables) selected(ctx context.Context, s *Selection, keysOnly bool, take func(layout.Row) bool) error {
	return a.eachTable(ctx, s, func(table string) (bool, error) { return a.scan(ctx, table, s, keysOnly, take) })
}

// FirstSystem returns the system of the sink's first record in a table, or "" if it has none there.
func (a *Tables) FirstSystem(ctx context.Context, table string) (system string, _ error) {
	_, err := a.scan(ctx, table, new(Selection), false, func(row layout.Row) bool {
		system = SystemOfRow(row)
		return false
	})
	return system, err
}
