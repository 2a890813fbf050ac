package search

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/logs/internal/layout"
)

// isRecord is a search for the documents that a sink wrote.
var isRecord = exists("order")

// EachEntry calls take with the id and time of every record in an open index, in
// no particular order, without reading the documents' sources. The time is zero
// if the record has none. It stops at the first error.
func (s *Store) EachEntry(ctx context.Context, ix Index, take func(id string, t time.Time) error) error {
	request := object{"query": isRecord, "stored_fields": "_none_", "docvalue_fields": []string{"order"}}
	for page, err := range s.scroll(ctx, ix.Name, request, "fields") {
		if err != nil {
			return err
		}
		for _, m := range page {
			order := strings.Join(m.Fields.Order, "")
			t, id, ok := layout.SplitOrder(order)
			if !ok {
				return fmt.Errorf("a document of %s is not a log record: its order is %.100q", ix.Name, order)
			}
			if err := take(id, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stored is a whole record as an index holds it.
type Stored struct {
	Match
	// JSON is the record, perhaps with the members that Document adds. Raw is the
	// record's original bytes.
	JSON, Raw []byte
	// Err is set if the document is damaged.
	Err error
}

// Documents yields, in pages and in no particular order, the records that an open index has when it is called. An error
// ends the sequence.
func (s *Store) Documents(ctx context.Context, ix Index) iter.Seq2[[]Stored, error] {
	return s.documents(ctx, ix.Name, isRecord)
}

// documents scrolls over ids only and fetches the sources separately, because
// the page size of a scroll cannot adapt to the size of the documents.
func (s *Store) documents(ctx context.Context, index string, query object) iter.Seq2[[]Stored, error] {
	return func(yield func([]Stored, error) bool) {
		size := firstPage
		for rest, err := range s.scroll(ctx, index, object{"query": query}, "_id") {
			for err == nil && len(rest) > 0 {
				n := min(size, len(rest))
				var page []Stored
				page, size, err = s.fetch(ctx, index, rest[:n])
				if err == nil && !yield(page, nil) {
					return
				}
				rest = rest[n:]
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// fetch returns the documents among docs that still exist, and the number of
// documents that the next call should fetch.
func (s *Store) fetch(ctx context.Context, index string, docs []Match) (page []Stored, next int, _ error) {
	ids := make([]string, len(docs))
	for i, d := range docs {
		ids[i] = d.ID
	}
	request := object{"query": object{"ids": object{"values": ids}}, "size": len(ids), "seq_no_primary_term": true}
	found, err := s.searchAll(ctx, "/"+index+wholeSearch, request)
	if err != nil {
		return nil, 0, fmt.Errorf("read the index %s: %w", index, err)
	}
	largest := 1
	for _, m := range found.Hits.Hits {
		record, raw, err := restore(m.Source)
		page = append(page, Stored{m, record, raw, err})
		largest = max(largest, len(m.Source))
	}
	return page, max(1, min(maxPage, pageBytes/largest)), nil
}

// A Replacement is a new document for a stored one. Source comes from
// [Encoder.Document].
type Replacement struct {
	Old    Stored
	ID     string
	Source []byte
}

// Replace writes each new document to the index of the old one, whose age it keeps, and then deletes the old one if its
// id differs. After an error it can be repeated. The old text stays on the server's disks until [Store.Expunge].
func (s *Store) Replace(ctx context.Context, changes []Replacement) error {
	var docs []elastic.Document
	var replaced []Match
	for _, c := range changes {
		_, stamp := cutStamp(c.Old.Source)
		docs = append(docs, elastic.Document{Index: c.Old.Index, ID: c.ID, Source: withStamp(c.Source, stamp)})
		if c.ID != c.Old.ID {
			replaced = append(replaced, c.Old.Match)
		}
	}
	if err := s.client.Write(ctx, docs); err != nil {
		return fmt.Errorf("replace documents: %w", err)
	}
	return s.Remove(ctx, replaced)
}

// Expunge makes the server rewrite the files of an open index without its
// deleted and replaced documents, and returns once none is left. That takes
// half a minute or more, because the server keeps them until every replica has
// applied the deletion.
func (s *Store) Expunge(ctx context.Context, ix Index) (err error) {
	const allowed = "index.merge.policy.expunge_deletes_allowed" // the percentage of deleted documents that a merge may leave
	var settings map[string]struct{ Settings map[string]any }
	path := "/" + ix.Name + "/_settings"
	if err := s.client.Do(ctx, http.MethodGet, path+"/"+allowed+"?flat_settings", nil, &settings); err != nil {
		return fmt.Errorf("expunge the index %s: %w", ix.Name, err)
	}
	defer func() {
		before := object{allowed: settings[ix.Name].Settings[allowed]}
		if err = errors.Join(err, s.command(context.WithoutCancel(ctx), http.MethodPut, path, before)); err != nil {
			err = fmt.Errorf("expunge the index %s: %w", ix.Name, err)
		}
	}()
	if err := s.command(ctx, http.MethodPut, path, object{allowed: 0}); err != nil {
		return err
	}
	backoff := wait.Backoff{First: 5 * time.Second, Max: 5 * time.Second, Timeout: time.Hour}
	_, err = wait.Retry(ctx, backoff, func() (struct{}, error) { return struct{}{}, s.mergeDeleted(ctx, ix.Name) })
	return err
}

// mergeDeleted forces a merge, and fails if deleted documents remain. A merge that outlasts its request continues on
// the server, and a later call finds it done. Only a request that the server rejects is a permanent error.
func (s *Store) mergeDeleted(ctx context.Context, index string) error {
	var stats struct {
		Shards struct{ Failed int } `json:"_shards"`
		All    struct {
			Total struct{ Docs struct{ Deleted int64 } }
		} `json:"_all"`
	}
	var err error
	// The last two steps release the old segment files and the translog.
	for _, step := range []string{"_refresh", "_flush?force", "_forcemerge?only_expunge_deletes", "_refresh", "_flush?force"} {
		if err == nil {
			err = s.client.Do(ctx, http.MethodPost, "/"+index+"/"+step, nil, nil)
		}
	}
	if err == nil {
		err = s.client.Do(ctx, http.MethodGet, "/"+index+"/_stats/docs", nil, &stats)
	}
	switch left := stats.All.Total.Docs.Deleted; {
	case status(err)/100 == 4 && status(err) != http.StatusTooManyRequests:
		return wait.Permanent(err)
	case err == nil && (left > 0 || stats.Shards.Failed > 0):
		return fmt.Errorf("the server still keeps %d deleted documents: a replica may be offline, or a pipeline is "+
			"replacing documents", left)
	}
	return err
}
