package conf

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

// Value is one position in a document. If the value is absent, its getters
// return their defaults.
type Value struct {
	doc  *Doc
	path string     // such as sources[0].kafka
	line int        // of the parent, if the value is absent
	node *yaml.Node // nil if absent or null; never an alias
}

func (d *Doc) value(path string, node *yaml.Node) Value {
	v := Value{doc: d, path: path}
	if node == nil {
		return v
	}
	v.line = node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if !isNull(node) {
		v.node = node
	}
	return v
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Present reports whether the value is written and is not null.
func (v Value) Present() bool { return v.node != nil }

// IsMap reports whether the value is a mapping.
func (v Value) IsMap() bool { return v.Present() && v.node.Kind == yaml.MappingNode }

// Where returns the file, the line and the path of the value, as the start of an error.
func (v Value) Where() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", v.doc.name, v.line, v.path), ": ")
}

// Failf notes a mistake in the value.
func (v Value) Failf(format string, args ...any) {
	if v.doc.abandoned {
		return
	}
	v.doc.mistakes = append(v.doc.mistakes, mistake{v.line, v.Where() + ": " + fmt.Sprintf(format, args...)})
}

// Check notes err, unless it is nil, as a mistake in the value.
func (v Value) Check(err error) {
	if err != nil {
		v.Failf("%v", err)
	}
}

func (v Value) describe() string {
	switch {
	case !v.Present():
		return "nothing"
	case v.node.Kind == yaml.MappingNode:
		return "keys and values"
	case v.node.Kind == yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%.80q", v.node.Value)
}

// List returns the items of a list. Any other value is a list of one.
func (v Value) List() []Value {
	if !v.Present() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []Value{v}
	}
	var items []Value
	for i, node := range v.node.Content {
		item := v.doc.value(fmt.Sprintf("%s[%d]", v.path, i), node)
		if !item.Present() {
			item.Failf("this item of the list is empty")
			continue
		}
		items = append(items, item)
	}
	return items
}

// scalar returns the value as it is written. It returns false if the value is
// absent or is not a scalar.
func (v Value) scalar() (string, bool) {
	if !v.Present() {
		return "", false
	}
	if v.node.Kind != yaml.ScalarNode {
		v.Failf("expected a single value, found %s (put text that starts with { or [ in quotes)", v.describe())
		return "", false
	}
	return v.node.Value, true
}

// Verbatim returns the value as it is written, even if it looks like a number
// or holds "${". Regular expressions are read this way, so the value counts
// towards maxPatternBytes, and is returned as "" once that is exceeded.
func (v Value) Verbatim() string {
	s, _ := v.scalar()
	if !v.withinPatternBudget(s) {
		return ""
	}
	return s
}

// Convert returns what parse makes of the value, or def if it is absent or wrong. Variables are not allowed,
// since such a setting is needed before any task runs.
func Convert[T any](v Value, def T, parse func(string) (T, error)) T {
	s, ok := v.scalar()
	if !ok {
		return def
	}
	if strings.Contains(s, "${") {
		v.Failf("this setting cannot come from a variable: write its value in place of %.80q", s)
		return def
	}
	result, err := parse(strings.TrimSpace(s))
	if err != nil {
		v.Check(err)
		return def
	}
	return result
}

// String returns the value, or def. Variables are not allowed.
func (v Value) String(def string) string {
	return Convert(v, def, func(s string) (string, error) { return s, nil })
}

// Choice returns the choice that the value names in any letter case, or def.
func (v Value) Choice(def string, choices ...string) string {
	return Convert(v, def, func(s string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(s, choice) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("unknown value %.80q: %s", s, Suggest(s, choices))
	})
}

// Int returns a whole number from low to high, or def.
func (v Value) Int(def, low, high int) int {
	return Convert(v, def, func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("expected a whole number from %d to %d, found %.80q", low, high, s)
		}
		return n, nil
	})
}

// Bool returns true for true, yes or on, false for their opposites, or def.
func (v Value) Bool(def bool) bool {
	switch v.Choice("", "true", "false", "yes", "no", "on", "off") {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	return def
}

// Size returns a number of bytes, such as 4MiB, from 1 to high, or def.
func (v Value) Size(def, high int) int {
	return Convert(v, def, func(s string) (int, error) {
		n, err := humanize.ParseBytes(s)
		if err != nil || n < 1 || n > uint64(high) {
			return 0, fmt.Errorf("expected a size such as 512KiB, up to %s, found %.80q",
				humanize.IBytes(uint64(high)), s)
		}
		return int(n), nil
	})
}

var days = regexp.MustCompile(`^(\d{1,5})[dD]`)

// Duration returns a length of time no shorter than low, such as 500ms, 12h or 180d, or def.
func (v Value) Duration(def, low time.Duration) time.Duration {
	return Convert(v, def, func(s string) (time.Duration, error) {
		var whole time.Duration
		rest := strings.ReplaceAll(s, " ", "")
		if m := days.FindStringSubmatch(rest); m != nil {
			n, _ := strconv.Atoi(m[1])
			whole, rest = time.Duration(n)*24*time.Hour, "0s"+rest[len(m[0]):]
		}
		d, err := time.ParseDuration(rest)
		if err != nil || d > math.MaxInt64-whole || whole+d < low {
			return 0, fmt.Errorf("expected a duration of %v or more, with a unit (ms, s, m, h or d), found %.80q", low, s)
		}
		return whole + d, nil
	})
}

// Object returns a mapping that is passed on to another program as JSON, or nil if it is absent or wrong.
// Variables in it are not expanded.
func (v Value) Object() map[string]any {
	v.Map()
	if !v.IsMap() {
		return nil
	}
	var object map[string]any
	if err := v.node.Decode(&object); err != nil {
		v.Check(err)
		return nil
	}
	if _, err := json.Marshal(object); err != nil {
		v.Failf("this cannot be written as JSON (put a key that is not text in quotes): %v", err)
		return nil
	}
	return object
}
