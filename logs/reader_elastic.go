package logs

import (
	"context"
	"fmt"
	"io"

	"github.com/topo/topo/logs/internal/search"
)

// An elasticArchive answers queries from a search server.
type elasticArchive struct {
	store *search.Store
	io.Closer
}

func (a *elasticArchive) selection(ctx context.Context, q Query) (*search.Selection, error) {
	return a.store.Select(ctx, search.Query{
		System: validText(q.System), Key: validText(q.Key), From: q.From, To: q.To, Filter: q.filter(), Limit: q.Limit,
	})
}

func (a *elasticArchive) records(ctx context.Context, q Query, yield func(Record) bool) error {
	found, err := a.selection(ctx, q)
	if err != nil {
		return err
	}
	for hit, err := range found.Hits(ctx) {
		if err != nil {
			return err
		}
		r, err := decodeRecord(string(hit.JSON))
		if err != nil {
			return fmt.Errorf("cannot read a document of %s as a log record: %w", hit.Index, err)
		}
		if r.Raw = hit.Raw; !yield(r) {
			return nil
		}
	}
	return unread(found)
}

func (a *elasticArchive) count(ctx context.Context, q Query) (int64, error) {
	found, err := a.selection(ctx, q)
	if err != nil {
		return 0, err
	}
	n, err := found.Count(ctx)
	if err != nil {
		return 0, err
	}
	return n, unread(found)
}

// unread returns the error that ends a query which had to leave indices out, or nil.
func unread(found *search.Selection) error {
	if len(found.Closed) == 0 {
		return nil
	}
	return &ClosedError{found.Closed}
}

func (a *elasticArchive) list(ctx context.Context) ([]Table, error) {
	indices, err := listIndices(ctx, a.store)
	if err != nil {
		return nil, err
	}
	var (
		tables []Table
		closed []string
	)
	for _, ix := range indices {
		if ix.Closed {
			closed = append(closed, ix.Name)
		} else if ix.Records > 0 {
			tables = append(tables, Table{ix.Name, ix.System, ix.Records})
		}
	}
	if closed != nil {
		return tables, &ClosedError{closed}
	}
	return tables, nil
}
