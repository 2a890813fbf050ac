package search

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/topology"
)

// defaultMaxShardDocs is a quarter of the 2,147,483,519 documents that a shard can hold. That leaves room for what is
// written between two measurements, and for deletions, which count too.
const defaultMaxShardDocs = 1 << 29

// A sink with fewer than fewIndices indices creates one for any period within
// recentPast, so that a few old lines are stored like any others.
const (
	fewIndices = 16
	recentPast = 10 * 366 * 24 * time.Hour
)

// minRecordsForIndex returns how many records a past period needs to get an
// index of its own, given how many indices the series has. A load of old logs
// soon reaches the number. Stray timestamps do not, and because the number
// rises, even millions of them create few indices.
func minRecordsForIndex(indices int) int64 { return int64(10 + indices*indices/4) }

// A series is one task's state for writing to the indices of one stem.
type series struct {
	*Writer
	stem, system string
	view         atomic.Pointer[view]

	mu         sync.Mutex
	loaded     time.Time         // zero if the view is known to be out of date
	fills      map[string]*fill  // by index
	claimed    map[string][]int  // the inputs for which each destination has been claimed since the view was loaded
	newPeriods map[string]Period // periods whose index this task has created, until it has moved their outliers there

	warning       sync.Once   // logs the first outlier
	movedOutliers atomic.Bool // the task has moved outliers, so their index may be empty
}

// A fill says how full an index is.
type fill struct {
	full, empty bool
	written     int64 // documents that this task has written since it measured the index
}

func (s *series) load(ctx context.Context) error {
	indices, err := s.inspect(ctx, s.stem+"-*")
	if err != nil {
		return err
	}
	v := view(slices.DeleteFunc(indices, func(ix Index) bool { return ix.stem != s.stem }))
	s.view.Store(&v)
	s.loaded, s.fills, s.claimed = time.Now(), map[string]*fill{}, map[string][]int{}
	return nil
}

// invalidate makes the next write reload the view.
func (s *series) invalidate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loaded = time.Time{}
}

// A placement is a group of items with its chain, or with the reason why the
// items cannot be written.
type placement struct {
	periodGroup
	chain []Index
	err   error
}

func (p placement) destination() Index { return p.chain[len(p.chain)-1] }

// start makes the first index of a series.
func (s *series) start(ctx context.Context, groups []periodGroup) error {
	placed := s.place(ctx, groups)
	if slices.ContainsFunc(placed, func(p placement) bool { return p.err == nil || topology.IsPermanent(p.err) }) {
		return nil
	}
	return placed[0].err
}

// place finds the chain of each group, and ensures that its destination exists,
// has room and is claimed.
func (s *series) place(ctx context.Context, groups []periodGroup) []placement {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if time.Since(s.loaded) > cacheTTL {
		err = s.load(ctx)
	}
	if err == nil {
		err = s.startPeriods(ctx, groups)
	}
	destinations, docs, inputs := make([]string, len(groups)), map[string]int{}, map[string][]int{}
	for i, g := range groups {
		destinations[i] = outliers
		if s.view.Load().hasIndex(g.period) {
			destinations[i] = g.period.Name
		}
		docs[destinations[i]] += len(g.at)
		inputs[destinations[i]] = retention.Union(inputs[destinations[i]], g.inputs)
	}
	failures := map[string]error{}
	for destination, n := range docs {
		failures[destination] = err
		if err == nil {
			failures[destination] = s.prepareDestination(ctx, destination, n, inputs[destination])
		}
	}
	placed := make([]placement, len(groups))
	for i, g := range groups {
		p := placement{g, s.view.Load().chain(g.period), failures[destinations[i]]}
		if p.err == nil && len(p.chain) == 0 {
			p.err = fmt.Errorf("the indices %s-* were deleted as they were made", s.stem)
		}
		if p.err != nil {
			s.loaded = time.Time{}
		}
		placed[i] = p
	}
	return placed
}

// startPeriods creates the first index of each period that qualifies for one.
func (s *series) startPeriods(ctx context.Context, groups []periodGroup) error {
	now := time.Now()
	var past []periodGroup
	var names []string
	for _, g := range groups {
		switch {
		case s.view.Load().hasIndex(g.period):
		case g.period.current(now):
			if err := s.add(ctx, g.period, 1); err != nil {
				return err
			}
		case g.period.plausible(now):
			past, names = append(past, g), append(names, g.period.Name)
		}
	}
	if len(past) == 0 {
		return nil
	}
	waiting, err := s.countOutliers(ctx, names)
	if err != nil {
		return err
	}
	few := true
	for _, g := range past {
		v := s.view.Load()
		qualifies := waiting[g.period.Name]+int64(len(g.at)) >= minRecordsForIndex(len(*v))
		if !qualifies && few && len(*v) < fewIndices && !g.period.olderThan(recentPast, now) {
			all, err := s.resolve(ctx, s.prefix+"*")
			if err != nil {
				return err
			}
			few = len(all) < fewIndices
			qualifies = few
		}
		if !qualifies || v.hasIndex(g.period) {
			continue
		}
		err := s.add(ctx, g.period, 1)
		if status(err) == http.StatusBadRequest && len(v.parts(outliers)) > 0 {
			return nil // the cluster has no room for another index, and the records can go to the outliers
		} else if err != nil {
			return err
		}
		s.newPeriods[g.period.Name] = g.period
	}
	return nil
}

// prepareDestination readies the last part of a period for docs more documents
// from the given inputs. It adds a part if there is none or the last is full.
func (s *series) prepareDestination(ctx context.Context, period string, docs int, inputs []int) error {
	last, exists := s.view.Load().last(period)
	needsPart := !exists
	if exists && last.marked && !last.Closed {
		f, err := s.measure(ctx, last, docs)
		if err != nil {
			return err
		}
		// A life-cycle policy makes an old index read-only for good, so a new part
		// is needed. Any other write block is temporary.
		needsPart = f.full || last.readOnly && last.managed && !f.empty
	}
	if needsPart {
		p, _ := parsePeriod(period, s.Zone)
		if err := s.add(ctx, p, last.part+1); err != nil {
			return err
		}
		last, _ = s.view.Load().last(period)
	}
	switch {
	case !last.marked:
		return fmt.Errorf("the index %s was not made from this sink's template: remove it, or give the sink another index",
			last.Name)
	case last.Closed:
		return closedError(last)
	}
	return s.claim(ctx, last, inputs)
}

func closedError(ix Index) error {
	return topology.Permanent(fmt.Errorf("index %s is closed; open it, then replay the dead letter", ix.Name))
}

// add creates an index, unless another task already has, and reloads the view.
func (s *series) add(ctx context.Context, p Period, part int) error {
	a := address{s.stem, p, part}
	if err := s.create(ctx, a, s.system); err != nil {
		return err
	}
	if err := s.load(ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(*s.view.Load(), func(ix Index) bool { return ix.name() == a.name() }) {
		return fmt.Errorf("the index %s was made, but the server does not list it", a.name())
	}
	return nil
}

// measure returns how full an index is. It asks the server after the view has
// been reloaded, and again each time the task has written a sixteenth of the
// limit.
func (s *series) measure(ctx context.Context, ix Index, docs int) (*fill, error) {
	limit := cmp.Or(s.MaxShardDocs, defaultMaxShardDocs)
	f := s.fills[ix.Name]
	if f == nil || f.written > limit/16 {
		sizes, err := s.Sizes(ctx, []Index{ix})
		if status(err) == http.StatusForbidden {
			s.log.Warn("cannot tell when the index is full: give the sink's user the privilege 'monitor' on it", "index", ix.Name)
		} else if err != nil {
			return nil, err
		}
		size := sizes[ix.Name]
		f = &fill{full: size.fullest >= limit, empty: size.Complete && size.fullest == 0}
		s.fills[ix.Name] = f
	}
	f.written += int64(docs)
	return f, nil
}

func (s *series) claim(ctx context.Context, ix Index, inputs []int) error {
	before := s.claimed[ix.Name]
	wanted := retention.Union(before, inputs)
	if len(wanted) == len(before) {
		return nil
	}
	_, err := s.setClaims(ctx, ix, s.ownClaims(ix.claims, inputs))
	if err == nil {
		s.claimed[ix.Name] = wanted
	}
	return err
}
