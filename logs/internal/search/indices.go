package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/logs/internal/layout"
)

// Store is one sink's indices on a server. It is safe for concurrent use.
//
// Names go into paths as they are: Naming allows no character that needs escaping.
type Store struct {
	*Spec
	client *elastic.Client
}

// On returns the indices that s describes, as a client finds them.
func (s *Spec) On(client *elastic.Client) *Store { return &Store{s, client} }

// Index is one of the sink's indices.
type Index struct {
	Name string
	// System is empty if the series holds every system.
	System string
	Period Period
	Closed bool
	// OpenUntil, if it lies ahead, keeps the index from being closed for its age.
	OpenUntil time.Time

	stem       string
	created    time.Time
	aliases    []string
	markClosed bool
	version    int64
}

// Indices returns the sink's indices, by name.
func (s *Store) Indices(ctx context.Context) ([]Index, error) { return s.find(ctx, s.prefix+"*") }

// index returns one of the sink's indices as it is now.
func (s *Store) index(ctx context.Context, name string) (_ Index, found bool, err error) {
	if _, _, ok := s.split(name, s.Zone); !ok {
		return Index{}, false, nil
	}
	list, err := s.find(ctx, name+"*") // a bare name that matches nothing is an error on some servers
	if i := slices.IndexFunc(list, func(ix Index) bool { return ix.Name == name }); i >= 0 {
		return list[i], true, nil
	}
	return Index{}, false, err
}

// find returns those of the sink's indices that a pattern matches.
//
// It reads the marks before the states, and an index is marked after it is closed. So an index that is found open and
// marked as closed was opened again: it is not one that somebody closed between the two requests.
func (s *Store) find(ctx context.Context, pattern string) ([]Index, error) {
	const states = "?expand_wildcards=open,closed"
	var described map[string]struct {
		Mappings struct {
			Meta meta `json:"_meta"`
		}
		Settings struct {
			Index struct {
				Created int64 `json:"creation_date,string"`
			}
		}
	}
	var resolved struct {
		Indices []struct {
			Name                string
			Aliases, Attributes []string
		}
	}
	const wanted = "&filter_path=*.mappings._meta.topo,*.settings.index.creation_date"
	err := s.client.Do(ctx, http.MethodGet, "/"+pattern+states+wanted, nil, &described)
	if err == nil {
		err = s.client.Do(ctx, http.MethodGet, "/_resolve/index/"+pattern+states, nil, &resolved)
	}
	if err != nil {
		return nil, fmt.Errorf("list the indices %s: %w", pattern, err)
	}
	var list []Index
	for _, r := range resolved.Indices {
		d := described[r.Name]
		m := d.Mappings.Meta.Topo
		if stem, period, ok := s.split(r.Name, s.Zone); ok && m.Pattern == s.pattern {
			if err := layout.CheckVersion(m.Version); err != nil {
				return nil, fmt.Errorf("the index %s was %w", r.Name, err)
			}
			list = append(list, Index{
				Name: r.Name, System: m.System, Period: period, Closed: slices.Contains(r.Attributes, "closed"),
				OpenUntil: m.OpenUntil, stem: stem, created: time.UnixMilli(d.Settings.Index.Created),
				aliases: r.Aliases, markClosed: m.Closed, version: m.Version,
			})
		}
	}
	slices.SortFunc(list, func(a, b Index) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}

// Size is what an open index holds, without its replicas.
type Size struct{ Records, Bytes int64 }

// Sizes returns the sizes of the open ones among the indices, by name.
func (s *Store) Sizes(ctx context.Context, indices []Index) (map[string]Size, error) {
	sizes := map[string]Size{}
	for _, target := range targets(indices) {
		var stats struct {
			Indices map[string]struct {
				Primaries struct {
					Docs  struct{ Count int64 }
					Store struct {
						Bytes int64 `json:"size_in_bytes"`
					}
				}
			}
		}
		s.refresh(ctx, target)
		if err := s.client.Do(ctx, http.MethodGet, "/"+target+"/_stats/docs,store", nil, &stats); err != nil {
			return nil, fmt.Errorf("read the indices' sizes: %w", err)
		}
		for name, ix := range stats.Indices {
			sizes[name] = Size{ix.Primaries.Docs.Count, ix.Primaries.Store.Bytes}
		}
	}
	return sizes, nil
}

// CloseIndex takes an index out of the aliases, and closes it. It may be closed already.
func (s *Store) CloseIndex(ctx context.Context, name string) error {
	return s.change(ctx, "close", name, s.close)
}

// OpenIndex opens an index, puts it in the aliases, and keeps it from being closed for its age until the given time.
// It may be open already.
func (s *Store) OpenIndex(ctx context.Context, name string, until time.Time) error {
	return s.change(ctx, "open", name, func(ctx context.Context, ix Index) error { return s.open(ctx, ix, until) })
}

func (s *Store) change(ctx context.Context, verb, name string, do func(context.Context, Index) error) error {
	ix, found, err := s.index(ctx, name)
	switch {
	case err != nil:
		return err
	case !found:
		return fmt.Errorf("the sink has no index %.300q", name)
	}
	if err := do(ctx, ix); err != nil {
		return fmt.Errorf("%s the index %s: %w", verb, name, err)
	}
	return nil
}

// close leaves the aliases first, because one closed index fails every search on an alias that holds it.
func (s *Store) close(ctx context.Context, ix Index) error {
	if err := s.setAliases(ctx, ix, "remove"); err != nil {
		return err
	}
	if err := s.command(ctx, http.MethodPost, "/"+ix.Name+"/_close?wait_for_active_shards=0", nil); err != nil {
		// It may have closed all the same, if only the reply was lost.
		if now, found, _ := s.index(ctx, ix.Name); found && !now.Closed {
			err = errors.Join(err, s.setAliases(ctx, now, "add"))
		}
		return err
	}
	return s.setMark(ctx, ix, mark{Closed: true})
}

// open sets the mark first, so that no round of upkeep finds the index open and free to close.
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
	if action == "remove" && status(err) == http.StatusNotFound { // somebody else was quicker
		return nil
	}
	return err
}

func (s *Store) setMark(ctx context.Context, ix Index, m mark) error {
	m.Version, m.Pattern, m.System = ix.version, s.pattern, ix.System
	return s.command(ctx, http.MethodPut, "/"+ix.Name+"/_mapping", object{"_meta": meta{m}})
}

// command makes a change, which a server may answer with 200 although it has not carried it out.
func (s *Store) command(ctx context.Context, method, path string, body any) error {
	var reply struct{ Acknowledged bool }
	err := s.client.Do(ctx, method, path, body, &reply)
	if err == nil && !reply.Acknowledged {
		return errors.New("the cluster did not confirm the change: try again")
	}
	return err
}

// status returns the HTTP status of a server's refusal, or 0 for any other error.
func status(err error) int {
	if refusal, ok := errors.AsType[*elastic.Error](err); ok {
		return refusal.Status
	}
	return 0
}
