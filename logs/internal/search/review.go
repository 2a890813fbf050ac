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
	// Possible means that nothing speaks for or against it, as when records have come through another pipeline.
	Possible Evidence = iota
	Own
	Foreign
)

// A finding is what the origins of an index's records say. Both are false for a closed index.
type finding struct {
	own, foreign bool
	inputs       []int // those of the sink that may have given the records
}

// review brings the sink's claims up to date on the indices that a pattern matches, and returns those indices.
// A failure on one does not spare the others. Findings, if not nil, is kept from one call to the next, since to make a
// finding reads the whole index.
//
// It also settles who wrote an index before it had claims. The sink takes the place of those writers if the records'
// origins are its own. If they say nothing, it does so in a series that it writes to and where nothing speaks against it.
// If only some are its own, it adds its claim, and the index is kept.
func (s *Store) review(ctx context.Context, pattern string, findings map[string]finding) ([]Index, error) {
	indices, err := s.find(ctx, pattern)
	if findings == nil {
		findings = map[string]finding{}
	}
	series := map[string]finding{}
	for _, ix := range indices {
		first, predates := ix.claims[unsigned]
		settled := !predates || first.released && s.owns(ix)
		if !settled && !ix.Closed && !hasKey(findings, ix.Name) {
			f, failure := s.examine(ctx, ix)
			if failure != nil {
				err, series[ix.stem] = cmp.Or(err, failure), finding{foreign: true}
				continue
			}
			findings[ix.Name] = f
		}
		f, all := findings[ix.Name], series[ix.stem]
		series[ix.stem] = finding{own: all.own || f.own || s.owns(ix), foreign: all.foreign || f.foreign}
	}
	for i, ix := range indices {
		f := findings[ix.Name]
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
func (s *Store) examine(ctx context.Context, ix Index) (f finding, _ error) {
	request := object{"size": 0, "aggs": object{
		"topics": termCounts("origin.topic", maxMatches), "files": termCounts("origin.file", maxMatches),
	}}
	found, err := s.askFresh(ctx, ix.Name, "", request)
	if err != nil {
		return f, fmt.Errorf("find out who wrote the index %s: %w", ix.Name, err)
	}
	system := cmp.Or(ix.System, s.Catchall)
	note := func(e Evidence, inputs []int) {
		f = finding{f.own || e == Own, f.foreign || e == Foreign, retention.Union(f.inputs, inputs)}
	}
	for _, topic := range found.Aggregations["topics"].Buckets {
		note(s.Owner.Reads(system, topic.Key, ""))
	}
	for _, file := range found.Aggregations["files"].Buckets {
		note(s.Owner.Reads(system, "", file.Key))
	}
	return f, nil
}
