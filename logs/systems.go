package logs

import (
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// A systemList is a `systems` setting. The nil list allows every system.
type systemList map[string]bool

func readSystems(v conf.Value) systemList {
	if !v.Present() {
		return nil
	}
	list := systemList{otherSystem: true}
	for _, item := range v.List() {
		list[item.String("")] = true
	}
	return list
}

// orOwn returns the sink's list, which may stand beside its kind's key as l does, or among that kind's settings.
func (l systemList) orOwn(settings *conf.Map) systemList {
	v := settings.Get("systems")
	if !v.Present() {
		return l
	}
	if l != nil {
		v.Failf("the sink has systems already: keep one of the two lists")
	}
	return readSystems(v)
}

// apply moves a record of an unlisted system to otherSystem, and keeps what it named in a field.
func (l systemList) apply(r *Record) {
	if l != nil && !l[r.System] {
		*r = r.WithField(systemField, r.System)
		r.System = otherSystem
	}
}

// A systemCache remembers the name of each system's table or topic, on one goroutine. It is bounded, since records can
// invent systems.
type systemCache struct {
	name  func(system string) string
	names map[string]string
}

func newSystemCache(name func(system string) string) systemCache {
	return systemCache{name, map[string]string{}}
}

func (c systemCache) of(system string) string {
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
