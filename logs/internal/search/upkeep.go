package search

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	nothing  chore = ""
	deleting chore = "delete"
	closing  chore = "close"
	adopting chore = "keep open" // it was opened with the server's own API, and lacks its aliases
)

// due returns what an index needs now, from a sink that has been running since started.
func (s *Spec) due(ix Index, started, now time.Time) chore {
	inAliases := slices.ContainsFunc(s.aliases(ix.stem), func(a string) bool { return slices.Contains(ix.aliases, a) })
	filling := !ix.created.Before(started.Truncate(time.Millisecond)) && now.Sub(ix.created) < backfill
	switch {
	case ix.Period.olderThan(s.DeleteAfter, now):
		return deleting
	case ix.Closed && inAliases: // it was closed with the server's own API
		return closing
	case ix.Closed:
		return nothing
	case ix.markClosed:
		return adopting
	case ix.Period.olderThan(s.CloseAfter, now) && now.After(ix.OpenUntil) && !filling:
		return closing
	}
	return nothing
}

// Upkeep closes and deletes the indices that are old enough, for a sink that has been running since started. A failure
// on one index does not spare the others. Each step can be repeated, so several rounds can run at once.
func (s *Store) Upkeep(ctx context.Context, started time.Time, log *slog.Logger) error {
	indices, err := s.Indices(ctx)
	for _, ix := range indices {
		if ctx.Err() == nil && s.due(ix, started, time.Now()) != nothing {
			if failure := s.tend(ctx, ix.Name, started, log); err == nil {
				err = failure
			}
		}
	}
	return errors.Join(err, ctx.Err())
}

// tend looks at the index afresh, since an operator may have opened it while the round dealt with others.
func (s *Store) tend(ctx context.Context, name string, started time.Time, log *slog.Logger) error {
	ix, found, err := s.index(ctx, name)
	if !found {
		return err
	}
	job := s.due(ix, started, time.Now())
	switch job {
	case nothing:
		return nil
	case deleting:
		err = s.command(ctx, http.MethodDelete, "/"+name, nil)
	case closing:
		err = s.close(ctx, ix)
	case adopting:
		err = s.open(ctx, ix, time.Now().Add(KeepOpen))
	}
	if err != nil && status(err) != http.StatusNotFound {
		return fmt.Errorf("%s the index %s: %w", job, name, err)
	}
	log.Info("index upkeep", "action", string(job), "index", name)
	return nil
}
