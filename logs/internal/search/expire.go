package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// expired returns a search for the documents that have expired for every sink
// with a claim on the index, or nil if no document can have.
func (s *Spec) expired(ix Index, now time.Time) object {
	age := s.DeleteAfter
	for _, c := range s.others(ix) {
		if c.Delete <= 0 {
			return nil
		}
		age = max(age, c.Delete)
	}
	cutoff := now.Add(-age)
	old := []object{{"range": object{ageFromField: object{"lt": date(cutoff)}}}}
	if since := ix.claims[unsigned].since; !since.IsZero() && since.Before(cutoff) {
		old = append(old, object{"bool": object{"filter": isRecord, "must_not": exists(ageFromField)}})
	}
	return anyOf(old...)
}

// expire deletes the expired documents of an index whose documents age one by
// one. If all of them have expired, it deletes the index.
func (u *Upkeep) expire(ctx context.Context, name string) error {
	ix, found, err := u.index(ctx, name)
	old := u.expired(ix, time.Now())
	if !found || old == nil || !u.owns(ix) {
		return err
	}
	gone := false
	if time.Since(ix.created) >= min(u.DeleteAfter, time.Hour) { // the first records of a newer index may still be in flight
		gone, err = u.deleteIfEmpty(ctx, ix, object{"bool": object{"must_not": old}})
	}
	if err == nil && !gone && !ix.readOnly {
		err = u.removeAll(ctx, ix, old)
	}
	if err != nil && status(err) != http.StatusNotFound {
		return fmt.Errorf("delete the old records of %s: %w", ix.Name, err)
	}
	return nil
}

func (u *Upkeep) removeAll(ctx context.Context, ix Index, old object) error {
	removed := 0
	for page, err := range u.scroll(ctx, ix.Name, object{"query": old, "seq_no_primary_term": true}, "*") {
		if err == nil {
			err = u.Remove(ctx, page)
		}
		if err != nil {
			return err
		}
		removed += len(page)
	}
	if removed > 0 {
		u.log.Info("index upkeep", "action", "delete old records", "index", ix.Name, "records", removed)
	}
	return nil
}

// deleteIfEmpty deletes an index in which the search keep finds nothing. Before
// deleting, it blocks writes and searches again, so that no record can be acked
// and then deleted. A blocked writer retries, and creates the index again.
func (w *Writer) deleteIfEmpty(ctx context.Context, ix Index, keep object) (gone bool, err error) {
	isEmpty := func() (bool, error) {
		found, err := w.searchFresh(ctx, ix.Name, "", object{"size": 0, "query": keep})
		return err == nil && found.Hits.Total.Value == 0, err
	}
	if empty, err := isEmpty(); !empty {
		return false, err
	}
	defer func() {
		if !gone && !ix.readOnly {
			lift := object{"index.blocks.write": nil}
			err = errors.Join(err, w.command(context.WithoutCancel(ctx), http.MethodPut, "/"+ix.Name+"/_settings", lift))
		}
	}()
	if err := w.command(ctx, http.MethodPut, "/"+ix.Name+"/_block/write", nil); err != nil {
		return false, err
	}
	if empty, err := isEmpty(); !empty {
		return false, err
	}
	if err := w.command(ctx, http.MethodDelete, "/"+ix.Name, nil); err != nil {
		return false, err
	}
	w.log.Info("index upkeep", "action", string(deleting), "index", ix.Name)
	return true, nil
}

// MayHaveExpired reports whether DeleteAfter can have removed a record with this time, which did not arrive before the
// other. Either is zero if it is not known.
func (s *Spec) MayHaveExpired(recordTime, earliestArrival time.Time) bool {
	year, month, day := recordTime.In(s.Zone).Date()
	period, now := s.Roll.periodOfDate(year, int(month), day, s.Zone), time.Now()
	if recordTime.IsZero() || !period.plausible(now) || !earliestArrival.IsZero() && period.ahead(earliestArrival) {
		return now.Sub(earliestArrival) >= s.DeleteAfter // it ages by its arrival
	}
	return period.olderThan(s.DeleteAfter, now)
}
