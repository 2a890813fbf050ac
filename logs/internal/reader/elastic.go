package reader

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/search"
)

// Elastic is the Reader of a search server.
type Elastic struct {
	Store *search.Store
	io.Closer
}

// Records implements [Reader].
func (a *Elastic) Records(ctx context.Context, s *Selection, yield func(record.Record) bool) error {
	return a.read(ctx, s, func(found *search.Selection) error { return readHits(ctx, found, s.Limit, &s.Omitted, yield) })
}

// Count implements [Reader].
func (a *Elastic) Count(ctx context.Context, s *Selection) (n int64, err error) {
	err = a.read(ctx, s, func(found *search.Selection) error {
		n, err = countHits(ctx, found, s.Limit, &s.Omitted)
		return err
	})
	return n, err
}

// read finds the indices that s selects, calls use with them, and then notes in s what was left out.
func (a *Elastic) read(ctx context.Context, s *Selection, use func(*search.Selection) error) error {
	found, err := a.Store.Select(ctx, s.Query)
	if err != nil {
		return err
	}
	if len(s.Keys) == 0 { // tables count no foreign rows either when the query has keys
		if s.Omitted.Foreign, err = found.Foreign(ctx); err != nil {
			return err
		}
	}
	if err := use(found); err != nil {
		return err
	}
	s.Omitted.Closed = found.Closed
	for _, target := range slices.Sorted(maps.Keys(found.Failed)) {
		s.Omitted.Failures = append(s.Omitted.Failures, found.Failed[target])
	}
	if !s.CountUndated {
		return nil
	}
	undated, err := a.Store.Select(ctx, search.Query{Systems: s.Systems, Keys: s.Keys, Undated: true, Filter: s.Filter})
	if err != nil {
		return err
	}
	s.Omitted.Undated, err = countHits(ctx, undated, 0, new(Omissions))
	return err
}

// readHits gives the records to yield, up to a limit unless that is 0.
func readHits(ctx context.Context, found *search.Selection, limit int, omitted *Omissions, yield func(record.Record) bool) error {
	taken := 0
	for hit, err := range found.Hits(ctx) {
		if err != nil {
			return err
		}
		r, err := record.Decode(string(hit.JSON))
		if err := cmp.Or(hit.Err, err); err != nil {
			omitted.addUnreadable(fmt.Errorf("the document %.100q of %s: %w", hit.ID, hit.Index, err))
			continue
		}
		r.Raw = hit.Raw
		taken++
		if !yield(r) || taken == limit {
			break
		}
	}
	return nil
}

func countHits(ctx context.Context, found *search.Selection, limit int, omitted *Omissions) (int64, error) {
	n, known, err := found.Count(ctx)
	if err == nil && !known {
		err = readHits(ctx, found, limit, omitted, func(record.Record) bool { n++; return true })
	}
	return n, err
}

// List implements [Reader].
func (a *Elastic) List(ctx context.Context, everything *Selection) ([]Table, error) {
	indices, err := a.Store.Indices(ctx)
	if err != nil {
		return nil, err
	}
	sizes, err := a.Store.Sizes(ctx, indices)
	if err != nil {
		return nil, err
	}
	if err := a.read(ctx, everything, func(*search.Selection) error { return nil }); err != nil {
		return nil, err
	}
	var tables []Table
	for _, ix := range indices {
		if records := sizes[ix.Name].Records - everything.Omitted.Foreign[ix.Name]; records > 0 {
			tables = append(tables, Table{Name: ix.Name, System: ix.System, Rows: records})
		}
	}
	return tables, nil
}

// Systems implements [Reader].
func (a *Elastic) Systems(ctx context.Context) ([]string, error) {
	found, err := a.Store.Select(ctx, search.Query{})
	if err != nil {
		return nil, err
	}
	counts, err := found.Systems(ctx)
	return slices.Collect(maps.Keys(counts)), err
}
