package record

import (
	"slices"

	"github.com/topo/topo/logs/internal/conf"
)

// The fields that the pipeline itself adds to a record.
const (
	TombstoneField     = "tombstone"      // the Kafka record has no value
	TruncatedField     = "truncated"      // the record was cut at max_record
	TimeErrorField     = "time_error"     // why the record's own time was not used, or is in doubt
	FieldsErrorField   = "fields_error"   // the members that `fields` names and the record lacks
	ParseErrorField    = "parse_error"    // why the record is not of its format, with on_error: raw
	EncodingErrorField = "encoding_error" // why the record's text is probably garbled
	PartOfField        = "part_of"        // in each part of a split record, the id of the first part
	SystemField        = "system"         // the unlisted system that the record named
)

// The headers that Flume's own components set or read, under their default names.
const (
	FlumeTime   = "timestamp"
	FlumeKey    = "key"
	FlumeHost   = "host"
	FlumeFile   = "file"
	FlumeOffset = "byteoffset"
)

// Field returns the value of the named field, and whether there is one.
func (r *Record) Field(name string) (string, bool) {
	for i := range r.Fields {
		if f := &r.Fields[i]; f.Name == name {
			return f.Value, true
		}
	}
	return "", false
}

// SetField sets the named field to a string. It copies Fields first, since other records may share that slice.
func (r *Record) SetField(name, value string) {
	r.Fields = Distinct(append(slices.Clip(r.Fields), Field{Name: name, Value: value}))
}

// PartFields returns the fields that mark a part of a split record, given the id of its first part.
func PartFields(first string, cut bool) []Field {
	partOf := Field{Name: PartOfField, Value: first}
	if cut {
		return []Field{{Name: TruncatedField, Value: "true", JSON: true}, partOf}
	}
	return []Field{partOf}
}

// Distinct merges, in place, the fields that share a name: the last value stands where the first one stood.
func Distinct(fields []Field) []Field {
	const few = 128 // up to here, a filter and a search are quicker than building a map
	var (
		places map[string]int
		filter nameFilter
	)
	if len(fields) > few {
		places = make(map[string]int, len(fields))
	}
	kept := 0
	for i := range fields {
		name, at := fields[i].Name, -1
		if places != nil {
			if place, seen := places[name]; seen {
				at = place
			} else {
				places[name] = kept
			}
		} else if filter.add(name) {
			at = slices.IndexFunc(fields[:kept], func(f Field) bool { return f.Name == name })
		}
		if at < 0 {
			at = kept
			kept++
		}
		if at != i {
			fields[at] = fields[i]
		}
	}
	return fields[:kept]
}

// A nameFilter is a Bloom filter with one hash, of a name's length and a few of its bytes.
type nameFilter [16]uint64

// add reports whether the name may have been added before.
func (f *nameFilter) add(name string) bool {
	h := uint32(len(name))
	if n := len(name); n > 1 {
		h += uint32(name[n/2])<<8 | uint32(name[n-2])<<16 | uint32(name[n-1])<<24
	}
	h = h * 0x9e3779b1 >> 22
	word, bit := &f[h/64], uint64(1)<<(h%64)
	seen := *word&bit != 0
	*word |= bit
	return seen
}

// Added is an `add_fields` setting: fields whose values may have variables.
type Added struct {
	Names  []string
	values []conf.Text
}

// ReadAdded reads the key `add_fields` of a mapping.
func ReadAdded(m *conf.Map) (a Added) {
	for name, v := range m.Get("add_fields").Map().All() {
		a.Names, a.values = append(a.Names, name), append(a.values, v.Text(""))
	}
	return a
}

// Expand returns the fields. The slice has no spare capacity, so records can share it and append to it.
func (a Added) Expand(env *conf.Env) (fields []Field) {
	for i, value := range env.ExpandAll(a.values) {
		fields = append(fields, Field{Name: a.Names[i], Value: value})
	}
	return slices.Clip(fields)
}
