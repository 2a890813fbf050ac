package logs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
)

// Table describes one of a sink's tables, or indices.
type Table struct {
	Name string
	// System is that of the table's first record.
	System string
	// Rows does not count the rows that another program wrote.
	Rows int64
}

// Reader reads a sink's records back. It is safe for concurrent use.
type Reader struct {
	store reader.Reader
	sink  *sink.Sink
}

// Records yields the selected records in time order, with ties in their source's order and records with no time first.
// An error ends the sequence. A table or a row that cannot be read does not end it: see [Query.Omitted].
//
// From tables, a query with keys reads only the rows of those keys. A query without keys reads whole tables before it
// yields anything, and sorts in a temporary file what does not fit in 32 MiB. From indices, a query reads a page at a
// time.
func (r *Reader) Records(ctx context.Context, q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		more := true
		err := r.answer(q, func(s *reader.Selection) error {
			return r.store.Records(ctx, s, func(found record.Record) bool {
				more = yield(*public(&found), nil)
				return more
			})
		})
		if err != nil && more {
			yield(Record{}, err)
		}
	}
}

// Count returns the number of selected records, even with an error that says what could not be read. A record whose row
// key or index entry shows that it is selected is not read, and so is counted even if it is damaged.
func (r *Reader) Count(ctx context.Context, q Query) (n int64, err error) {
	err = r.answer(q, func(s *reader.Selection) error {
		n, err = r.store.Count(ctx, s)
		return err
	})
	if q.Limit > 0 {
		n = min(n, int64(q.Limit))
	}
	return n, err
}

// HasField reports whether any record that q selects has a field of that name, as [Query.Fields] understands names.
func (r *Reader) HasField(ctx context.Context, q Query, name string) (bool, error) {
	q.Limit, q.Omitted = 1, new(Omissions)
	var n int64
	err := r.answer(q, func(s *reader.Selection) (err error) {
		s.Names, s.CountUndated = []string{record.ValidText(name)}, false
		n, err = r.store.Count(ctx, s)
		return err
	})
	return n > 0, err
}

// ErrUnknownSystem is what the error of [Reader.CheckSystem] wraps.
var ErrUnknownSystem = errors.New("there is no system")

// CheckSystem tells a misspelt system from one that has no records yet. Unless the configuration names the system or
// the sink may hold a record of it, the error is an [ErrUnknownSystem] that lists the systems there are.
func (r *Reader) CheckSystem(ctx context.Context, system string) error {
	var declared []string
	for _, source := range r.sink.From {
		declared = append(declared, source.DeclaredSystems()...)
	}
	if slices.Contains(declared, system) {
		return nil
	}
	var omitted Omissions
	n, err := r.Count(ctx, Query{System: system, Limit: 1, Omitted: &omitted})
	if err != nil || n > 0 || omitted.Err() != nil {
		return err
	}
	stored, err := r.store.Systems(ctx)
	if err != nil {
		return err
	}
	advice := "it holds no records"
	if known := distinctTexts(append(stored, declared...)); len(known) > 0 {
		advice = "it has " + abridged(known)
		if nearest, ok := conf.Nearest(system, known); ok {
			advice = fmt.Sprintf("did you mean %.200q? It has %s", nearest, abridged(known))
		}
	}
	return fmt.Errorf("%w %.80q in the sink %s: %s", ErrUnknownSystem, system, r.sink.Name, advice)
}

// Tables returns the sink's tables that hold records, by name. It counts every row. For an `elasticsearch` sink these
// are its open indices. If others are closed or cannot be read, the error of [Omissions.Err] comes with them.
func (r *Reader) Tables(ctx context.Context) ([]Table, error) {
	var everything reader.Selection
	found, err := r.store.List(ctx, &everything)
	if err != nil {
		return nil, err
	}
	var tables []Table
	for _, t := range found {
		tables = append(tables, Table(t))
	}
	return tables, Omissions(everything.Omitted).Err()
}

// Close ends the reader's connections.
func (r *Reader) Close() error { return r.store.Close() }
