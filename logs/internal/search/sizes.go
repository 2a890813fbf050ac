package search

import (
	"context"
	"fmt"
	"net/http"
)

// Size is what an open index holds, without its replicas.
type Size struct {
	Records, Bytes int64
	// Complete is false if some shard did not answer, and so is not counted.
	Complete bool

	fullest int64 // the most documents in one shard, including deleted ones, which count towards its limit
}

// Sizes returns the size of each of the indices that is open, by name.
func (s *Store) Sizes(ctx context.Context, indices []Index) (map[string]Size, error) {
	const path = "/_stats/docs,store?level=shards&filter_path=indices.*.shards.*.routing.primary," +
		"indices.*.shards.*.docs,indices.*.shards.*.store"
	var stats struct {
		Indices map[string]struct {
			Shards map[string][]struct {
				Routing struct{ Primary bool }
				Docs    struct{ Count, Deleted int64 }
				Store   struct {
					Bytes int64 `json:"size_in_bytes"`
				}
			}
		}
	}
	for _, target := range targets(indices) {
		s.refresh(ctx, target)
		if err := s.client.Do(ctx, http.MethodGet, "/"+target+path, nil, &stats); err != nil { // it adds to the map
			return nil, fmt.Errorf("read the indices' sizes: %w", err)
		}
	}
	sizes := map[string]Size{}
	for _, ix := range indices {
		var size Size
		answered := 0
		for _, copies := range stats.Indices[ix.Name].Shards {
			for _, shard := range copies {
				size.fullest = max(size.fullest, shard.Docs.Count+shard.Docs.Deleted)
				if shard.Routing.Primary {
					size.Records += shard.Docs.Count
					size.Bytes += shard.Store.Bytes
					answered++
				}
			}
		}
		if !ix.Closed {
			size.Complete = answered >= ix.shards
			sizes[ix.Name] = size
		}
	}
	return sizes, nil
}
