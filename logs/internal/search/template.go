package search

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

// object is a JSON object in a request.
type object = map[string]any

// Spec says how a sink keeps its indices.
type Spec struct {
	Naming
	Roll Roll
	Zone *time.Location
	// CloseAfter and DeleteAfter count from the end of a period. Zero means never.
	CloseAfter, DeleteAfter time.Duration
	// MaxSystems bounds the number of series. That of Catchall is neither counted nor refused.
	MaxSystems int
	Catchall   string
	// Settings and Mappings are the user's additions to the template.
	Settings, Mappings map[string]any
	// ComposedOf names component templates. If it is empty, an index takes its
	// shards, replicas and tiers from the site's templates.
	ComposedOf []string
	// MaxShardDocs is the number of documents in a shard at which a period
	// continues in a new index. Zero means defaultMaxShardDocs.
	MaxShardDocs int64
	// Owner is the sink. It is required for writing, closing and deleting.
	Owner Owner
}

// A mark identifies a template, and each index created from it, as a sink's. It
// is stored under `_meta.topo`, because a name alone does not prove who made an
// index.
type mark struct {
	Version int64  `json:"version"` // of the mark, the mappings and the documents
	Pattern string `json:"index"`
	System  string `json:"system,omitempty"` // a label, for the systems that an index's name does not spell out
	// Closed is set once the sink has closed the index. If it is set on an open
	// index, something else has opened the index.
	Closed bool `json:"closed,omitempty"`
	// OpenUntil keeps an index that was opened again from being closed for its age.
	OpenUntil time.Time `json:"open_until,omitzero"`
}

type meta struct {
	Topo mark `json:"topo"`
}

// maxKeyword is the length of the longest key or system that is indexed. A term holds 32,766 bytes at most.
const maxKeyword = 1024

// basePriority is above the priority of the templates that come with servers
// and their integrations, which is at most 200.
const basePriority = 500

// CheckMappings rejects a user's mappings if they change something that reading
// records back depends on.
func CheckMappings(mappings map[string]any) error {
	for _, key := range []string{"_source", "_meta", "_routing", "enabled"} {
		if _, set := mappings[key]; set {
			return fmt.Errorf("the sink depends on its own %q: leave that out", key)
		}
	}
	properties, _ := mappings["properties"].(object)
	for _, name := range []string{
		"system", "key", "order", "words", "pairs", "raw", "raw_base64", "fields_json",
		ageFromField, outlierField, periodField, claimsField,
	} {
		if _, set := properties[name]; set {
			return fmt.Errorf("the sink depends on its own mapping of %q: a record's fields are mapped under "+
				"properties.fields.properties", name)
		}
	}
	return nil
}

func templateName(stem string) string { return "topo-" + stem }

// template returns the index template of a series.
//
// Each of its patterns starts with the stem and a hyphen, so the patterns of
// two series overlap only if one stem is a prefix of the other, as with
// "log-eu" and "log-eu-shop". The priority grows with the stem's length. Two
// such templates therefore never tie, which the server would reject, and the
// longer stem wins.
func (s *Spec) template(stem, system string) object {
	var patterns []string
	for _, period := range []string{string(All), undated, outliers} {
		patterns = append(patterns, stem+"-"+period, stem+"-"+period+"_*")
	}
	for digit := range 10 {
		patterns = append(patterns, fmt.Sprintf("%s-%d*", stem, digit))
	}
	contents := s.contents(stem, system)
	template := object{
		"index_patterns": patterns, "priority": basePriority + len(stem), "_meta": s.newMark(system), "template": contents,
	}
	if len(s.ComposedOf) > 0 {
		template["composed_of"] = s.ComposedOf
	}
	// The server returns a template in a form of its own, so a checksum shows
	// whether the installed template is up to date.
	text, _ := json.Marshal(template) // the user's parts have been checked to be JSON
	template["version"] = int64(crc32.ChecksumIEEE(text) >> 1)
	return template
}

func (s *Spec) newMark(system string) meta {
	return meta{mark{Version: layout.Version, Pattern: s.pattern, System: system}}
}

// contents returns the aliases, settings and mappings of a new index.
func (s *Spec) contents(stem, system string) object {
	aliases := object{}
	for _, alias := range s.aliases(stem) {
		aliases[alias] = object{}
	}
	keyword := object{"type": "keyword", "ignore_above": maxKeyword}
	unindexed := object{"type": "object", "enabled": false}
	mappings := object{
		"_meta":   s.newMark(system),
		"dynamic": false,
		"properties": merged(stampMappings, object{
			"id":      keyword,
			"system":  keyword,
			"key":     keyword,
			"time":    object{"type": "date"},
			"message": object{"type": "text"},
			"fields":  object{"type": "object", "dynamic": false},
			"origin": object{"properties": object{
				"host": keyword, "file": keyword, "topic": keyword, "key": keyword, "key_base64": keyword,
				"partition": object{"type": "integer"}, "offset": object{"type": "long"},
			}},
			"order":       object{"type": "keyword"},
			"words":       object{"type": "text", "analyzer": "whitespace", "norms": false},
			"pairs":       object{"type": "keyword", "doc_values": false},
			"raw":         unindexed,
			"raw_base64":  unindexed,
			"fields_json": unindexed,
		}),
	}
	return object{"aliases": aliases, "settings": merged(object{}, s.Settings), "mappings": merged(mappings, s.Mappings)}
}

// merged returns base overlaid with more, and changes neither. If more gives a
// field another type, the field keeps nothing of its old mapping, because the
// new type may not accept the old parameters.
func merged(base, more object) object {
	if kind, typed := more["type"].(string); typed && base["type"] != nil && base["type"] != kind {
		return more
	}
	result := maps.Clone(base)
	for key, value := range more {
		old, wasObject := base[key].(object)
		if inner, isObject := value.(object); wasObject && isObject {
			value = merged(old, inner)
		}
		result[key] = value
	}
	return result
}

// install installs or updates a series' template. It fails if a template of
// that name is not the sink's.
func (s *Store) install(ctx context.Context, stem, system string) error {
	path := "/_index_template/" + templateName(stem)
	var found templateList
	if err := s.client.Do(ctx, http.MethodGet, path, nil, &found); err != nil && status(err) != http.StatusNotFound {
		return fmt.Errorf("read the template %s: %w", templateName(stem), err)
	}
	template := s.template(stem, system)
	for _, t := range found.Templates {
		if t.Body.Meta.Topo.Pattern != s.pattern {
			return fmt.Errorf("the template %s exists and is not this sink's: give the sink another index",
				templateName(stem))
		}
		if err := layout.CheckVersion(t.Body.Meta.Topo.Version); err != nil {
			return fmt.Errorf("the template %s was %w", templateName(stem), err)
		}
		if t.Body.Version == template["version"] {
			return nil
		}
	}
	if err := s.client.Do(ctx, http.MethodPut, path, template, nil); err != nil {
		return fmt.Errorf("install the template %s: %w", templateName(stem), err)
	}
	return nil
}

// Check asks the server to validate the sink's template with the user's
// settings and mappings. It changes nothing.
func (s *Store) Check(ctx context.Context) error {
	stem := s.stem(s.Catchall)
	path := "/_index_template/_simulate/" + templateName(stem)
	err := s.client.Do(ctx, http.MethodPost, path, s.template(stem, s.Catchall), nil)
	if err != nil && status(err) != http.StatusForbidden { // the sink can do without a template
		return fmt.Errorf("the server would refuse the sink's template: %w", err)
	}
	return nil
}
