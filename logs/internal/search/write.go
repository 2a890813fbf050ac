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
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/topology"
)

// store writes the items of one series, and records their results in the batch.
func (s *series) store(ctx context.Context, b *batch, at []int) {
	s.writeUntilStable(ctx, b, b.periodsOf(at))
	s.mu.Lock()
	newPeriods := slices.Collect(maps.Values(s.newPeriods))
	clear(s.newPeriods)
	s.mu.Unlock()
	for _, p := range newPeriods {
		s.movedOutliers.Store(true)
		if err := s.moveOutliers(ctx, p); err != nil {
			s.log.Warn("records stay among the outliers until the next round of upkeep", "error", err)
		}
	}
}

// writeUntilStable leaves each item in its destination and in no other index.
//
// It writes first, and then confirms that the chain has not changed. If it has
// not, any task that later uses a longer chain will find these documents and
// remove them. If it has, such a task may have searched before this write, so
// the items are written again with the new chain. An item whose write is
// interrupted is not acked, and its replay finishes the work.
func (s *series) writeUntilStable(ctx context.Context, b *batch, groups []periodGroup) {
	const maxRounds = 8
	for round := 1; len(groups) > 0; round++ {
		var placed []placement
		for _, p := range s.place(ctx, groups) {
			if p.err == nil && round > maxRounds {
				p.err = fmt.Errorf("the indices %s-* keep changing", s.stem)
			}
			b.fail(p.err, p.at...)
			if p.err == nil {
				placed = append(placed, p)
			}
		}
		groups = nil
		// Upkeep may have deleted such a destination, and a write would recreate it
		// with no claim.
		if slices.ContainsFunc(placed, func(p placement) bool { return p.destination().agesByDocument(time.Now()) }) {
			placed, groups = s.confirm(ctx, b, placed)
		}
		for _, alike := range groupBy(placed, func(p placement) string { return fingerprint(p.chain) }) {
			s.write(ctx, b, alike)
		}
		_, changed := s.confirm(ctx, b, slices.DeleteFunc(placed, func(p placement) bool { return !b.anyStored(p.at) }))
		groups = append(groups, changed...)
		if len(groups) > 0 || slices.ContainsFunc(b.errs, topology.IsUnavailable) {
			s.invalidate()
		}
	}
}

// confirm splits placements into those whose chains have not changed on the
// server, and the rest. If the request fails, it fails all their items.
func (s *series) confirm(ctx context.Context, b *batch, placed []placement) (same []placement, changed []periodGroup) {
	if len(placed) == 0 {
		return nil, nil
	}
	pattern := s.stem + "-*"
	if len(placed) == 1 { // only these indices can be in its chain
		pattern = s.stem + "-" + placed[0].period.Name + "*," + s.stem + "-" + outliers + "*"
	}
	indices, err := s.resolve(ctx, pattern)
	present := view(slices.DeleteFunc(indices, func(ix Index) bool { return ix.stem != s.stem }))
	for _, p := range placed {
		switch {
		case err != nil:
			b.fail(err, p.at...)
		case fingerprint(present.chain(p.period)) == fingerprint(p.chain):
			same = append(same, p)
		default:
			changed = append(changed, p.periodGroup)
		}
	}
	return same, changed
}

// fingerprint returns a text by which two chains can be compared. It includes
// the aliases, because an index that a write has recreated without the template
// has none.
func fingerprint(chain []Index) (text string) {
	for _, ix := range chain {
		text += fmt.Sprintln(ix.Name, ix.Closed, ix.aliases)
	}
	return text
}

// write writes the items of placements that share a chain to its destination,
// and removes them from the chain's other indices.
func (s *series) write(ctx context.Context, b *batch, placed []placement) {
	destination := placed[0].destination()
	var at []int
	for _, p := range placed {
		at = append(at, p.at...)
	}
	fixed, movable, err := earlierIndices(placed[0].chain)
	var kept []Match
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
		stamp := destination.stamp(p.period, now)
		for _, i := range p.at {
			if it := &b.items[i]; !stays[it.ID] {
				docs = append(docs, elastic.Document{Index: destination.Name, ID: it.ID, Source: withStamp(it.Source, stamp)})
				sent = append(sent, i)
			}
		}
		if destination.Period.Name == outliers {
			s.warning.Do(func() {
				s.log.Warn("records with implausible times, or too few to give their period an index, are kept as outliers",
					"index", destination.Name, "time", b.items[p.at[0]].time)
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
		err = s.removeOldCopies(ctx, older, movable, destination)
	}
	b.fail(err, stored...)
}

// earlierIndices splits the indices before a chain's destination into the
// read-only ones, where a document must stay, and the ones that a document can
// be removed from.
func earlierIndices(chain []Index) (fixed, movable []Index, _ error) {
	for _, ix := range chain[:len(chain)-1] {
		switch {
		case !ix.marked:
		case ix.Closed && ix.Period.Name == outliers: // it must not stop the whole series; upkeep moves its records later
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

// lookUp returns the documents in the indices that have the ids of the items at
// the given positions.
func (s *series) lookUp(ctx context.Context, indices []Index, b *batch, at []int) (all []Match, _ error) {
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
		found, err := s.searchFresh(ctx, target, parameters, request)
		if err != nil {
			return nil, fmt.Errorf("look for earlier copies of records in %.300s: %w", target, err)
		}
		all = append(all, found.Hits.Hits...)
	}
	return all, nil
}

// itemsQuery returns a search for the items' ids. It includes their range of
// times, so that the server can skip the parts that hold only other times.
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

// removeOldCopies deletes from earlier indices the documents that are now in
// destination. Any sink may have written the old copies, so the claims on those
// indices are copied to destination first.
func (s *series) removeOldCopies(ctx context.Context, docs []Match, from []Index, destination Index) error {
	if len(docs) == 0 {
		return nil
	}
	changes := claims{}
	for _, ix := range from {
		if !slices.ContainsFunc(docs, func(m Match) bool { return m.Index == ix.Name }) {
			continue
		}
		now, _, err := s.index(ctx, ix.name()) // it may have been claimed since the view was loaded
		if err != nil {
			return err
		}
		for name, c := range now.claims {
			if there, ok := destination.claims[name]; !c.released && (!ok || there.released) {
				changes[name] = c
			}
		}
	}
	if _, err := s.setClaims(ctx, destination, changes); err != nil {
		return err
	}
	s.refresh(ctx, destination.Name) // so that a search always finds at least one copy
	return s.Remove(ctx, docs)
}

// A batch holds the items of one call of Write, and their results. Functions
// refer to items by their positions in the batch, in rising order.
type batch struct {
	items []Item
	errs  bolt.ItemErrors // nil until something fails
}

func (b *batch) all() []int {
	at := make([]int, len(b.items))
	for i := range at {
		at[i] = i
	}
	return at
}

// fail records err as the result of the items at the given positions. An error
// that is not marked permanent counts as an outage, so those items are retried.
func (b *batch) fail(err error, at ...int) {
	if err == nil && b.errs == nil {
		return
	}
	if b.errs == nil {
		b.errs = make(bolt.ItemErrors, len(b.items))
	}
	if !topology.IsPermanent(err) {
		err = topology.Unavailable(err)
	}
	for _, i := range at {
		b.errs[i] = err
	}
}

func (b *batch) failed(i int) bool { return b.errs != nil && b.errs[i] != nil }

func (b *batch) anyStored(at []int) bool {
	return slices.ContainsFunc(at, func(i int) bool { return !b.failed(i) })
}

// A periodGroup is the items of a batch that have the same series and period.
type periodGroup struct {
	period Period
	at     []int
	inputs []int
}

func (b *batch) periodsOf(at []int) (groups []periodGroup) {
	for _, group := range groupBy(at, func(i int) string { return b.items[i].period.Name }) {
		var inputs []int
		for _, i := range group {
			inputs = retention.Union(inputs, b.items[i].Inputs)
		}
		groups = append(groups, periodGroup{*b.items[group[0]].period, group, inputs})
	}
	return groups
}

// groupBy returns the groups in the order of their first members.
func groupBy[T any](members []T, key func(T) string) (groups [][]T) {
	if !slices.ContainsFunc(members, func(m T) bool { return key(m) != key(members[0]) }) && len(members) > 0 {
		return [][]T{members}
	}
	places := map[string]int{}
	for _, m := range members {
		place, seen := places[key(m)]
		if !seen {
			place = len(groups)
			places[key(m)], groups = place, append(groups, nil)
		}
		groups[place] = append(groups[place], m)
	}
	return groups
}
