package tablemap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
)

// Config holds the settings of any sink that keeps one table for each system.
type Config struct {
	Template   conf.Text
	named      map[string]conf.Text
	maxTables  int
	systems    record.Systems
	Flush, TTL time.Duration
}

// ReadConfig reads the settings from the mapping of a sink's store. Systems is the list that stands beside that
// mapping.
func ReadConfig(m *conf.Map, systems record.Systems) Config {
	s := Config{
		Template:  m.Get("table").Text("log_{system}"),
		named:     map[string]conf.Text{},
		maxTables: m.Get("max_tables").Int(256, 1, 100_000),
		systems:   systems.OrOwn(m),
		Flush:     m.Get("flush").Duration(time.Second, time.Millisecond),
		TTL:       m.Get("ttl").Duration(0, time.Second),
	}
	for system, v := range m.Get("tables").Map().All() {
		s.named[system] = v.Text("")
		if s.systems != nil {
			s.systems[system] = true
		}
	}
	return s
}

// Expand expands the variables in the tables' names. Spell gives a name the form that the store uses.
func (s Config) Expand(env *conf.Env, spell func(string) string) (*Map, error) {
	t := &Map{Named: map[string]string{}, IsNamed: map[string]bool{}, max: s.maxTables, Systems: s.systems}
	var failure, err error
	if t.Template, err = layout.ParseTemplate(spell(env.Expand(s.Template))); err != nil {
		failure = s.Template.Errorf("%v", err)
	}
	for _, system := range slices.Sorted(maps.Keys(s.named)) {
		if t.Named[system], err = layout.Table(spell(env.Expand(s.named[system]))); err != nil {
			failure = cmp.Or(failure, s.named[system].Errorf("%v", err))
		}
		t.IsNamed[t.Named[system]] = true
	}
	return t, failure
}

// Shared returns s. It lets an interface reach the Config that a sink's settings embed.
func (s *Config) Shared() *Config { return s }

// Lifetime returns the ttl as retention takes it.
func (s *Config) Lifetime() retention.Ages { return retention.Ages{Delete: s.TTL} }

// Naming returns the settings that name the tables.
func (s *Config) Naming() string {
	text := s.Template.Expanded()
	for _, system := range slices.Sorted(maps.Keys(s.named)) {
		text += " " + system + "=" + s.named[system].Expanded()
	}
	return text
}

// Map says which table each system has.
type Map struct {
	Template layout.Template
	Named    map[string]string // by system
	IsNamed  map[string]bool   // the values of Named; several systems may share such a table
	max      int
	Systems  record.Systems
}

// Of returns the table of a system.
func (t *Map) Of(system string) string {
	if table, ok := t.Named[system]; ok {
		return table
	}
	return t.Template.Table(system)
}

// Fits reports whether the sink could write to a table of this name.
func (t *Map) Fits(table string) bool { return t.IsNamed[table] || t.Template.Matches(table) }

// Admit returns an error if creating the table would exceed max_tables. The limit guards against records that invent
// systems, so it neither refuses nor counts a table that the configuration names, or the table of record.OtherSystem.
func (t *Map) Admit(table string, existing []string) error {
	other := t.Of(record.OtherSystem)
	return CheckLimit("table", table, existing, t.max, func(name string) bool {
		return t.Template.Matches(name) && name != other && !t.IsNamed[name]
	})
}

// CheckLimit returns an error if a new table or topic would exceed the sink's max_tables or max_topics. Only the names
// for which counts returns true are counted or refused.
func CheckLimit(kind, name string, existing []string, limit int, counts func(name string) bool) error {
	count := 0
	for _, e := range existing {
		if counts(e) {
			count++
		}
	}
	if count >= limit && counts(name) {
		return fmt.Errorf("no %[1]s %[2]s for this record's system: the sink has %[3]d %[1]ss and its max_%[1]ss is %[4]d; "+
			"raise that, or list the systems", kind, name, count, limit)
	}
	return nil
}

// MayHold reports whether the sink could have put a record of the system in the table.
func (t *Map) MayHold(table, system string) bool {
	return t.IsNamed[table] || t.Template.Table(system) == table
}

// IsTableOf reports whether the table is the system's now, or was before the system got a table by name.
func (t *Map) IsTableOf(table, system string) bool {
	return table == t.Of(system) || table == t.Template.Table(system)
}

// PlaceOf returns the table that a record of this system ends up in, once the sink's list of systems has been applied.
func (t *Map) PlaceOf(system string) string {
	r := record.Record{ID: "any", System: system}
	_ = r.MakeStorable(t.Systems) // it has an id, and no time
	return t.Of(r.System)
}

// A RowMaker turns records into rows, on one goroutine.
type RowMaker struct {
	*Map
	names   SystemCache
	scratch []byte
}

// NewRowMaker returns a RowMaker for one goroutine.
func (t *Map) NewRowMaker() *RowMaker { return &RowMaker{Map: t, names: NewSystemCache(t.Of)} }

// Row returns the record's row, or a permanent error.
func (m *RowMaker) Row(r *record.Record) (layout.Row, error) {
	if err := r.MakeStorable(m.Systems); err != nil {
		return layout.Row{}, err
	}
	row := layout.Row{Table: m.names.Of(r.System), Key: layout.RowKey(r.Key, r.Time, r.ID), Time: r.Time, Raw: r.StoredRaw()}
	m.scratch = r.AppendJSON(m.scratch[:0])
	row.JSON = slices.Clone(m.scratch)
	if len(m.scratch) > record.MaxScratch {
		m.scratch = nil
	}
	return row, nil
}

// A SystemCache remembers the name of each system's table or topic, on one goroutine. It is bounded, since records can
// invent systems.
type SystemCache struct {
	name  func(system string) string
	names map[string]string
}

// NewSystemCache returns a cache of the results of name.
func NewSystemCache(name func(system string) string) SystemCache {
	return SystemCache{name, map[string]string{}}
}

// Of returns the name of the system's table or topic.
func (c SystemCache) Of(system string) string {
	name, ok := c.names[system]
	if !ok {
		if len(c.names) >= 4096 {
			clear(c.names)
		}
		name = c.name(system)
		if len(system) <= 256 {
			c.names[strings.Clone(system)] = name // a copy, since the system is a part of the record's text
		}
	}
	return name
}
