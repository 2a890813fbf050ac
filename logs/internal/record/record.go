package record

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"github.com/segmentio/asm/utf8"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/topology"
)

// Record mirrors logs.Record, which documents the fields. The two must have the same layout: see logs/convert.go.
type Record struct {
	ID, System, Key   string
	Time              time.Time
	Message           string
	Fields            []Field
	Origin            Origin
	Raw               []byte
	OmitRaw, Parsed   bool
	Zone              string
	Header, FirstLine string
}

// Field mirrors logs.Field.
type Field struct {
	Name, Value string
	JSON        bool
}

// Origin mirrors logs.Origin.
type Origin struct {
	Host, File, Topic string
	Partition         int32
	Key               string
	Offset            int64
}

// StoredRaw returns the original bytes, if they are to be stored.
func (r *Record) StoredRaw() []byte {
	if r.OmitRaw {
		return nil
	}
	return r.Raw
}

// CheckPlace returns an error if a bolt has given the record an id or a time that no store can place it by.
func (r *Record) CheckPlace() error {
	switch {
	case r.ID == "":
		return errors.New("the record has no ID: keep the one that its source gave it")
	case len(r.ID) > layout.MaxIDBytes:
		return fmt.Errorf("the record's ID is over %d bytes long", layout.MaxIDBytes)
	case !logtime.InRange(r.Time):
		return errors.New("the record's time is not between the years 1 and 9999")
	}
	return nil
}

// MakeStorable gives r the system and the key that a store places it by. It returns a permanent error if a bolt has
// made a record that no store can place.
func (r *Record) MakeStorable(systems Systems) error {
	if err := r.CheckPlace(); err != nil {
		return topology.Permanent(err)
	}
	// The place must follow from the system and the key as the record's JSON spells them.
	r.System, r.Key = cmp.Or(ValidText(r.System), OtherSystem), ValidText(r.Key)
	systems.Apply(r)
	return nil
}

// MaxScratch is the size of the largest buffer that an encoder keeps for the next record.
const MaxScratch = 1 << 20

// ExpandSystem fills in {topic} and {file} in a `system` setting.
func (o *Origin) ExpandSystem(template string) string {
	if strings.IndexByte(template, '{') < 0 {
		return template
	}
	_, file := filepath.Split(o.File)
	if dot := strings.IndexByte(strings.TrimLeft(file, "."), '.'); dot > 0 { // app.log and app.log.1 are both app
		file = strings.TrimLeft(file, ".")[:dot]
	}
	return strings.ReplaceAll(strings.ReplaceAll(template, "{topic}", o.Topic), "{file}", file)
}

// HasKeyOfOrigin reports whether the business key, which is stored as text, is the key that the record had in Kafka.
func (r *Record) HasKeyOfOrigin() bool { return ValidText(r.Key) == ValidText(r.Origin.Key) }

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

// View returns b as a string, without a copy. The bytes must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ValidText replaces invalid UTF-8 with U+FFFD. It runs on every record's text, so unlike printable.UTF8 it validates
// with SIMD instructions.
func ValidText(s string) string {
	if utf8.Valid(unsafe.Slice(unsafe.StringData(s), len(s))) {
		return s
	}
	return strings.ToValidUTF8(s, "\ufffd")
}
