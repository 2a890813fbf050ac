package record

import (
	"github.com/topo/topo/logs/internal/conf"
)

// OtherSystem is the system of a record that names none, or one that is not in a `systems` list.
const OtherSystem = "other"

// Systems is a `systems` setting. The nil list allows every system.
type Systems map[string]bool

// ReadSystems returns nil if the setting is absent.
func ReadSystems(v conf.Value) Systems {
	if !v.Present() {
		return nil
	}
	list := Systems{OtherSystem: true}
	for _, item := range v.List() {
		list[item.String("")] = true
	}
	return list
}

// OrOwn returns a sink's list, which may be written in either of two places. The receiver is the list beside the
// store's key, and settings is the mapping under that key.
func (l Systems) OrOwn(settings *conf.Map) Systems {
	v := settings.Get("systems")
	if !v.Present() {
		return l
	}
	if l != nil {
		v.Failf("the sink has systems already: keep one of the two lists")
	}
	return ReadSystems(v)
}

// Apply moves a record of an unlisted system to OtherSystem, and keeps the unlisted name in SystemField.
func (l Systems) Apply(r *Record) {
	if l != nil && !l[r.System] {
		r.SetField(SystemField, r.System)
		r.System = OtherSystem
	}
}
