package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/topology"
)

// movableOutliers returns the outliers indices that are the sink's, open and
// writable, so that documents can be moved out of them.
func (v *view) movableOutliers() []Index {
	return slices.DeleteFunc(v.parts(outliers), func(ix Index) bool { return !ix.marked || ix.Closed || ix.readOnly })
}

// countOutliers returns, for each of the named periods, how many outliers would
// move to the period's index if it had one.
func (s *series) countOutliers(ctx context.Context, periods []string) (map[string]int64, error) {
	counts := map[string]int64{}
	for _, ix := range s.view.Load().movableOutliers() {
		found, err := s.searchFresh(ctx, ix.Name, "", object{
			"size": 0, "query": object{"terms": object{periodField: periods}},
			"aggs": object{"periods": termCounts(periodField, len(periods))},
		})
		if err != nil {
			return nil, fmt.Errorf("count the records of %s: %w", ix.Name, err)
		}
		for _, period := range found.Aggregations["periods"].Buckets {
			counts[period.Key] += period.Count
		}
	}
	return counts, nil
}

// moveOutliers moves a period's outliers to the period's new index. A document
// that the index rejects stays among the outliers.
func (s *series) moveOutliers(ctx context.Context, p Period) error {
	for _, ix := range s.view.Load().movableOutliers() {
		for page, err := range s.documents(ctx, ix.Name, object{"term": object{periodField: p.Name}}) {
			if err != nil {
				return err
			}
			b := new(batch)
			for _, doc := range page {
				if t, _, ok := layout.SplitOrder(gjson.GetBytes(doc.Source, "order").Str); ok {
					source, _ := cutStamp(doc.Source)
					b.items = append(b.items, Item{ID: doc.ID, Source: source, period: &p, time: t})
				}
			}
			s.writeUntilStable(ctx, b, b.periodsOf(b.all()))
			if at := slices.IndexFunc(b.errs, topology.IsUnavailable); at >= 0 {
				return fmt.Errorf("move records out of %s: %w", ix.Name, b.errs[at])
			}
		}
	}
	return nil
}

// moveAllOutliers finishes every move of outliers that was interrupted.
func (s *series) moveAllOutliers(ctx context.Context) error {
	s.mu.Lock()
	err := s.load(ctx)
	s.mu.Unlock()
	var periods []string
	for _, ix := range *s.view.Load() {
		if ix.marked && !ix.Closed && ix.Period.dated() {
			periods = append(periods, ix.Period.Name)
		}
	}
	if err != nil || len(periods) == 0 {
		return err
	}
	waiting, err := s.countOutliers(ctx, periods)
	for name := range waiting {
		p, _ := parsePeriod(name, s.Zone)
		err = cmp.Or(err, s.moveOutliers(ctx, p))
	}
	return err
}

// Tidy deletes the outliers indices that the task has emptied, as happens when
// old logs are loaded. Call it at the end of a run: before that, the next
// period would need them again.
func (w *Writer) Tidy(ctx context.Context) error {
	w.mu.Lock()
	all := slices.Collect(maps.Values(w.series))
	w.mu.Unlock()
	for _, s := range all {
		if !s.movedOutliers.Load() {
			continue
		}
		for _, ix := range s.view.Load().movableOutliers() {
			_, err := w.deleteIfEmpty(ctx, ix, object{"match_all": object{}})
			if err != nil && status(err) != http.StatusNotFound { // not found: another task has deleted it
				return fmt.Errorf("delete the index %s if it is empty: %w", ix.Name, err)
			}
		}
	}
	return nil
}
