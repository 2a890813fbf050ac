package tablemap

import (
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
)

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
