package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	// KeepOpen is how long an index that was opened again stays open, unless whoever opened it says otherwise.
	KeepOpen = 7 * 24 * time.Hour
	// backfill is how long an old period's index stays open after the running sink has made it. Without this, loading
	// old logs would see their indices closed under it.
	backfill = 24 * time.Hour
)

// A chore is what upkeep does to one index.
type chore string

const (
	nothing   chore = ""
	deleting  chore = "delete"
	closing   chore = "close"
	reopening chore = "keep open" // it was opened with the server's own API, and lacks its aliases
)

// due returns what an index needs now, from a sink that has been running since started. If the sink's own ages call
// for more than other sinks allow, it also returns their objection.
func (s *Spec) due(ix Index, started, now time.Time) (_ chore, objection error) {
	inAliases := slices.ContainsFunc(s.aliases(ix.stem), func(a string) bool { return slices.Contains(ix.aliases, a) })
	filling := !ix.created.Before(started.Truncate(time.Millisecond)) && now.Sub(ix.created) < backfill
	if s.ages().deletes(ix.Period, now) {
		if objection = s.permits(ix, now, ages.deletes); objection == nil {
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
		if err := s.permits(ix, now, ages.closes); err != nil {
			return nothing, err
		}
		return closing, objection
	}
	return nothing, objection
}

// Upkeep looks after a sink's indices, on one goroutine. Each step can be repeated, so several can run at once.
type Upkeep struct {
	*Writer
	started  time.Time
	findings map[string]finding
	kept     map[string]bool // the indices for which an objection has been logged
	// Held names an index that the last round kept for a claim which may once have been the sink's, or is nil.
	Held error
}

// NewUpkeep returns the upkeep of a sink that has been running since started.
func (w *Writer) NewUpkeep(started time.Time) *Upkeep {
	return &Upkeep{Writer: w, started: started, findings: map[string]finding{}, kept: map[string]bool{}}
}

// Round records the sink's present ages in its claims, and closes and deletes what is old enough. A failure on one index
// does not spare the others.
func (u *Upkeep) Round(ctx context.Context) error {
	indices, err := u.review(ctx, u.prefix+"*", u.findings)
	u.Held = nil
	for _, ix := range indices {
		job, objection := u.due(ix, u.started, time.Now())
		if ix.agesByDocument(time.Now()) && u.DeleteAfter > 0 {
			objection = u.permits(ix, time.Now(), func(a ages, _ Period, _ time.Time) bool { return a.remove > 0 })
		}
		if objection != nil && !u.kept[ix.Name] && (u.owns(ix) || hasKey(u.others(ix), unsigned)) {
			u.kept[ix.Name] = true
			u.log.Warn("an index is kept beyond close_after or delete_after", "index", ix.Name, "cause", objection)
		}
		if objection != nil && u.Held == nil && u.heldByFormer(ix) {
			u.Held = fmt.Errorf("the index %s is kept beyond close_after or delete_after: %w", ix.Name, objection)
		}
		if job != nothing && ctx.Err() == nil {
			err = cmp.Or(err, u.tend(ctx, ix.name()))
		}
	}
	for _, ix := range indices { // these can take long, so they come last
		if ix.Closed || !u.owns(ix) || ctx.Err() != nil {
			continue
		}
		if ix.Period.Name == outliers {
			err = cmp.Or(err, u.seriesOf(&system{name: ix.System, stem: ix.stem}).gatherAll(ctx))
		}
		if ix.agesByDocument(time.Now()) && u.DeleteAfter > 0 {
			err = cmp.Or(err, u.expire(ctx, ix.name()))
		}
	}
	return errors.Join(err, ctx.Err())
}

// tend looks at the index afresh, since it may have been opened or claimed while the round dealt with others.
func (u *Upkeep) tend(ctx context.Context, name string) error {
	ix, found, err := u.index(ctx, name)
	if !found {
		return err
	}
	job, _ := u.due(ix, u.started, time.Now())
	switch job {
	case nothing:
		return nil
	case deleting:
		err = u.command(ctx, http.MethodDelete, "/"+ix.Name, nil)
	case closing:
		err = u.close(ctx, ix)
	case reopening:
		err = u.open(ctx, ix, time.Now().Add(KeepOpen))
	}
	if err != nil && status(err) != http.StatusNotFound {
		return fmt.Errorf("%s the index %s: %w", job, ix.Name, err)
	}
	u.log.Info("index upkeep", "action", string(job), "index", ix.Name)
	return nil
}
