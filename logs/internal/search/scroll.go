package search

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/topo/topo/bolt/elastic"
)

const (
	// wholeSearch ends the path of a search that fails unless every shard answers.
	wholeSearch = "/_search?allow_partial_search_results=false"
	// maxMatches is the most hits that a server returns in one reply by default.
	maxMatches = 10_000
)

// searchAll runs a search, and fails unless every shard answers.
func (s *Store) searchAll(ctx context.Context, path string, request object) (found reply[Match], _ error) {
	if err := s.client.Do(ctx, http.MethodPost, path, request, &found); err != nil {
		return found, err
	}
	if found.TimedOut || found.Shards.Failed > 0 {
		return found, errors.New("some shards did not answer a search: see the cluster's health")
	}
	return found, nil
}

// searchFresh is like searchAll, but refreshes the indices first, so that the
// search sees every confirmed write. A read-only user cannot refresh, and sees
// a write a second later.
func (s *Store) searchFresh(ctx context.Context, target, parameters string, request object) (reply[Match], error) {
	var refreshed reply[Match]
	err := s.client.Do(ctx, http.MethodPost, "/"+target+"/_refresh", nil, &refreshed)
	if err == nil && refreshed.Shards.Failed > 0 {
		err = errors.New("some shards could not be refreshed: see the cluster's health")
	}
	if err != nil && status(err) != http.StatusForbidden {
		return reply[Match]{}, err
	}
	return s.searchAll(ctx, "/"+target+wholeSearch+parameters, request)
}

// scroll yields pages of the documents that a search finds in a snapshot of an
// index, in no particular order. Unlike paging by a sort key, it reads each
// document once however large the index is. members is a pattern, such as "_id"
// or "*", for the members of each match to fetch.
func (s *Store) scroll(ctx context.Context, index string, request object, members string) iter.Seq2[[]Match, error] {
	const keep = "10m"
	filter := "filter_path=error,_scroll_id,timed_out,_shards.failed,hits.total,hits.hits." + members
	return func(yield func([]Match, error) bool) {
		first := merged(request, object{"size": maxMatches, "sort": "_doc", "_source": false})
		found, err := s.searchFresh(ctx, index, "&scroll="+keep+"&"+filter, first)
		id, left := found.Scroll, found.Hits.Total.Value
		defer func() { s.endScroll(ctx, id) }()
		for err == nil && len(found.Hits.Hits) > 0 {
			id, left = found.Scroll, left-int64(len(found.Hits.Hits))
			if !yield(found.Hits.Hits, nil) || left == 0 {
				return
			}
			found, err = s.searchAll(ctx, "/_search/scroll?"+filter, object{"scroll": keep, "scroll_id": id})
		}
		if err == nil && left != 0 { // a request that is sent twice skips a page
			err = fmt.Errorf("the server left out %d documents: try again", left)
		}
		if err != nil {
			yield(nil, fmt.Errorf("read the index %s: %w", index, err))
		}
	}
}

// endScroll frees a scroll. If that fails, the server frees it a little later.
func (s *Store) endScroll(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = s.client.Do(ctx, http.MethodDelete, "/_search/scroll", object{"scroll_id": id}, nil)
}

// Remove deletes documents that a search with seq_no_primary_term has found. It
// skips any document that has been written again since.
func (s *Store) Remove(ctx context.Context, docs []Match) error {
	if len(docs) == 0 {
		return nil
	}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, d := range docs {
		action := object{"_index": d.Index, "_id": d.ID, "if_seq_no": d.SeqNo, "if_primary_term": d.Term}
		_ = encoder.Encode(object{"delete": action}) // it holds strings and numbers, and goes to memory
	}
	var reply struct {
		Items []struct {
			Delete struct {
				Status int
				Error  struct{ Type, Reason string }
			}
		}
	}
	const path = "/_bulk?filter_path=error,items.*.status,items.*.error"
	if err := s.client.Do(ctx, http.MethodPost, path, lines.Bytes(), &reply); err != nil {
		return fmt.Errorf("delete documents of %s: %w", docs[0].Index, err)
	}
	if len(reply.Items) != len(docs) {
		return fmt.Errorf("delete documents of %s: the reply has %d results for %d", docs[0].Index, len(reply.Items), len(docs))
	}
	for i, item := range reply.Items {
		if d := item.Delete; d.Status != http.StatusOK && d.Status != http.StatusNotFound && d.Status != http.StatusConflict {
			refusal := &elastic.Error{Status: d.Status, Type: d.Error.Type, Reason: d.Error.Reason}
			return fmt.Errorf("delete documents of %s: %w", docs[i].Index, refusal)
		}
	}
	return nil
}
