package logs

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/search"
)

// Query selects records. Its zero value selects them all.
type Query struct {
	// System and Key, unless empty, must equal the record's.
	System, Key string
	// From is the earliest time to select, and To the first that is left out. Zero sets no bound.
	// A record with no time at all is left out by either bound.
	From, To time.Time
	// Text, unless empty, must occur in the message, the key or a field's value. It is never a pattern: it matches as it
	// is written, in any letter case, and not as a part of a longer word. Each Chinese character counts as a word.
	Text string
	// Fields must each equal a field of the record, by Name and Value: the number 7 and the string "7" both match "7".
	// A name with dots also reaches into objects, and an array matches by any of its elements.
	Fields []Field
	// Limit, if above zero, selects only the first so many.
	Limit int
}

// possible reports whether the query's range holds any time.
func (q Query) possible() (bool, error) {
	for _, bound := range []time.Time{q.From, q.To} {
		if !logtime.InRange(bound) {
			return false, fmt.Errorf("the query's time %v is not between the years 1 and 9999", bound)
		}
	}
	return q.To.IsZero() || q.From.Before(q.To), nil
}

func (q Query) filter() search.Filter {
	filter := search.Filter{Text: validText(q.Text)}
	for _, f := range q.Fields {
		filter.Fields = append(filter.Fields, search.Pair{Name: validText(f.Name), Value: validText(f.Value)})
	}
	return filter
}

// Table describes one of a sink's tables, or indices.
type Table struct {
	Name string
	// System is that of the table's first row.
	System string
	Rows   int64
}

// Reader reads a sink's records back. It is safe for concurrent use.
type Reader struct{ archive archive }

// An archive is the reading side of one kind of sink.
type archive interface {
	records(ctx context.Context, q Query, yield func(Record) bool) error
	count(ctx context.Context, q Query) (int64, error)
	list(ctx context.Context) ([]Table, error)
	Close() error
}

// Records yields the selected records in time order, with ties in their source's order and those with no time first.
// An error ends the sequence. If the query touches closed indices, a [*ClosedError] follows the last record.
//
// From tables, it reads only a key's rows if there is a key. Without one it reads whole tables before it yields
// anything, and sorts in a temporary file what does not fit in 32 MiB. From indices, it reads a page at a time.
func (r *Reader) Records(ctx context.Context, q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		possible, err := q.possible()
		if possible {
			err = r.archive.records(ctx, q, func(record Record) bool { return yield(record, nil) })
		}
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// Count returns the number of records that Records would yield, also when the error is a [*ClosedError].
func (r *Reader) Count(ctx context.Context, q Query) (int64, error) {
	if possible, err := q.possible(); !possible {
		return 0, err
	}
	return r.archive.count(ctx, q)
}

// Tables returns the sink's tables that hold rows, by name. It counts every row.
// For an `elasticsearch` sink these are its open indices, and a [*ClosedError] comes with them if it has others.
func (r *Reader) Tables(ctx context.Context) ([]Table, error) { return r.archive.list(ctx) }

// Close ends the reader's connections.
func (r *Reader) Close() error { return r.archive.Close() }
