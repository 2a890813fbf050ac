package stage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/record"
)

// A place is the part of a record that a rule names: its system, key or message, a part of its origin, or a field.
type place struct {
	name   string
	role   int                         // or noRole
	origin func(*record.Origin) string // or nil
}

const noRole = -1

// originParts holds the parts of the origin by the names that the record's JSON gives them.
var originParts = map[string]func(*record.Origin) string{
	"origin.host":   func(o *record.Origin) string { return o.Host },
	"origin.file":   func(o *record.Origin) string { return o.File },
	"origin.topic":  func(o *record.Origin) string { return o.Topic },
	"origin.key":    func(o *record.Origin) string { return record.ValidText(o.Key) },
	"origin.offset": func(o *record.Origin) string { return strconv.FormatInt(o.Offset, 10) },
	"origin.partition": func(o *record.Origin) string {
		if o.Topic == "" {
			return ""
		}
		return strconv.Itoa(int(o.Partition))
	},
}

// placeOf returns the place that a rule names. The name of a member that supplies a role stands for that role, since
// such a member does not become a field.
func placeOf(v conf.Value, name string, p *Parsing) place {
	role := slices.Index(roleNames[:], name)
	if role == noRole && name != "" {
		role = slices.Index(p.members[:], name)
	}
	if role == timeRole {
		v.Failf("a rule cannot read or set the record's time: the source's format gives it")
	}
	p.ruleInputs = append(p.ruleInputs, name)
	return place{name, role, originParts[name]}
}

// readInput reads the `field` that a rule looks at. A misspelt name would silently never match. But a record can arrive
// with any field, so a name that is close to a known one gives only a warning.
func readInput(m *conf.Map, p *Parsing) place {
	v := m.Get("field")
	at := placeOf(v, v.String("message"), p)
	names, _ := p.Format.Names()
	known := slices.Concat(names, roleNames[:], p.addFields.Names, p.ruleFields, ownFields, slices.Sorted(maps.Keys(originParts)))
	if advice := conf.Suggest(at.name, known); at.role == noRole && !slices.Contains(known, at.name) &&
		(len(names) > 0 || strings.HasPrefix(at.name, "origin.")) && strings.HasSuffix(advice, "?") {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s: the source's format gives no field %.80q: %s", v.Where(), at.name, advice))
	}
	return at
}

// get returns the place's value, or "" for a field that is missing. A name such as "meta.app" is also a path into a
// field that is JSON. As in the record's JSON, "fields.level" is the field level, and "origin.file" is a part of the
// origin. A field that itself has such a name takes precedence.
func (at place) get(r *record.Record) string {
	switch at.role {
	case systemRole:
		return r.System
	case keyRole:
		return r.Key
	case messageRole:
		return r.Message
	}
	value, found := fieldAt(r, at.name)
	if name, inFields := strings.CutPrefix(at.name, "fields."); !found && inFields {
		value, _ = fieldAt(r, name)
	} else if !found && at.origin != nil {
		value = at.origin(&r.Origin)
	}
	return value
}

func fieldAt(r *record.Record, name string) (string, bool) {
	value, found := r.Field(name)
	if outer, path, nested := strings.Cut(name, "."); !found && nested {
		object, _ := r.Field(outer)
		member := gjson.Get(object, path)
		if member.Type == gjson.String {
			return member.Str, true
		}
		return member.Raw, member.Exists()
	}
	return value, found
}

func (at place) set(r *record.Record, value string, systems record.Systems) {
	switch at.role {
	case systemRole:
		r.System = cmp.Or(strings.TrimSpace(value), record.OtherSystem)
		systems.Apply(r)
	case keyRole:
		r.Key = value
	case messageRole:
		r.Message = value
	default:
		r.SetField(at.name, value)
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
	pattern *regexp.Regexp // nil if the condition has values
	values  []string
	not     bool
}

// conditions hold for a record if each of them does.
type conditions []condition

func readConditions(v conf.Value, p *Parsing) (all conditions) {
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

func (all conditions) hold(r *record.Record) bool {
	for _, c := range all {
		value := c.at.get(r)
		if met := slices.Contains(c.values, value) || c.pattern != nil && c.pattern.MatchString(value); met == c.not {
			return false
		}
	}
	return true
}

// stateless returns the rule of a step that any number of tasks can share.
func stateless(s step) rule { return func(*conf.Env, *cleanTask) (step, error) { return s, nil } }

func readDrop(v conf.Value, p *Parsing) rule {
	when := readConditions(v, p)
	if when == nil {
		v.Failf("this would drop every record: give a condition, such as {field: level, equals: DEBUG}")
	}
	return stateless(func(r *record.Record) error {
		if when.hold(r) {
			return ErrDropped
		}
		return nil
	})
}

func readSet(m *conf.Map, p *Parsing, c *Cleaning) rule {
	field := m.Need("field")
	at, value, when := placeOf(field, field.String(""), p), m.Need("value").String(""), readConditions(m.Get("when"), p)
	p.ruleFields = append(p.ruleFields, at.name)
	m.Close()
	if at.role == systemRole {
		p.setSystems = append(p.setSystems, value)
	}
	if c.Masks {
		c.masking.constants = append(c.masking.constants, constant{at, value})
	}
	return stateless(func(r *record.Record) error {
		if when.hold(r) {
			at.set(r, value, p.systems)
		}
		return nil
	})
}

// An extraction is a value that `extract` has cut from a text. A mask needs the surrounding text to tell whether the
// value is a secret.
type extraction struct {
	to            place
	value, source string
	offset        int // of the value in the source
}

// readExtract reads one entry of `extract`: a pattern for the message, or {field, matches}.
func readExtract(name string, v conf.Value, p *Parsing, first bool) rule {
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
	return func(_ *conf.Env, task *cleanTask) (step, error) {
		return func(r *record.Record) error {
			if first {
				clear(task.extractions)
				task.extractions = task.extractions[:0]
			}
			source := from.get(r)
			start, end := firstGroup(pattern.FindStringSubmatchIndex(source))
			if start == end {
				return nil
			}
			to.set(r, source[start:end], p.systems)
			if p.hasMask {
				task.noteExtraction(extraction{to, source[start:end], source, start}, from)
			}
			return nil
		}, nil
	}
}

// firstGroup returns the bounds of the first group of a match that has any text, or with no groups, of the whole match.
func firstGroup(match []int) (start, end int) {
	if len(match) > 2 {
		match = match[2:]
	}
	for bounds := range slices.Chunk(match, 2) {
		if bounds[0] < bounds[1] {
			return bounds[0], bounds[1]
		}
	}
	return 0, 0
}

// noteExtraction traces a value that was cut from another extracted value back to the text that both came from.
func (task *cleanTask) noteExtraction(e extraction, from place) {
	for _, earlier := range task.extractions {
		if earlier.to.is(from) && earlier.value == e.source {
			e.source, e.offset = earlier.source, earlier.offset+e.offset
			break
		}
	}
	task.extractions = append(task.extractions, e)
}

func (at place) is(other place) bool {
	return at.role == other.role && (at.role != noRole || at.name == other.name)
}
