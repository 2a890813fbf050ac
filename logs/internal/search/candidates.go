package search

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
)

// firstYear sorts after the `order` of every record with no time, and before
// the `order` of every other record.
const firstYear = "0001"

// candidates returns a search that finds at least the records that q selects,
// and reports whether it finds only those. A user's text is only ever the value
// of a term or a phrase, so the server never reads it as query syntax.
func (q Query) candidates() (_ object, exact bool) {
	all := []object{q.timeRange()}
	exact = len(q.Texts)+len(q.Names) == 0
	for field, values := range map[string][]string{"system": q.Systems, "key": q.Keys} {
		if slices.ContainsFunc(values, func(value string) bool { return len(value) > maxKeyword }) {
			all, exact = append(all, mayEqual(field, values...)), false
		} else if len(values) > 0 {
			all = append(all, object{"terms": object{field: values}})
		}
	}
	for _, p := range q.Fields {
		all = append(all, p.candidates())
		exact = exact && p.exact() && !builtinField.MatchString(p.Name)
	}
	for _, name := range q.Names {
		if !builtinField.MatchString(name) {
			all = append(all, anyPair("prefix", Pair{Name: name}))
		}
	}
	for _, text := range q.Texts {
		all = append(all, phrase(text))
	}
	return object{"bool": object{"filter": all}}, exact
}

// match reports whether q selects a record that the search from candidates has
// found.
func (q Query) match(record []byte) bool {
	among := func(values []string, field string) bool {
		return len(values) == 0 || slices.Contains(values, gjson.GetBytes(record, field).Str)
	}
	return among(q.Systems, "system") && among(q.Keys, "key") && q.Match(record)
}

// timeRange returns the search for q's range of times. It also excludes other
// programs' documents, which have no `order`.
func (q Query) timeRange() object {
	bounds := object{"gte": firstYear}
	switch {
	case q.Undated:
		return object{"range": object{"order": object{"lt": firstYear}}}
	case q.From.IsZero() && q.To.IsZero():
		return exists("order")
	case !q.From.IsZero():
		bounds["gte"] = string(layout.AppendTime(nil, q.From))
	}
	if !q.To.IsZero() {
		bounds["lt"] = string(layout.AppendTime(nil, q.To))
	}
	return object{"range": object{"order": bounds}}
}

func (p Pair) candidates() object {
	switch inFields := anyPair("term", p); {
	case p.Name == "message": // a user's mappings may leave the message itself unindexed
		return phrase(p.Value)
	case builtinField.MatchString(p.Name):
		return anyOf(inFields, mayEqual(p.Name, p.Value))
	default:
		return inFields
	}
}

// anyPair returns a "term" or "prefix" search for the pair, under each field
// name that p.Name can stand for.
func anyPair(kind string, p Pair) object {
	var searches []object
	for _, name := range fieldNames(p.Name) {
		searches = append(searches, object{kind: object{"pairs": Pair{name, p.Value}.term()}})
	}
	return anyOf(searches...)
}

// mayEqual returns a search for the documents in which a member has one of the
// values or is not indexed. A value that is too long is not indexed.
func mayEqual(field string, values ...string) object {
	searches := []object{{"bool": object{"must_not": exists(field)}}}
	for _, value := range values {
		value = value[:min(len(value), utf8.UTFMax*maxKeyword)] // the server rejects a long term
		searches = append(searches, object{"match": object{field: object{"query": value, "lenient": true}}})
	}
	return anyOf(searches...)
}

// phrase returns a search for the documents that have the words of text next to
// each other.
func phrase(text string) object {
	const enough = 32 // words; enough to narrow the search, and within any server's limit on clauses
	words := strings.Fields(string(appendWords(nil, text)))
	if len(words) == 0 {
		return object{"match_all": object{}}
	}
	return object{"match_phrase": object{"words": strings.Join(words[:min(len(words), enough)], " ")}}
}

func anyOf(searches ...object) object { return object{"bool": object{"should": searches}} }

func exists(field string) object { return object{"exists": object{"field": field}} }
