package search

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/topology"
)

// store gives each of a series' items its result.
func (s *series) store(ctx context.Context, b *batch, at []int) {
	s.settle(ctx, b, b.periodsOf(at))
	s.mu.Lock()
	earned := slices.Collect(maps.Values(s.earned))
	clear(s.earned)
	s.mu.Unlock()
	for _, p := range earned {
		s.gathered.Store(true)
		if err := s.gather(ctx, p); err != nil {
			s.log.Warn("records stay among the outliers until the next round of upkeep", "error", err)
		}
	}
}

// settle leaves each item in its home and in no other index.
//
// It writes first, and then confirms that the chain is still the one it took. If it is, then any task that later uses a
// longer chain will find these documents and remove them. If it is not, such a task may have looked too early, so this
// one starts again with the new chain. An item that is cut short here is not acked, and its replay finishes the work.
func (s *series) settle(ctx context.Context, b *batch, shares []share) {
	const maxRounds = 8
	for round := 1; len(shares) > 0; round++ {
		var placed []placement
		for _, p := range s.place(ctx, shares) {
			if p.err == nil && round > maxRounds {
				p.err = fmt.Errorf("the indices %s-* keep changing", s.stem)
			}
			b.fail(p.err, p.at...)
			if p.err == nil {
				placed = append(placed, p)
			}
		}
		shares = nil
		// Upkeep may have deleted such a home, and a write would make it anew with no claim.
		if slices.ContainsFunc(placed, func(p placement) bool { return p.home().agesByDocument(time.Now()) }) {
			placed, shares = s.confirm(ctx, b, placed)
		}
		for _, alike := range groupBy(placed, func(p placement) string { return fingerprint(p.chain) }) {
			s.write(ctx, b, alike)
		}
		_, changed := s.confirm(ctx, b, slices.DeleteFunc(placed, func(p placement) bool { return !b.anyStored(p.at) }))
		shares = append(shares, changed...)
		if len(shares) > 0 || slices.ContainsFunc(b.errs, topology.IsUnavailable) {
			s.distrust()
		}
	}
}

// confirm parts placements into those whose chains are still as they were, and the rest. If it cannot tell, it fails
// them all.
func (s *series) confirm(ctx context.Context, b *batch, placed []placement) (same []placement, changed []share) {
	if len(placed) == 0 {
		return nil, nil
	}
	present, err := s.present(ctx, placed)
	for _, p := range placed {
		switch {
		case err != nil:
			b.fail(err, p.at...)
		case fingerprint(present.chain(p.period)) == fingerprint(p.chain):
			same = append(same, p)
		default:
			changed = append(changed, p.share)
		}
	}
	return same, changed
}

// fingerprint has the aliases, because an index that a write has made anew without the template has none.
func fingerprint(chain []Index) (text string) {
	for _, ix := range chain {
		text += fmt.Sprintln(ix.Name, ix.Closed, ix.aliases)
	}
	return text
}

// present returns the indices of some placements' chains as they are now.
func (s *series) present(ctx context.Context, placed []placement) (*view, error) {
	pattern := s.stem + "-*"
	if len(placed) == 1 {
		pattern = s.stem + "-" + placed[0].period.Name + "*," + s.stem + "-" + outliers + "*"
	}
	indices, err := s.resolve(ctx, pattern)
	v := view(slices.DeleteFunc(indices, func(ix Index) bool { return ix.stem != s.stem }))
	return &v, err
}

// write writes the items of placements that have one chain to its home, and removes them from the rest of it.
func (s *series) write(ctx context.Context, b *batch, placed []placement) {
	home := placed[0].home()
	var at []int
	for _, p := range placed {
		at = append(at, p.at...)
	}
	fixed, movable, err := earlierIndices(placed[0].chain)
	var kept []match
	if err == nil {
		kept, err = s.lookUp(ctx, fixed, b, at)
	}
	if err != nil {
		b.fail(err, at...)
		return
	}
	stays := map[string]bool{}
	for _, m := range kept {
		stays[m.ID] = true
	}

	docs, sent, now := make([]elastic.Document, 0, len(at)), make([]int, 0, len(at)), time.Now()
	for _, p := range placed {
		stamp := home.stamp(p.period, now)
		for _, i := range p.at {
			if it := &b.items[i]; !stays[it.ID] {
				docs = append(docs, elastic.Document{Index: home.Name, ID: it.ID, Source: withStamp(it.Source, stamp)})
				sent = append(sent, i)
			}
		}
		if home.Period.Name == outliers {
			s.warning.Do(func() {
				s.log.Warn("records with implausible times, or too few to give their period an index, are kept as outliers",
					"index", home.Name, "time", b.items[p.at[0]].time)
			})
		}
	}
	results, _ := errors.AsType[bolt.ItemErrors](s.client.Write(ctx, docs))
	for n, err := range results {
		b.fail(err, sent[n])
	}

	stored := slices.DeleteFunc(sent, b.failed)
	older, err := s.lookUp(ctx, movable, b, stored)
	if err == nil {
		err = s.handOver(ctx, older, movable, home)
	}
	b.fail(err, stored...)
}

// earlierIndices parts the indices before a chain's home into those where a document must stay as it is, and those that
// it can be removed from.
func earlierIndices(chain []Index) (fixed, movable []Index, _ error) {
	for _, ix := range chain[:len(chain)-1] {
		switch {
		case !ix.marked:
		case ix.Closed && ix.Period.Name == outliers: // it must not stop the whole series, and upkeep gathers later
		case ix.Closed:
			return nil, nil, closedError(ix)
		case ix.readOnly:
			fixed = append(fixed, ix)
		default:
			movable = append(movable, ix)
		}
	}
	return fixed, movable, nil
}

// lookUp returns the documents that some indices have under the ids of some items.
func (s *series) lookUp(ctx context.Context, indices []Index, b *batch, at []int) (all []match, _ error) {
	const parameters = "&pre_filter_shard_size=1&filter_path=error,timed_out,_shards.failed,hits.total," +
		"hits.hits._index,hits.hits._id,hits.hits._seq_no,hits.hits._primary_term"
	if len(at) == 0 {
		return nil, nil
	}
	for _, target := range targets(indices) {
		request := object{
			"query": s.itemsQuery(b, at), "size": min(maxMatches, len(at)*len(indices)), "_source": false,
			"seq_no_primary_term": true, "track_total_hits": true,
		}
		found, err := s.askFresh(ctx, target, parameters, request)
		if err != nil {
			return nil, fmt.Errorf("look for earlier copies of records in %.300s: %w", target, err)
		}
		all = append(all, found.Hits.Hits...)
	}
	return all, nil
}

// itemsQuery returns a search for the items' ids. Their range of times lets the server skip the parts that were filled
// before it.
func (s *series) itemsQuery(b *batch, at []int) object {
	ids := make([]string, len(at))
	first, last := b.items[at[0]].time, b.items[at[0]].time
	for n, i := range at {
		ids[n] = b.items[i].ID
		if t := b.items[i].time; t.Before(first) {
			first = t
		} else if t.After(last) {
			last = t
		}
	}
	filter := []object{{"ids": object{"values": ids}}}
	if properties, _ := s.Mappings["properties"].(object); !first.IsZero() && properties["time"] == nil {
		filter = append(filter, object{"range": object{"time": object{"gte": date(first), "lte": date(last)}}})
	}
	return object{"bool": object{"filter": filter}}
}

// handOver removes documents that are now in home. Any sink may have written them, so all claims go along.
func (s *series) handOver(ctx context.Context, docs []match, from []Index, home Index) error {
	if len(docs) == 0 {
		return nil
	}
	changes := claims{}
	for _, ix := range from {
		if !slices.ContainsFunc(docs, func(m match) bool { return m.Index == ix.Name }) {
			continue
		}
		now, _, err := s.index(ctx, ix.name()) // it may have been claimed since the view was loaded
		if err != nil {
			return err
		}
		for name, c := range now.claims {
			if there, ok := home.claims[name]; !c.released && (!ok || there.released) {
				changes[name] = c
			}
		}
	}
	if _, err := s.setClaims(ctx, home, changes); err != nil {
		return err
	}
	s.refresh(ctx, home.Name) // so that no search finds them in neither place
	return s.remove(ctx, docs)
}
