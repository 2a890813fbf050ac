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

// On returns the Store through which a client reaches the indices that s
// describes.
func (s *Spec) On(client *elastic.Client) *Store { return &Store{s, client} }

// Index is one of the sink's indices.
type Index struct {
	// Name is the index's name on the server. It differs from the address if a
	// life-cycle policy has replaced the index with a copy, as shrinking and
	// mounting a snapshot do. The address is then an alias of the copy.
	Name string
	address
	// System is empty if the series holds every system.
	System string
	Closed bool
	// OpenUntil, if it is in the future, keeps the index from being closed for
	// its age.
	OpenUntil time.Time

	aliases []string

	// Only inspect sets the remaining fields.
	marked     bool // its mark has the pattern of the sink's naming
	created    time.Time
	shards     int
	readOnly   bool
	managed    bool // by a life-cycle policy
	markClosed bool
	version    int64
	claims     claims
}

// Indices returns the sink's indices, by name. Other sinks with the same naming may have written to them.
func (s *Store) Indices(ctx context.Context) ([]Index, error) { return s.find(ctx, s.prefix+"*") }

// index returns one of the sink's indices as it is now, by its name or by its address.
func (s *Store) index(ctx context.Context, name string) (_ Index, found bool, err error) {
	pattern := s.prefix + "*"
	if _, ok := s.split(name, s.Zone); ok {
		pattern = name + "*" // a bare name that matches nothing is an error on some servers
	}
	list, err := s.find(ctx, pattern)
	if i := slices.IndexFunc(list, func(ix Index) bool { return ix.Name == name || ix.name() == name }); i >= 0 {
		return list[i], true, nil
	}
	return Index{}, false, err
}

// change looks up the index that a user has named, and calls do with it. The
// verb is for the error.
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

// find returns the indices that have the sink's mark and an address that
// matches the pattern.
func (s *Store) find(ctx context.Context, pattern string) ([]Index, error) {
	list, err := s.inspect(ctx, pattern)
	return slices.DeleteFunc(list, func(ix Index) bool { return !ix.marked }), err
}

const openOrClosed = "?expand_wildcards=open,closed"

// A description is what the sink needs of an index's mappings and settings.
type description struct {
	Mappings struct {
		Meta       meta `json:"_meta"`
		Properties struct {
			Claims claimsMapping `json:"topo_writers"`
		}
	}
	Settings struct {
		Index struct {
			Created   int64 `json:"creation_date,string"`
			Shards    int   `json:"number_of_shards,string"`
			Blocks    struct{ Write string }
			Lifecycle struct{ Name string }
		}
	}
}

const descriptionFilter = "&filter_path=*.mappings._meta.topo,*.mappings.properties.topo_writers," +
	"*.settings.index.creation_date,*.settings.index.number_of_shards,*.settings.index.blocks.write," +
	"*.settings.index.lifecycle.name"

// inspect is like find, but also returns the indices that are named like the
// sink's and lack its mark.
//
// It reads the marks before the open or closed states, and an index is marked
// as closed only after it has been closed. So an index that is found open but
// marked as closed has been reopened: it cannot have been closed between the
// two requests.
func (s *Store) inspect(ctx context.Context, pattern string) ([]Index, error) {
	var described map[string]description
	if err := s.client.Do(ctx, http.MethodGet, "/"+pattern+openOrClosed+descriptionFilter, nil, &described); err != nil {
		return nil, fmt.Errorf("list the indices %s: %w", pattern, err)
	}
	present, err := s.resolve(ctx, pattern)
	if err != nil {
		return nil, err
	}
	var list []Index
	for _, ix := range present {
		d, known := described[ix.Name]
		if !known { // it was created between the two requests
			continue
		}
		m, settings := d.Mappings.Meta.Topo, d.Settings.Index
		ix.marked = m.Pattern == s.pattern
		if err := layout.CheckVersion(m.Version); err != nil && ix.marked {
			return nil, fmt.Errorf("the index %s was %w", ix.Name, err)
		}
		ix.System, ix.OpenUntil, ix.markClosed, ix.version = m.System, m.OpenUntil, m.Closed, m.Version
		ix.created, ix.shards = time.UnixMilli(settings.Created), settings.Shards
		ix.readOnly, ix.managed = settings.Blocks.Write == "true", settings.Lifecycle.Name != "" || ix.Name != ix.name()
		ix.claims = d.Mappings.Properties.Claims.decode()
		list = append(list, ix)
	}
	return list, nil
}

type resolution struct {
	Indices []struct {
		Name                string
		Aliases, Attributes []string
	}
	Aliases []struct {
		Name    string
		Indices []string
	}
}

// resolve returns the names, aliases and states of the indices whose addresses
// match the pattern, sorted by address. It reads no mappings, so it is cheap
// enough to call after every write.
func (s *Store) resolve(ctx context.Context, pattern string) ([]Index, error) {
	var list, renamed []Index
	listed := map[string]bool{}
	read := func(pattern string) (r resolution, _ error) {
		if err := s.client.Do(ctx, http.MethodGet, "/_resolve/index/"+pattern+openOrClosed, nil, &r); err != nil {
			return r, fmt.Errorf("list the indices %.300s: %w", pattern, err)
		}
		for _, found := range r.Indices {
			for _, name := range append([]string{found.Name}, found.Aliases...) {
				if a, ok := s.split(name, s.Zone); ok && !listed[found.Name] {
					listed[found.Name] = true
					list = append(list, Index{
						Name: found.Name, address: a, aliases: slices.Sorted(slices.Values(found.Aliases)),
						Closed: slices.Contains(found.Attributes, "closed"),
					})
				}
			}
		}
		return r, nil
	}
	first, err := read(pattern)
	if err != nil {
		return nil, err
	}
	for _, alias := range first.Aliases {
		if _, ok := s.split(alias.Name, s.Zone); ok && len(alias.Indices) == 1 && !listed[alias.Indices[0]] {
			renamed = append(renamed, Index{Name: alias.Indices[0]})
		}
	}
	for _, target := range targets(renamed) {
		if _, err := read(target); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(list, func(a, b Index) int {
		return cmp.Or(cmp.Compare(a.stem+"-"+a.Period.Name, b.stem+"-"+b.Period.Name), cmp.Compare(a.part, b.part))
	})
	return list, nil
}

// command sends a request that changes the cluster. It fails unless the reply
// is acknowledged, because a server can answer 200 without having made the
// change.
func (s *Store) command(ctx context.Context, method, path string, body any) error {
	var reply struct{ Acknowledged bool }
	err := s.client.Do(ctx, method, path, body, &reply)
	if err == nil && !reply.Acknowledged {
		return errors.New("the cluster did not confirm the change: try again")
	}
	return err
}

// status returns the HTTP status of an error from the server, or 0 for any
// other error.
func status(err error) int {
	if refusal, ok := errors.AsType[*elastic.Error](err); ok {
		return refusal.Status
	}
	return 0
}

// Size is what an open index holds, without its replicas.
type Size struct {
	Records, Bytes int64
	// Complete is false if some shard did not answer, and so is not counted.
	Complete bool

	fullest int64 // the most documents in one shard, including deleted ones, which count towards its limit
}

// Sizes returns the size of each of the indices that is open, by name.
func (s *Store) Sizes(ctx context.Context, indices []Index) (map[string]Size, error) {
	const path = "/_stats/docs,store?level=shards&filter_path=indices.*.shards.*.routing.primary," +
		"indices.*.shards.*.docs,indices.*.shards.*.store"
	var stats struct {
		Indices map[string]struct {
			Shards map[string][]struct {
				Routing struct{ Primary bool }
				Docs    struct{ Count, Deleted int64 }
				Store   struct {
					Bytes int64 `json:"size_in_bytes"`
				}
			}
		}
	}
	for _, target := range targets(indices) {
		s.refresh(ctx, target)
		if err := s.client.Do(ctx, http.MethodGet, "/"+target+path, nil, &stats); err != nil { // it adds to the map
			return nil, fmt.Errorf("read the indices' sizes: %w", err)
		}
	}
	sizes := map[string]Size{}
	for _, ix := range indices {
		var size Size
		answered := 0
		for _, copies := range stats.Indices[ix.Name].Shards {
			for _, shard := range copies {
				size.fullest = max(size.fullest, shard.Docs.Count+shard.Docs.Deleted)
				if shard.Routing.Primary {
					size.Records += shard.Docs.Count
					size.Bytes += shard.Store.Bytes
					answered++
				}
			}
		}
		if !ix.Closed {
			size.Complete = answered >= ix.shards
			sizes[ix.Name] = size
		}
	}
	return sizes, nil
}
