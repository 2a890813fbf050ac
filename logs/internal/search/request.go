package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// A reply is the server's answer to a search whose hits are of type H.
type reply[H any] struct {
	Scroll   string `json:"_scroll_id"`
	TimedOut bool   `json:"timed_out"`
	Shards   shards `json:"_shards"`
	Hits     struct {
		Total struct{ Value int64 }
		Hits  []H
	}
	Aggregations map[string]struct {
		Buckets []struct {
			Key   string
			Count int64 `json:"doc_count"`
		}
	}
}

// A Match is a document that a search found, with the members that the search asked for.
type Match struct {
	Index  string          `json:"_index"`
	ID     string          `json:"_id"`
	SeqNo  int64           `json:"_seq_no"`
	Term   int64           `json:"_primary_term"`
	Source json.RawMessage `json:"_source"`
	Fields struct{ Order []string }
}

// searchReply is the answer to a user's query, which is sorted by text. A scroll is sorted by numbers, so Match itself
// has no Sort.
type searchReply = reply[struct {
	Match
	Sort []string
}]

// termCounts returns the aggregation that counts the documents for each of the commonest values of a field.
func termCounts(field string, size int) object {
	return object{"terms": object{"field": field, "size": size}}
}

// shards says which of a search's shards answered.
type shards struct {
	Total, Successful, Failed int
	Failures                  []struct {
		Index  string
		Reason struct{ Type, Reason string }
	}
}

// err returns nil if all the shards of a list of indices answered.
func (s shards) err(target string) error {
	if s.Successful >= s.Total {
		return nil
	}
	cause := fmt.Sprintf("some of %.300s are not available", target)
	if len(s.Failures) > 0 {
		f := s.Failures[0]
		cause = fmt.Sprintf("index %s: %s %.300s", f.Index, f.Reason.Type, f.Reason.Reason)
	}
	return fmt.Errorf("%d of %d shards did not answer: %s", s.Total-s.Successful, s.Total, cause)
}

// search runs a search, and retries briefly while shards are starting, as a new index's shards are. After that it
// returns what the other shards found, and records the missed shards in s.Failed. It fails if no shard answers.
func (s *Selection) search(ctx context.Context, target string, request object) (searchReply, error) {
	path, tries := "/"+target+"/_search?allow_partial_search_results=true", 0
	backoff := wait.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second, Jitter: 0.5, Tries: s.maxTries}
	return wait.Retry(ctx, backoff, func() (reply searchReply, _ error) {
		tries++
		err := s.store.client.Do(ctx, http.MethodPost, path, request, &reply)
		switch code := status(err); {
		case code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests:
			return reply, err
		case err != nil:
			return reply, wait.Permanent(err)
		case reply.TimedOut:
			return reply, wait.Permanent(errors.New("the server's time limit for a search ran out: narrow the query"))
		}
		missed := reply.Shards.err(target)
		if missed == nil || s.Failed[target] != nil {
			return reply, nil
		}
		if tries < s.maxTries {
			return reply, missed
		}
		s.Failed[target] = missed
		return reply, nil
	})
}
