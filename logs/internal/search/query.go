package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
)

// Query selects records, as logs.Query does.
type Query struct {
	System, Key string
	From, To    time.Time
	Filter
	Limit int
}

// Hit is a record that a query found.
type Hit struct {
	Index     string
	JSON, Raw []byte
	order     string
}

// Selection is a query and the indices that it reads.
type Selection struct {
	// Closed names the indices that the query's range touches, and that cannot be read.
	Closed []string

	store   *Store
	query   Query
	targets []string
}

// zoneMargin is the most that two zones differ by. An index that was written under another `zone` can reach that far
// beyond its period.
const zoneMargin = 26 * time.Hour

// Select finds the indices of a query. It reads them by name, not through an alias, which other sinks may share and
// which an open index may have been left out of.
func (s *Store) Select(ctx context.Context, q Query) (*Selection, error) {
	pattern := s.prefix + "*"
	if q.System != "" {
		pattern = s.stem(q.System) + "-*"
	}
	indices, err := s.find(ctx, pattern)
	if err != nil {
		return nil, err
	}
	indices = slices.DeleteFunc(indices, func(ix Index) bool { return !ix.Period.touches(q.From, q.To, zoneMargin) })
	found := &Selection{store: s, query: q, targets: targets(indices)}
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

// refresh makes the latest writes visible. A user who may only read is refused, and sees them a second later; any other
// failure recurs in the request that follows.
func (s *Store) refresh(ctx context.Context, target string) {
	_ = s.client.Do(ctx, http.MethodPost, "/"+target+"/_refresh", nil, nil)
}

// candidates returns a search for at least the records that q selects, and whether it finds no others.
// Users' text is only ever the value of a term or a phrase, so none of it is syntax.
func (q Query) candidates() (_ object, exact bool) {
	exact = q.Text == ""
	all := []object{}
	for _, p := range []Pair{{"system", q.System}, {"key", q.Key}} {
		if len(p.Value) > maxKeyword { // it may be too long to have been indexed
			exact = false
			all = append(all, object{"bool": object{"should": []object{
				{"term": object{p.Name: p.Value[:min(len(p.Value), utf8.UTFMax*maxKeyword)]}}, // a long term is refused
				{"bool": object{"must_not": object{"exists": object{"field": p.Name}}}},
			}}})
		} else if p.Value != "" {
			all = append(all, object{"term": object{p.Name: p.Value}})
		}
	}
	if !q.From.IsZero() || !q.To.IsZero() {
		bounds := object{"gte": "0001"} // the first year, which leaves out the records with no time
		if !q.From.IsZero() {
			bounds["gte"] = string(layout.AppendTime(nil, q.From))
		}
		if !q.To.IsZero() {
			bounds["lt"] = string(layout.AppendTime(nil, q.To))
		}
		all = append(all, object{"range": object{"order": bounds}})
	}
	for _, p := range q.Fields {
		all, exact = append(all, object{"term": object{"pairs": p.term()}}), exact && p.exact()
	}
	if words := strings.Fields(string(appendWords(nil, q.Text))); len(words) > 0 {
		const enough = 32 // to narrow the search, and within any server's limit on clauses
		all = append(all, object{"match_phrase": object{"words": strings.Join(words[:min(len(words), enough)], " ")}})
	}
	return object{"bool": object{"filter": all}}, exact
}

func (q Query) match(record []byte) bool {
	return (q.System == "" || gjson.GetBytes(record, "system").Str == q.System) &&
		(q.Key == "" || gjson.GetBytes(record, "key").Str == q.Key) && q.Match(record)
}

// Count returns the number of hits that Hits would yield. The server counts them if it can tell them from the rest.
func (s *Selection) Count(ctx context.Context) (n int64, _ error) {
	query, exact := s.query.candidates()
	if !exact {
		for _, err := range s.Hits(ctx) {
			if err != nil {
				return 0, err
			}
			n++
		}
		return n, nil
	}
	for _, target := range s.targets {
		found, err := s.store.search(ctx, target, object{"query": query, "size": 0, "track_total_hits": true})
		if err != nil {
			return 0, err
		}
		n += found.Hits.Total.Value
	}
	if s.query.Limit > 0 {
		n = min(n, int64(s.query.Limit))
	}
	return n, nil
}

// Hits yields the selected records in time order, with ties in the order of their ids. An error ends the sequence.
func (s *Selection) Hits(ctx context.Context) iter.Seq2[Hit, error] {
	return func(yield func(Hit, error) bool) {
		var cursors []*cursor
		for _, target := range s.targets {
			cursors = append(cursors, s.newCursor(target))
		}
		for taken := 0; s.query.Limit <= 0 || taken < s.query.Limit; taken++ {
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

// A cursor reads one list of indices a page at a time. It goes on from the last hit's place in the order, so it has no
// limit on depth, and holds nothing on the server that could expire under a slow reader.
type cursor struct {
	*Selection
	target string
	filter object
	size   int
	after  []string
	page   []Hit
	ended  bool
}

// A page's size follows that of the documents before it, which may be anything up to maxDocument.
const (
	firstPage = 20
	maxPage   = 1000
	pageBytes = 8 << 20 // over all cursors
)

func (s *Selection) newCursor(target string) *cursor {
	c := &cursor{Selection: s, target: target, size: firstPage}
	c.filter, _ = s.query.candidates()
	return c
}

// fill reads on until the page has a hit, or there is none left.
func (c *cursor) fill(ctx context.Context) error {
	for len(c.page) == 0 && !c.ended {
		// Two systems' records may share a time and an id, so the index completes the order.
		request := object{"query": c.filter, "size": c.size, "sort": []string{"order", "_index"}, "track_total_hits": false}
		if c.after != nil {
			request["search_after"] = c.after
		}
		found, err := c.store.search(ctx, c.target, request)
		if err != nil {
			return err
		}
		largest := 1
		for _, h := range found.Hits.Hits {
			record, raw, err := restore(h.Source)
			if err == nil && (len(h.Sort) == 0 || h.Sort[0] == "") {
				err = errors.New("it has no order")
			}
			if err != nil {
				return fmt.Errorf("the document %.100q of %s is not a log record: %w", h.ID, h.Index, err)
			}
			if c.query.match(record) {
				c.page = append(c.page, Hit{h.Index, record, raw, h.Sort[0]})
			}
			c.after, largest = h.Sort, max(largest, len(h.Source))
		}
		c.ended = len(found.Hits.Hits) < c.size
		c.size = max(1, min(maxPage, pageBytes/len(c.targets)/largest))
	}
	return nil
}

type searchReply struct {
	TimedOut bool `json:"timed_out"`
	Hits     struct {
		Total struct{ Value int64 }
		Hits  []struct {
			Index  string          `json:"_index"`
			ID     string          `json:"_id"`
			Source json.RawMessage `json:"_source"`
			Sort   []string
		}
	}
}

// search fails rather than give what some of the shards found. It waits a little for shards that are starting, as those
// of a new index are.
func (s *Store) search(ctx context.Context, target string, request object) (searchReply, error) {
	path := "/" + target + "/_search?allow_partial_search_results=false"
	reply, err := backoff.Retry(ctx, func() (reply searchReply, err error) {
		err = s.client.Do(ctx, http.MethodPost, path, request, &reply)
		if code := status(err); err != nil && code != http.StatusServiceUnavailable && code != http.StatusTooManyRequests {
			err = backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithMaxTries(6))
	if err == nil && reply.TimedOut {
		err = errors.New("the server's time limit for a search ran out: narrow the query")
	}
	return reply, err
}
