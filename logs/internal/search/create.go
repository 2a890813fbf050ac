package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/topo/topo/bolt/elastic"
)

// create creates an index explicitly. If the first write created it, a record
// could land in an index without the sink's mark, where no query looks.
//
// The request describes the whole index, so a user without the privilege to
// manage templates needs no template. The template is still installed where
// possible: it keeps other templates off the index, and it applies if a write
// recreates an index that was just deleted.
func (s *Store) create(ctx context.Context, a address, system string) error {
	contents := s.contents(a.stem, system)
	contents["mappings"] = merged(contents["mappings"].(object), s.firstClaims().mappings())
	forbidden := s.install(ctx, a.stem, system)
	switch {
	case forbidden == nil:
		delete(contents, "aliases") // the template adds them, which needs no privilege on their names
	case status(forbidden) != http.StatusForbidden:
		return forbidden
	}
	layout, err := s.siteLayout(ctx, a.name())
	if err != nil && status(err) != http.StatusForbidden {
		return fmt.Errorf("read the templates that match the index %s: %w", a.name(), err)
	}
	contents["settings"] = merged(layout, s.Settings)

	err = s.client.Do(ctx, http.MethodPut, "/"+a.name(), contents, nil)
	refusal, _ := errors.AsType[*elastic.Error](err)
	if err != nil && (refusal == nil || refusal.Type != "resource_already_exists_exception") {
		return errors.Join(fmt.Errorf("create the index %s: %w", a.name(), err), forbidden)
	}
	return nil
}

// layoutSettings holds the prefixes of the settings that an index inherits from
// the site's templates. Life-cycle policies and ingest pipelines are left out,
// because they could delete or change records.
var layoutSettings = []string{
	"number_of_shards", "number_of_replicas", "auto_expand_replicas", "routing.allocation.", "codec", "refresh_interval",
}

// siteLayout returns the shards, replicas and tiers that the site's templates
// would give an index, except for the settings that the user has set. They must
// be copied, because the server applies only the template with the highest
// priority, which is the sink's.
func (s *Store) siteLayout(ctx context.Context, index string) (object, error) {
	layout := object{}
	if len(s.ComposedOf) > 0 {
		return layout, nil
	}
	site, err := s.siteSettings(ctx, index)
	own := flattened(s.Settings)
	if hasKey(own, "number_of_replicas") {
		delete(site, "auto_expand_replicas") // it would override the user's number
	}
	for name, value := range site {
		if !hasKey(own, name) && slices.ContainsFunc(layoutSettings, func(p string) bool { return strings.HasPrefix(name, p) }) {
			layout["index."+name] = value
		}
	}
	return layout, err
}

// A templateBody is a composable or a legacy index template, as the server returns it.
type templateBody struct {
	Patterns        []string `json:"index_patterns"`
	Priority, Order int64
	Version         int64
	Meta            meta `json:"_meta"`
	DataStream      any  `json:"data_stream"`
	Settings        object
}

// A templateList is the server's list of composable templates.
type templateList struct {
	Templates []struct {
		Name string
		Body templateBody `json:"index_template"`
	} `json:"index_templates"`
}

func (t templateBody) applies(index string) bool {
	return t.Meta.Topo.Pattern == "" && t.DataStream == nil && slices.ContainsFunc(t.Patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, index) // a pattern that Match rejects has a character that our indices lack
		return matched
	})
}

// siteSettings returns the flattened settings of the matching composable
// template with the highest priority, ignoring sinks' templates. If there is
// none, it returns the merged settings of the matching legacy templates.
func (s *Store) siteSettings(ctx context.Context, index string) (object, error) {
	var composable templateList
	const wanted = "?filter_path=*.name,*.*.index_patterns,*.*.priority,*.*._meta.topo,*.*.data_stream"
	err := s.client.Do(ctx, http.MethodGet, "/_index_template"+wanted, nil, &composable)
	if err != nil && status(err) != http.StatusNotFound {
		return nil, err
	}
	best, priority := "", int64(-1)
	for _, t := range composable.Templates {
		if t.Body.applies(index) && t.Body.Priority > priority {
			best, priority = t.Name, t.Body.Priority
		}
	}
	if best != "" {
		var resolved struct{ Template templateBody }
		err := s.client.Do(ctx, http.MethodPost, "/_index_template/_simulate/"+url.PathEscape(best), nil, &resolved)
		return flattened(resolved.Template.Settings), err
	}

	var legacy map[string]templateBody
	err = s.client.Do(ctx, http.MethodGet, "/_template?filter_path=*.index_patterns,*.order,*.settings", nil, &legacy)
	settings := object{}
	for _, t := range slices.SortedFunc(maps.Values(legacy), func(a, b templateBody) int { return cmp.Compare(a.Order, b.Order) }) {
		if t.applies(index) {
			maps.Copy(settings, flattened(t.Settings))
		}
	}
	return settings, err
}

// flattened returns settings by their dotted names, without the optional "index." at the start.
func flattened(settings object) object {
	flat := object{}
	for key, value := range settings {
		inner, nested := value.(object)
		if !nested {
			flat[strings.TrimPrefix(key, "index.")] = value
		}
		for name, value := range flattened(inner) {
			flat[strings.TrimPrefix(key+"."+name, "index.")] = value
		}
	}
	return flat
}
