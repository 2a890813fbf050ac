package search

import (
	"cmp"
	"context"
	"fmt"

	"github.com/topo/topo/logs/internal/retention"
)

// Evidence says whether records are a sink's.
type Evidence int

// The kinds of evidence.
const (
	// Possible means that the origins show nothing either way, as when the
	// records came through another pipeline.
	Possible Evidence = iota
	Own
	Foreign
)

// An originEvidence sums up what the origins of an index's records say about
// who wrote them. It is empty for a closed index.
type originEvidence struct {
	own, foreign bool
	inputs       []int // the sink's inputs that may have produced the records
}

// review brings the sink's claims up to date on the indices that match a
// pattern, and returns those indices. After a failure on one index it continues
// with the rest. evidence, if not nil, is a cache that the caller keeps between
// calls, because examining an index reads all of it.
//
// review also decides who wrote an index that predates claims. If all the
// records' origins are the sink's, the sink's claim replaces the unsigned
// claim. If the origins show nothing, the same happens provided that the sink
// writes to the series and no index of the series has foreign records. If only
// some origins are the sink's, the sink adds its claim beside the unsigned
// claim, which keeps the index from being deleted.
func (s *Store) review(ctx context.Context, pattern string, evidence map[string]originEvidence) ([]Index, error) {
	indices, err := s.find(ctx, pattern)
	if evidence == nil {
		evidence = map[string]originEvidence{}
	}
	series := map[string]originEvidence{}
	for _, ix := range indices {
		first, predates := ix.claims[unsigned]
		decided := !predates || first.released && s.owns(ix)
		if !decided && !ix.Closed && !hasKey(evidence, ix.Name) {
			f, failure := s.examine(ctx, ix)
			if failure != nil {
				err, series[ix.stem] = cmp.Or(err, failure), originEvidence{foreign: true}
				continue
			}
			evidence[ix.Name] = f
		}
		f, all := evidence[ix.Name], series[ix.stem]
		series[ix.stem] = originEvidence{own: all.own || f.own || s.owns(ix), foreign: all.foreign || f.foreign}
	}
	for i, ix := range indices {
		f := evidence[ix.Name]
		if !f.own && !f.foreign {
			f.own, f.foreign = series[ix.stem].own, series[ix.stem].foreign
		}
		first, predates := ix.claims[unsigned]
		if wrote := s.owns(ix) || predates && f.own; !wrote {
			continue
		}
		var inputs []int
		if predates && f.own && (!first.released || !s.owns(ix)) {
			inputs = f.inputs
			if len(inputs) == 0 {
				inputs = retention.AllInputs(s.Owner)
			}
		}
		changes := s.ownClaims(ix.claims, inputs)
		if predates && !f.foreign && !first.released {
			first.released = true
			changes[unsigned] = first
		}
		var failure error
		indices[i], failure = s.setClaims(ctx, ix, changes)
		err = cmp.Or(err, failure)
	}
	return indices, err
}

// examine looks at the commonest origins of an index's records.
func (s *Store) examine(ctx context.Context, ix Index) (f originEvidence, _ error) {
	request := object{"size": 0, "aggs": object{
		"topics": termCounts("origin.topic", maxMatches), "files": termCounts("origin.file", maxMatches),
	}}
	found, err := s.searchFresh(ctx, ix.Name, "", request)
	if err != nil {
		return f, fmt.Errorf("find out who wrote the index %s: %w", ix.Name, err)
	}
	system := cmp.Or(ix.System, s.Catchall)
	note := func(e Evidence, inputs []int) {
		f = originEvidence{f.own || e == Own, f.foreign || e == Foreign, retention.Union(f.inputs, inputs)}
	}
	for _, topic := range found.Aggregations["topics"].Buckets {
		note(s.Owner.Reads(system, topic.Key, ""))
	}
	for _, file := range found.Aggregations["files"].Buckets {
		note(s.Owner.Reads(system, "", file.Key))
	}
	return f, nil
}
