package logs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/topology"
)

// tableSettings are the settings of any sink that keeps one table for each system.
type tableSettings struct {
	template   conf.Text
	named      map[string]conf.Text
	maxTables  int
	systems    systemList
	flush, ttl time.Duration
	sink       *Sink
}

func readTableSettings(m *conf.Map, systems systemList) tableSettings {
	s := tableSettings{
		template:  m.Get("table").Text("log_{system}"),
		named:     map[string]conf.Text{},
		maxTables: m.Get("max_tables").Int(256, 1, 100_000),
		systems:   systems.orOwn(m),
		flush:     m.Get("flush").Duration(time.Second, time.Millisecond),
		ttl:       m.Get("ttl").Duration(0, time.Second),
	}
	for system, v := range m.Get("tables").Map().All() {
		s.named[system] = v.Text("")
		if s.systems != nil {
			s.systems[system] = true
		}
	}
	return s
}

// tables says which table each system has.
type tables struct {
	template layout.Template
	named    map[string]string // by system
	byName   map[string]bool   // the tables in named
	max      int
	systems  systemList
}

// tables expands the names, and spells them as the store does.
func (s tableSettings) tables(env *conf.Env, spell func(string) string) (*tables, error) {
	t := &tables{named: map[string]string{}, byName: map[string]bool{}, max: s.maxTables, systems: s.systems}
	var failure, err error
	if t.template, err = layout.ParseTemplate(spell(env.Expand(s.template))); err != nil {
		failure = s.template.Errorf("%v", err)
	}
	for _, system := range slices.Sorted(maps.Keys(s.named)) {
		if t.named[system], err = layout.Table(spell(env.Expand(s.named[system]))); err != nil {
			failure = cmp.Or(failure, s.named[system].Errorf("%v", err))
		}
		t.byName[t.named[system]] = true
	}
	return t, failure
}

func (t *tables) of(system string) string {
	if table, ok := t.named[system]; ok {
		return table
	}
	return t.template.Table(system)
}

// isNamed reports whether the table is given by name, in which case several systems may share it.
func (t *tables) isNamed(table string) bool {
	return t.byName[table]
}

// fits reports whether the sink could write to a table of this name.
func (t *tables) fits(table string) bool { return t.isNamed(table) || t.template.Matches(table) }

// admit says whether a table may be made beside those that exist. The limit guards against records that invent systems,
// so it neither refuses nor counts a table that the configuration names, or that of otherSystem.
func (t *tables) admit(table string, existing []string) error {
	other := t.of(otherSystem)
	limited := func(table string) bool { return t.template.Matches(table) && table != other && !t.isNamed(table) }
	count := 0
	for _, e := range existing {
		if limited(e) {
			count++
		}
	}
	if count >= t.max && limited(table) {
		return fmt.Errorf("no table %s for this record's system: the sink has %d tables and its max_tables is %d; "+
			"raise that, or list the systems", table, count, t.max)
	}
	return nil
}

// A rowMaker turns records into rows, on one goroutine.
type rowMaker struct {
	*tables
	names   systemCache
	scratch []byte
}

func (t *tables) rowMaker() *rowMaker { return &rowMaker{tables: t, names: newSystemCache(t.of)} }

// maxScratch is the largest buffer that is kept for the next record.
const maxScratch = 1 << 20

const maxIDBytes = layout.MaxIDBytes

// makeStorable gives r the system and the key that a store places it by, or returns a permanent error if a bolt has
// made a record that can have no place.
func (r *Record) makeStorable(systems systemList) error {
	switch {
	case r.ID == "":
		return topology.Permanent(errors.New("the record has no ID: keep the one that its source gave it"))
	case len(r.ID) > maxIDBytes:
		return topology.Permanent(fmt.Errorf("the record's ID is over %d bytes long", maxIDBytes))
	case !logtime.InRange(r.Time):
		return topology.Permanent(errors.New("the record's time is not between the years 1 and 9999"))
	}
	// The place must follow from the system and the key as the record's JSON spells them.
	r.System, r.Key = cmp.Or(validText(r.System), otherSystem), validText(r.Key)
	systems.apply(r)
	return nil
}

// placeOf returns the table of a record that has this system before makeStorable.
func (t *tables) placeOf(system string) string {
	r := Record{ID: "any", System: system}
	_ = r.makeStorable(t.systems) // it has an id, and no time
	return t.of(r.System)
}

// row returns the record's row, or a permanent error.
func (m *rowMaker) row(r Record) (layout.Row, error) {
	if err := r.makeStorable(m.systems); err != nil {
		return layout.Row{}, err
	}
	row := layout.Row{Table: m.names.of(r.System), Key: layout.RowKey(r.Key, r.Time, r.ID), Time: r.Time, Raw: r.storedRaw()}
	m.scratch = r.appendJSON(m.scratch[:0])
	row.JSON = slices.Clone(m.scratch)
	if len(m.scratch) > maxScratch {
		m.scratch = nil
	}
	return row, nil
}

// storedRaw returns the original bytes, if they are to be stored.
func (r *Record) storedRaw() []byte {
	if r.OmitRaw {
		return nil
	}
	return r.Raw
}
