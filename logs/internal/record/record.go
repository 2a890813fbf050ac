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
