package search

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"
)

// Query selects records, as logs.Query does.
type Query struct {
	// Systems and Keys, unless empty, must include the record's system and its
	// key.
	Systems, Keys []string
	From, To      time.Time
	// Undated selects the records with no time, in place of those from From to To.
	Undated bool
	Filter
}

// Hit is a record that a query found. If the document is damaged, it is unknown whether the query selects it.
type Hit struct {
	Stored
	order string
}

// Selection is a query and the indices that it reads.
type Selection struct {
	// Closed names the indices that the query's range touches, and that cannot be read.
	Closed []string
	// Failed maps each list of indices in which a search has missed some shards
	// to an error that describes them.
	Failed map[string]error

	store    *Store
	query    Query
	targets  []string
	maxTries int // of a search
}

// zoneMargin is the largest difference between two time zones. An index that
// was written under another `zone` setting can hold times that far outside its
// period.
const zoneMargin = 26 * time.Hour

// Select finds the indices that a query must read. They are read by name and
// not through an alias, because other sinks may share an alias and an open
// index may be missing from it.
func (s *Store) Select(ctx context.Context, q Query) (*Selection, error) {
	indices, err := s.indicesOf(ctx, q.Systems)
	if err != nil {
		return nil, err
	}
	indices = slices.DeleteFunc(indices, func(ix Index) bool { return !ix.Period.touches(q.From, q.To, zoneMargin) })
	found := &Selection{Failed: map[string]error{}, store: s, query: q, targets: targets(indices), maxTries: 6}
	for _, ix := range indices {
		if ix.Closed && ix.Period.touches(q.From, q.To, 0) {
			found.Closed = append(found.Closed, ix.Name)
		}
	}
	for _, target := range found.targets {
		s.refresh(ctx, target)
	}
	return found, nil
}

// indicesOf returns the indices that can hold the systems' records, or all of them if no system is given.
func (s *Store) indicesOf(ctx context.Context, systems []string) ([]Index, error) {
	if len(systems) == 0 || !s.perSystem() {
		return s.Indices(ctx)
	}
	var all []Index
	for _, system := range systems {
		indices, err := s.find(ctx, s.stem(system)+"-*")
		if err != nil {
			return nil, err
		}
		all = append(all, indices...)
	}
	return all, nil
}

// targets joins the names of the open indices into lists that each fit in a request line, which holds 4 KiB.
func targets(indices []Index) (lists []string) {
	for _, ix := range indices {
		switch last := len(lists) - 1; {
		case ix.Closed:
		case last >= 0 && len(lists[last])+len(ix.Name) < 3000:
			lists[last] += "," + ix.Name
		default:
			lists = append(lists, ix.Name)
		}
	}
	return lists
}

// refresh makes the latest writes visible to searches. Errors are ignored: a
// read-only user is refused and sees the writes a second later, and any other
// failure recurs in the request that follows.
func (s *Store) refresh(ctx context.Context, target string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // a server waits a minute for a shard that is missing
	defer cancel()
	_ = s.client.Do(ctx, http.MethodPost, "/"+target+"/_refresh", nil, nil)
}

// Count returns the number of hits that Hits would yield. known is false if the
// server cannot evaluate the query exactly.
func (s *Selection) Count(ctx context.Context) (n int64, known bool, _ error) {
	query, exact := s.query.candidates()
	if !exact {
		return 0, false, nil
	}
	for _, target := range s.targets {
		found, err := s.search(ctx, target, object{"query": query, "size": 0, "track_total_hits": true})
		if err != nil {
			return 0, false, err
		}
		n += found.Hits.Total.Value
	}
	return n, true, nil
}

// Foreign counts, by index, the documents that another program wrote to the indices that the query reads.
func (s *Selection) Foreign(ctx context.Context) (map[string]int64, error) {
	return s.countBy(ctx, "_index", object{"bool": object{"must_not": exists("order")}})
}

// Systems counts, by system, the records of the indices that the query reads.
func (s *Selection) Systems(ctx context.Context) (map[string]int64, error) {
	return s.countBy(ctx, "system", exists("order"))
}

// countBy counts the documents that a search finds, for each of the commonest values of a field.
func (s *Selection) countBy(ctx context.Context, field string, query object) (map[string]int64, error) {
	counts := map[string]int64{}
	for _, target := range s.targets {
		found, err := s.search(ctx, target, object{"query": query, "size": 0, "aggs": object{"groups": termCounts(field, 1000)}})
		if err != nil {
			return nil, err
		}
		for _, bucket := range found.Aggregations["groups"].Buckets {
			counts[bucket.Key] += bucket.Count
		}
	}
	return counts, nil
}

// Hits yields the selected records in time order, with ties in the order of their ids. An error ends the sequence.
func (s *Selection) Hits(ctx context.Context) iter.Seq2[Hit, error] {
	return func(yield func(Hit, error) bool) {
		filter, _ := s.query.candidates()
		var cursors []*cursor
		for _, target := range s.targets {
			cursors = append(cursors, &cursor{Selection: s, target: target, filter: filter, size: firstPage})
		}
		for {
			var first *cursor
			for _, c := range cursors {
				if err := c.fill(ctx); err != nil {
					yield(Hit{}, err)
					return
				}
				if len(c.page) > 0 && (first == nil || c.page[0].order < first.page[0].order) {
					first = c
				}
			}
			if first == nil || !yield(first.page[0], nil) {
				return
			}
			first.page = first.page[1:]
		}
	}
}

// A cursor reads one list of indices a page at a time. Each page starts after
// the sort key of the last hit, so the number of pages has no limit, and the
// server holds no state that could expire under a slow reader.
type cursor struct {
	*Selection
	target string
	filter object
	size   int
	after  []string
	page   []Hit
	ended  bool
}

// The number of hits in a page adapts to the size of the previous page's
// documents, each of which can be as large as maxDocument.
const (
	firstPage = 20
	maxPage   = 1000
	pageBytes = 8 << 20 // over all cursors
)

// fill fetches pages until one has a hit or there are no more.
func (c *cursor) fill(ctx context.Context) error {
	for len(c.page) == 0 && !c.ended {
		// Two systems' records may share a time and an id, so the index completes the order.
		request := object{"query": c.filter, "size": c.size, "sort": []string{"order", "_index"}, "track_total_hits": false}
		if c.after != nil {
			request["search_after"] = c.after
		}
		found, err := c.search(ctx, c.target, request)
		if err != nil {
			return err
		}
		largest := 1
		for _, h := range found.Hits.Hits {
			if len(h.Sort) == 0 {
				return fmt.Errorf("the server did not sort the document %.100q of %s", h.ID, h.Index)
			}
			record, raw, err := restore(h.Source)
			if err != nil || c.query.match(record) {
				c.page = append(c.page, Hit{Stored{h.Match, record, raw, err}, h.Sort[0]})
			}
			c.after, largest = h.Sort, max(largest, len(h.Source))
		}
		c.ended = len(found.Hits.Hits) < c.size
		c.size = max(1, min(maxPage, pageBytes/len(c.targets)/largest))
	}
	return nil
}
