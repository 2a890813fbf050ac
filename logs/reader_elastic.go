package logs

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/topo/topo/logs/internal/search"
)

// An elasticArchive answers queries from a search server.
type elasticArchive struct {
	store *search.Store
	io.Closer
}

func (a *elasticArchive) records(ctx context.Context, s *selection, yield func(Record) bool) error {
	return a.read(ctx, s, func(found *search.Selection) error { return readHits(ctx, found, s.limit, &s.omitted, yield) })
}

func (a *elasticArchive) count(ctx context.Context, s *selection) (n int64, err error) {
	err = a.read(ctx, s, func(found *search.Selection) error {
		n, err = countHits(ctx, found, s.limit, &s.omitted)
		return err
	})
	return n, err
}

// read finds the indices of s, gives them to use, and then notes what was left out.
func (a *elasticArchive) read(ctx context.Context, s *selection, use func(*search.Selection) error) error {
	found, err := a.store.Select(ctx, search.Query{Systems: s.systems, Keys: s.keys, From: s.from, To: s.to, Filter: s.filter})
	if err != nil {
		return err
	}
	if len(s.keys) == 0 { // as in tables, where a key's range has no foreign row
		if s.omitted.Foreign, err = found.Foreign(ctx); err != nil {
			return err
		}
	}
	if err := use(found); err != nil {
		return err
	}
	s.omitted.Closed = found.Closed
	for _, target := range slices.Sorted(maps.Keys(found.Failed)) {
		s.omitted.Failures = append(s.omitted.Failures, found.Failed[target])
	}
	if !s.countUndated {
		return nil
	}
	undated, err := a.store.Select(ctx, search.Query{Systems: s.systems, Keys: s.keys, Undated: true, Filter: s.filter})
	if err != nil {
		return err
	}
	s.omitted.Undated, err = countHits(ctx, undated, 0, new(Omissions))
	return err
}

// readHits gives the records to yield, up to a limit unless that is 0.
func readHits(ctx context.Context, found *search.Selection, limit int, omitted *Omissions, yield func(Record) bool) error {
	taken := 0
	for hit, err := range found.Hits(ctx) {
		if err != nil {
			return err
		}
		r, err := decodeRecord(string(hit.JSON))
		if hit.Err != nil {
			err = hit.Err
		}
		if err != nil {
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
		err = readHits(ctx, found, limit, omitted, func(Record) bool { n++; return true })
	}
	if limit > 0 {
		n = min(n, int64(limit))
	}
	return n, err
}

func (a *elasticArchive) list(ctx context.Context, omitted *Omissions) ([]Table, error) {
	indices, err := listIndices(ctx, a.store)
	if err != nil {
		return nil, err
	}
	var everything selection
	if err := a.read(ctx, &everything, func(*search.Selection) error { return nil }); err != nil {
		return nil, err
	}
	*omitted = everything.omitted
	var tables []Table
	for _, ix := range indices {
		if records := ix.Records - omitted.Foreign[ix.Name]; records > 0 {
			tables = append(tables, Table{Name: ix.Name, System: ix.System, Rows: records})
		}
	}
	return tables, nil
}

func (a *elasticArchive) systems(ctx context.Context) ([]string, error) {
	found, err := a.store.Select(ctx, search.Query{})
	if err != nil {
		return nil, err
	}
	counts, err := found.Systems(ctx)
	return slices.Collect(maps.Keys(counts)), err
}
