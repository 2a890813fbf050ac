package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/retention"
)

const (
	// KeepOpen is how long an index that was opened again stays open, unless whoever opened it says otherwise.
	KeepOpen = 7 * 24 * time.Hour
	// backfill is how long an old period's index stays open after the running
	// sink has created it. Without this, indices would be closed while old logs
	// are still being loaded into them.
	backfill = 24 * time.Hour
)

// An upkeepAction is what upkeep does to one index.
type upkeepAction string

const (
	noAction  upkeepAction = ""
	deleting  upkeepAction = "delete"
	closing   upkeepAction = "close"
	reopening upkeepAction = "keep open" // it was opened with the server's own API, and lacks its aliases
)

// due returns the action that an index needs now from a sink that has been
// running since started. If the sink's ages call for an action that another
// sink's claim forbids, objection says so.
func (s *Spec) due(ix Index, started, now time.Time) (_ upkeepAction, objection error) {
	inAliases := slices.ContainsFunc(s.aliases(ix.stem), func(a string) bool { return slices.Contains(ix.aliases, a) })
	filling := !ix.created.Before(started.Truncate(time.Millisecond)) && now.Sub(ix.created) < backfill
	if ix.Period.mayDelete(s.Ages(), now) {
		if objection = s.permits(ix, now, Period.mayDelete); objection == nil {
			return deleting, nil
		}
	}
	switch own := s.owns(ix); {
	case ix.Closed && inAliases && own: // it was closed with the server's own API
		return closing, objection
	case ix.Closed:
	case ix.markClosed && own:
		return reopening, objection
	case ix.Period.olderThan(s.CloseAfter, now) && now.After(ix.OpenUntil) && !filling:
		if err := s.permits(ix, now, Period.mayClose); err != nil {
			return noAction, err
		}
		return closing, objection
	}
	return noAction, objection
}

// Upkeep applies retention to a sink's indices. It is not safe for concurrent
// use, but each of its steps is idempotent, so several tasks can each run their
// own.
type Upkeep struct {
	*Writer
	started  time.Time
	evidence map[string]originEvidence
	kept     map[string]bool // the indices for which an objection has been logged
	// Held describes an index that the last round kept because of a claim that
	// may once have been the sink's. It is nil if there was none.
	Held error
}

// NewUpkeep returns the upkeep of a sink that has been running since started.
func (w *Writer) NewUpkeep(started time.Time) *Upkeep {
	return &Upkeep{Writer: w, started: started, evidence: map[string]originEvidence{}, kept: map[string]bool{}}
}

// Round records the sink's present ages in its claims, and closes and deletes
// the indices and documents that are old enough. After a failure on one index
// it continues with the rest.
func (u *Upkeep) Round(ctx context.Context) error {
	indices, err := u.review(ctx, u.prefix+"*", u.evidence)
	u.Held = nil
	for _, ix := range indices {
		action, objection := u.due(ix, u.started, time.Now())
		if ix.agesByDocument(time.Now()) && u.DeleteAfter > 0 {
			objection = u.permits(ix, time.Now(), func(_ Period, a retention.Ages, _ time.Time) bool { return a.Delete > 0 })
		}
		if objection != nil && !u.kept[ix.Name] && (u.owns(ix) || hasKey(u.others(ix), unsigned)) {
			u.kept[ix.Name] = true
			u.log.Warn("an index is kept beyond close_after or delete_after", "index", ix.Name, "cause", objection)
		}
		if objection != nil && u.Held == nil && u.heldByFormer(ix) {
			u.Held = fmt.Errorf("the index %s is kept beyond close_after or delete_after: %w", ix.Name, objection)
		}
		if action != noAction && ctx.Err() == nil {
			err = cmp.Or(err, u.maintain(ctx, ix.name()))
		}
	}
	for _, ix := range indices { // these can take long, so they come last
		if ix.Closed || !u.owns(ix) || ctx.Err() != nil {
			continue
		}
		if ix.Period.Name == outliers {
			err = cmp.Or(err, u.seriesOf(&system{name: ix.System, stem: ix.stem}).moveAllOutliers(ctx))
		}
		if ix.agesByDocument(time.Now()) && u.DeleteAfter > 0 {
			err = cmp.Or(err, u.expire(ctx, ix.name()))
		}
	}
	return errors.Join(err, ctx.Err())
}

// maintain reads an index again and applies the action that is due. The index
// may have been opened or claimed while the round worked on others.
func (u *Upkeep) maintain(ctx context.Context, name string) error {
	ix, found, err := u.index(ctx, name)
	if !found {
		return err
	}
	action, _ := u.due(ix, u.started, time.Now())
	switch action {
	case noAction:
		return nil
	case deleting:
		err = u.command(ctx, http.MethodDelete, "/"+ix.Name, nil)
	case closing:
		err = u.close(ctx, ix)
	case reopening:
		err = u.open(ctx, ix, time.Now().Add(KeepOpen))
	}
	if err != nil && status(err) != http.StatusNotFound {
		return fmt.Errorf("%s the index %s: %w", action, ix.Name, err)
	}
	u.log.Info("index upkeep", "action", string(action), "index", ix.Name)
	return nil
}
