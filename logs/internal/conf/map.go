package conf

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Map is a YAML mapping that is being read. Ask it for every key that is valid, present or not, and then close it.
type Map struct {
	Value
	keys    []*yaml.Node
	values  map[string]*yaml.Node
	asked   []string
	missing []string
	listed  map[string]string // see ItemKeys

	mistakesBefore int // in the document, when this mapping was opened
}

// Map returns v as a mapping. An absent value is an empty one.
func (v Value) Map() *Map {
	m := &Map{Value: v, values: map[string]*yaml.Node{}, mistakesBefore: len(v.doc.mistakes)}
	if v.path != "" || v.node == v.doc.root { // the absent value from OneOf has no path either
		v.doc.opened[v.path] = m
	}
	switch {
	case v.IsMap():
		m.collect(v.node, map[*yaml.Node]bool{})
	case v.Present():
		v.Failf("expected keys and values (key: value), found %s", v.describe())
	}
	return m
}

// collect adds the entries of node, and then the entries that it merges in with
// "<<". If a key repeats, the first entry wins.
func (m *Map) collect(node *yaml.Node, seen map[*yaml.Node]bool) {
	if seen[node] {
		return
	}
	seen[node] = true
	var merged []Value
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			merged = append(merged, m.doc.value(m.path, value).List()...)
			continue
		}
		if line, twice := lines[key.Value]; twice {
			m.doc.value(m.path, key).Failf("the key %.80q is already set on line %d", key.Value, line)
		}
		lines[key.Value] = key.Line
		if m.values[key.Value] == nil {
			m.keys, m.values[key.Value] = append(m.keys, key), value
		}
	}
	for _, v := range merged {
		if !v.IsMap() {
			v.Failf("only keys and values can be merged with <<, found %s", v.describe())
			continue
		}
		m.collect(v.node, seen)
	}
}

// Get declares a key and returns its value, which may be absent.
func (m *Map) Get(key string) Value {
	if !slices.Contains(m.asked, key) {
		m.asked = append(m.asked, key)
	}
	return m.child(key)
}

func (m *Map) child(key string) Value {
	v := m.doc.value(strings.TrimPrefix(m.path+"."+key, "."), m.values[key])
	if v.line == 0 {
		v.line = m.line
	}
	return v
}

// Has reports whether the key is written, even with no value. It does not declare the key.
func (m *Map) Has(key string) bool { return m.values[key] != nil }

// Need is Get for a key that must have a value.
func (m *Map) Need(key string) Value {
	v := m.Get(key)
	if !v.Present() || v.node.Kind == yaml.SequenceNode && len(v.node.Content) == 0 ||
		v.node.Kind == yaml.ScalarNode && strings.TrimSpace(v.node.Value) == "" {
		m.missing = append(m.missing, fmt.Sprintf("%q is required", key))
		v.node = nil
	}
	return v
}

// OneOf declares keys of which exactly one must be written, and returns that one, or "".
func (m *Map) OneOf(keys ...string) (string, Value) {
	var found []string
	for _, key := range keys {
		m.Get(key)
		if m.Has(key) {
			found = append(found, key)
		}
	}
	switch len(found) {
	case 0:
		m.missing = append(m.missing, "one of "+strings.Join(keys, ", ")+" is required")
	case 1:
		return found[0], m.child(found[0])
	default:
		m.child(found[1]).Failf("cannot be used with %q: keep one of them", found[0])
	}
	return "", Value{doc: m.doc}
}

// All yields the entries of a mapping whose keys the user chooses. Do not call
// Close on such a mapping.
func (m *Map) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, key := range m.keys {
			if !yield(key.Value, m.child(key.Value)) {
				return
			}
		}
	}
}

// Close reports the unknown keys or, if there are none, the missing ones: a misspelt key is one mistake, not two.
func (m *Map) Close() {
	explained := m.Present() && !m.IsMap()
	for _, key := range m.keys {
		if !slices.Contains(m.asked, key.Value) {
			m.failUnknown(key)
			explained = true
		}
	}
	if !explained {
		for _, text := range m.missing {
			m.Failf("%s", text)
		}
	}
}
