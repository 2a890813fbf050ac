package search

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

// CloseIndex takes an index out of the aliases, and closes it. It may be closed already. If another sink may have
// written to it and would keep it open, the error wraps [ErrNotOwner].
func (s *Store) CloseIndex(ctx context.Context, name string) error {
	return s.change(ctx, "close", name, func(ctx context.Context, ix Index) error {
		series, err := s.review(ctx, ix.stem+"-*", nil)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(series, func(now Index) bool { return now.Name == ix.Name }); at >= 0 {
			ix = series[at]
		}
		if err := s.permits(ix, time.Now(), Period.mayClose); err != nil {
			return err
		}
		return s.close(ctx, ix)
	})
}

// OpenIndex opens an index, puts it in the aliases, and keeps it from being closed for its age until the given time.
// It may be open already.
func (s *Store) OpenIndex(ctx context.Context, name string, until time.Time) error {
	return s.change(ctx, "open", name, func(ctx context.Context, ix Index) error { return s.open(ctx, ix, until) })
}

// close removes the index from the aliases first, because one closed index
// fails every search on an alias that holds it.
func (s *Store) close(ctx context.Context, ix Index) error {
	if err := s.setAliases(ctx, ix, "remove"); err != nil {
		return err
	}
	if err := s.command(ctx, http.MethodPost, "/"+ix.Name+"/_close?wait_for_active_shards=0", nil); err != nil {
		// The index may have closed even so, if only the reply was lost.
		if now, found, _ := s.index(ctx, ix.name()); found && !now.Closed {
			err = errors.Join(err, s.setAliases(ctx, now, "add"))
		}
		return err
	}
	return s.setMark(ctx, ix, mark{Closed: true})
}

// open sets the mark first, so that upkeep never finds the index open and free
// to be closed again.
func (s *Store) open(ctx context.Context, ix Index, until time.Time) error {
	if err := s.setMark(ctx, ix, mark{OpenUntil: until.UTC().Truncate(time.Second)}); err != nil {
		return err
	}
	if err := s.command(ctx, http.MethodPost, "/"+ix.Name+"/_open", nil); err != nil {
		return err
	}
	return s.setAliases(ctx, ix, "add")
}

// setAliases adds an index to the sink's aliases or removes it from them, in one step. Other aliases are left alone.
func (s *Store) setAliases(ctx context.Context, ix Index, action string) error {
	var actions []object
	for _, alias := range s.aliases(ix.stem) {
		if action == "add" || slices.Contains(ix.aliases, alias) {
			actions = append(actions, object{action: object{"index": ix.Name, "alias": alias}})
		}
	}
	if actions == nil {
		return nil
	}
	err := s.command(ctx, http.MethodPost, "/_aliases", object{"actions": actions})
	if action == "remove" && status(err) == http.StatusNotFound { // another task has removed it
		return nil
	}
	return err
}

func (s *Store) setMark(ctx context.Context, ix Index, m mark) error {
	m.Version, m.Pattern, m.System = ix.version, s.pattern, ix.System
	return s.command(ctx, http.MethodPut, "/"+ix.Name+"/_mapping", object{"_meta": meta{m}})
}
