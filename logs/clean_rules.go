package logs

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
)

// A place is the part of a record that a rule names: its system, key or message, or a field.
type place struct {
	name string
	role int // or noRole
}

const noRole = -1

// placeOf takes the name of a member that supplies a role for that role, since the member is no field any more.
func placeOf(v conf.Value, name string, p *parsing) place {
	role := slices.Index(roleNames[:], name)
	if role == noRole && name != "" {
		role = slices.Index(p.members[:], name)
	}
	if role == timeRole {
		v.Failf("a rule cannot read or set the record's time: the source's format gives it")
	}
	return place{name, role}
}

// readInput reads the `field` that a rule looks at. A misspelt one would never match, in silence. But a record can
// arrive with any field, so a name that is close to a known one is a warning, and no mistake.
func readInput(m *conf.Map, p *parsing) place {
	v := m.Get("field")
	at := placeOf(v, v.String("message"), p)
	names, _ := p.format.Names()
	known := slices.Concat(names, roleNames[:], p.addNames, p.ruleFields, ownFields)
	if mend := conf.Suggest(at.name, known); at.role == noRole && !slices.Contains(known, at.name) && len(names) > 0 &&
		strings.HasSuffix(mend, "?") {
		p.warnings = append(p.warnings, fmt.Sprintf("%s: the source's format gives no field %.80q: %s", v.Where(), at.name, mend))
	}
	return at
}

// get returns "" for a field that is missing. A name such as "meta.app" is also a path into a field that is JSON.
func (at place) get(r *Record) string {
	switch at.role {
	case systemRole:
		return r.System
	case keyRole:
		return r.Key
	case messageRole:
		return r.Message
	}
	value, found := r.Field(at.name)
	if outer, path, nested := strings.Cut(at.name, "."); !found && nested {
		object, _ := r.Field(outer)
		return fieldOf(at.name, gjson.Get(object, path)).Value
	}
	return value
}

func (at place) set(r *Record, value string, systems systemList) {
	switch at.role {
	case systemRole:
		r.System = cmp.Or(strings.TrimSpace(value), otherSystem)
		systems.apply(r)
	case keyRole:
		r.Key = value
	case messageRole:
		r.Message = value
	default:
		*r = r.WithField(at.name, value)
	}
}

func readRegexp(v conf.Value) *regexp.Regexp {
	if !v.Present() {
		return nil
	}
	pattern, err := format.Compile(strings.TrimRight(v.Verbatim(), "\n"))
	if err == nil && pattern.String() == "" {
		err = errors.New("the pattern is empty, and would match everything")
	}
	v.Check(err)
	return pattern
}

// A condition is a test of one part of a record.
type condition struct {
	at      place
	pattern *regexp.Regexp // or else
	values  []string
	not     bool
}

// conditions hold if all do.
type conditions []condition

func readConditions(v conf.Value, p *parsing) (all conditions) {
	for _, item := range v.List() {
		m := item.Map()
		c := condition{at: readInput(m, p), not: m.Get("not").Bool(false)}
		switch kind, _ := m.OneOf("matches", "equals"); kind {
		case "matches":
			c.pattern = readRegexp(m.Need(kind))
		case "equals":
			for _, value := range m.Get(kind).List() {
				c.values = append(c.values, value.Verbatim())
			}
			if c.values == nil {
				m.Failf(`equals has no value: write "" for a field that is empty or missing`)
			}
		}
		m.Close()
		all = append(all, c)
	}
	return all
}

func (all conditions) hold(r *Record) bool {
	for _, c := range all {
		value := c.at.get(r)
		if met := slices.Contains(c.values, value) || c.pattern != nil && c.pattern.MatchString(value); met == c.not {
			return false
		}
	}
	return true
}

// stateless returns the rule of a step that any number of tasks can share.
func stateless(s step) rule { return func(*conf.Env, *parser) (step, error) { return s, nil } }

func readDrop(v conf.Value, p *parsing) rule {
	when := readConditions(v, p)
	if when == nil {
		v.Failf("this would drop every record: give a condition, such as {field: level, equals: DEBUG}")
	}
	return stateless(func(r *Record) error {
		if when.hold(r) {
			return errDropped
		}
		return nil
	})
}

func readSet(m *conf.Map, p *parsing) rule {
	field := m.Need("field")
	at, value, when := placeOf(field, field.String(""), p), m.Need("value").String(""), readConditions(m.Get("when"), p)
	p.ruleFields = append(p.ruleFields, at.name)
	if m.Close(); at.role == systemRole {
		p.setSystems = append(p.setSystems, value)
	}
	return stateless(func(r *Record) error {
		if when.hold(r) {
			at.set(r, value, p.systems)
		}
		return nil
	})
}

// readExtract reads one entry of `extract`: a pattern for the message, or {field, matches}.
func readExtract(name string, v conf.Value, p *parsing) rule {
	to, from, text := placeOf(v, name, p), place{role: messageRole}, v
	if v.IsMap() {
		m := v.Map()
		from, text = readInput(m, p), m.Need("matches")
		m.Close()
	} else if !v.Present() {
		v.Failf(`a pattern is required, such as 'userId = (\d+)'`)
	}
	pattern := readRegexp(text)
	p.ruleFields = append(p.ruleFields, name)
	p.openSystem = p.openSystem || to.role == systemRole
	return stateless(func(r *Record) error {
		groups := pattern.FindStringSubmatch(from.get(r))
		if len(groups) > 1 { // or else the whole match is the value
			groups = groups[1:]
		}
		if value := cmp.Or(groups...); value != "" {
			to.set(r, value, p.systems)
		}
		return nil
	})
}
