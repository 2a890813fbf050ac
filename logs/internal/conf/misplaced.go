package conf

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file advises on a key that is spelt correctly, but is written one level too high or too low.

// An unknownKey is a key that its mapping does not declare.
type unknownKey struct {
	in      *Map
	key     string
	where   string
	mistake int // its index in Doc.mistakes
}

// ItemKeys notes that the given keys belong in the items of the mapping's list, in case one is written beside the list.
func (m *Map) ItemKeys(list string, keys ...string) {
	if m.listed == nil {
		m.listed = map[string]string{}
	}
	for _, key := range keys {
		m.listed[key] = list
	}
}

// failUnknown notes the mistake of an unknown key, on the assumption that it is misspelt.
func (m *Map) failUnknown(key *yaml.Node) {
	d, index := m.doc, len(m.doc.mistakes)
	v := d.value(m.path, key)
	v.Failf("unknown key %.80q: %s", key.Value, Suggest(key.Value, m.asked))
	if len(d.mistakes) > index {
		d.unknown = append(d.unknown, unknownKey{m, key.Value, v.Where(), index})
	}
}

// locateUnknownKeys replaces the advice for each unknown key that a neighbouring mapping declares. Close cannot do so,
// because the enclosing mapping has not declared all its keys by then.
func (d *Doc) locateUnknownKeys() {
	for _, u := range d.unknown {
		if place := u.in.placeOf(u.key); place != "" {
			d.mistakes[u.mistake].text = fmt.Sprintf("%s: unknown key %q: it belongs %s", u.where, u.key, place)
		}
	}
	d.unknown = nil
}

// placeOf says where near m the key is valid, or returns "".
func (m *Map) placeOf(key string) string {
	declares := func(path string) bool {
		other := m.doc.opened[path]
		return other != nil && other != m && slices.Contains(other.asked, key)
	}
	if list, ok := m.listed[key]; ok {
		return fmt.Sprintf("in an item of %s, as in %[1]s: [{%s: …}]", list, key)
	}
	for _, name := range m.asked {
		if declares(m.child(name).path) {
			return "in " + name
		}
	}
	switch parent := m.path[:max(0, strings.LastIndexByte(m.path, '.'))]; {
	case !declares(parent):
		return ""
	case parent == "":
		return "at the top level"
	default:
		return "one level up, in " + parent
	}
}
