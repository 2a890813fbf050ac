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

// A sink with fewer than fewIndices gives an index to any period since recentPast, so that a few old lines are kept as
// any others are.
const (
	fewIndices = 16
	recentPast = 10 * 366 * 24 * time.Hour
)

// recordsToEarn is how many records a past period needs for an index of its own, in a series that has so many indices.
// Old logs soon have them. Stray times do not, and because the number rises, even millions make few indices.
func recordsToEarn(indices int) int64 { return int64(10 + indices*indices/4) }

// A series is the indices of one stem, as one task writes to them.
type series struct {
	*Writer
	stem, system string
	view         atomic.Pointer[view]

	mu      sync.Mutex
	loaded  time.Time         // zero if the view is known to be out of date
	fills   map[string]*fill  // by index
	claimed map[string][]int  // the inputs for which each home has been claimed since the view was loaded
	earned  map[string]Period // periods whose indices this task has made, until it has moved their outliers there

	warning  sync.Once   // about outliers
	gathered atomic.Bool // the task has moved outliers, and may have left none
}

// A fill says how full an index is.
type fill struct {
	full, empty bool
	written     int64 // by this task, since it was measured
}

func newSeries(w *Writer, stem, system string) *series {
	s := &series{Writer: w, stem: stem, system: system, earned: map[string]Period{}}
	s.view.Store(new(view))
	return s
}

func (s *series) load(ctx context.Context) error {
	indices, err := s.survey(ctx, s.stem+"-*")
	if err != nil {
		return err
	}
	v := view(slices.DeleteFunc(indices, func(ix Index) bool { return ix.stem != s.stem }))
	s.view.Store(&v)
	s.loaded, s.fills, s.claimed = time.Now(), map[string]*fill{}, map[string][]int{}
	return nil
}

// distrust has the view read again before the next write.
func (s *series) distrust() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loaded = time.Time{}
}

// A placement is a share with its chain, or with the reason why it cannot be written.
type placement struct {
	share
	chain []Index
	err   error
}

func (p placement) home() Index { return p.chain[len(p.chain)-1] }

// start makes the first index of a series.
func (s *series) start(ctx context.Context, shares []share) error {
	placed := s.place(ctx, shares)
	if slices.ContainsFunc(placed, func(p placement) bool { return p.err == nil || topology.IsPermanent(p.err) }) {
		return nil
	}
	return placed[0].err
}

// place finds the chain of each share, and sees to it that its home exists, has room, and is claimed.
func (s *series) place(ctx context.Context, shares []share) []placement {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if time.Since(s.loaded) > trust {
		err = s.load(ctx)
	}
	if err == nil {
		err = s.startPeriods(ctx, shares)
	}
	homes, docs, inputs := make([]string, len(shares)), map[string]int{}, map[string][]int{}
	for i, sh := range shares {
		homes[i] = outliers
		if s.view.Load().hasIndex(sh.period) {
			homes[i] = sh.period.Name
		}
		docs[homes[i]] += len(sh.at)
		inputs[homes[i]] = retention.Union(inputs[homes[i]], sh.inputs)
	}
	failures := map[string]error{}
	for home, n := range docs {
		failures[home] = err
		if err == nil {
			failures[home] = s.prepareHome(ctx, home, n, inputs[home])
		}
	}
	placed := make([]placement, len(shares))
	for i, sh := range shares {
		p := placement{sh, s.view.Load().chain(sh.period), failures[homes[i]]}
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

// startPeriods makes the first index of each period that should have one.
func (s *series) startPeriods(ctx context.Context, shares []share) error {
	now := time.Now()
	var past []share
	var names []string
	for _, sh := range shares {
		switch {
		case s.view.Load().hasIndex(sh.period):
		case sh.period.current(now):
			if err := s.add(ctx, sh.period, 1); err != nil {
				return err
			}
		case sh.period.plausible(now):
			past, names = append(past, sh), append(names, sh.period.Name)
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
	for _, sh := range past {
		v := s.view.Load()
		earned := waiting[sh.period.Name]+int64(len(sh.at)) >= recordsToEarn(len(*v))
		if !earned && few && len(*v) < fewIndices && !sh.period.olderThan(recentPast, now) {
			all, err := s.resolve(ctx, s.prefix+"*")
			if err != nil {
				return err
			}
			few = len(all) < fewIndices
			earned = few
		}
		if !earned || v.hasIndex(sh.period) {
			continue
		}
		err := s.add(ctx, sh.period, 1)
		if status(err) == http.StatusBadRequest && len(v.parts(outliers)) > 0 {
			return nil // the cluster has no room for another index, and the records have a place without it
		} else if err != nil {
			return err
		}
		s.earned[sh.period.Name] = sh.period
	}
	return nil
}

// prepareHome readies the last part of a period for some more documents of some inputs.
func (s *series) prepareHome(ctx context.Context, period string, docs int, inputs []int) error {
	last, exists := s.view.Load().last(period)
	spent := !exists
	if exists && last.marked && !last.Closed {
		f, err := s.measure(ctx, last, docs)
		if err != nil {
			return err
		}
		// A life-cycle policy makes an old index read-only for good. Any other block is lifted sooner or later.
		spent = f.full || last.readOnly && last.managed && !f.empty
	}
	if spent {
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

// add makes an index, unless another task is quicker.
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

// measure counts an index's documents when the view is new, and again after each sixteenth of the limit that the task writes.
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
