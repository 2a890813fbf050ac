package record

import "github.com/topo/topo/logs/internal/conf"

// OtherSystem is the system of a record that names none, or one that is not in a `systems` list.
const OtherSystem = "other"

// A Systems is a `systems` setting. The nil list allows every system.
type Systems map[string]bool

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

// OrOwn returns the sink's list, which may stand beside its kind's key as l does, or among that kind's settings.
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

// Apply moves a record of an unlisted system to OtherSystem, and keeps what it named in a field.
func (l Systems) Apply(r *Record) {
	if l != nil && !l[r.System] {
		r.SetField(SystemField, r.System)
		r.System = OtherSystem
	}
}
