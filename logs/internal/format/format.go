// Package format splits the text of a log record into named members.
//
// [Read] builds a [Format] from a source's settings, and the table `formats`
// lists them all. The log4j and nginx formats compile their patterns to a
// template, which template.go matches in linear time. The JSON and delimited
// formats also have framers, which find the records of a file when a record can
// span lines or depends on a header.
package format

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/jsontext"
)

// Member is one named part of a record. Its strings point into the record's text where they can.
type Member = jsontext.Member

// appendMember appends a member, building it in place. Go would build a literal
// of this size on the stack, and copying it from there immediately stalls the
// processor.
func appendMember(dst []Member, name, value string, isJSON bool) []Member {
	dst = append(dst, Member{})
	m := &dst[len(dst)-1]
	m.Name, m.Value, m.JSON = name, value, isJSON
	return dst
}

// Format is one way to split records. It is safe for concurrent use.
type Format interface {
	// Split appends the members of text, which is valid UTF-8, to dst. An error
	// says why text is not of this format. The error must not quote text, which
	// may hold values that the source masks.
	Split(dst []Member, text string) ([]Member, error)
	// Names returns every name that Split can produce, repeated as often as it
	// can occur. It returns false if the names depend on the records.
	Names() ([]string, bool)
}

// Stamp is a member that a format knows to hold a time.
type Stamp struct {
	Member string
	Layout string         // for logtime.New
	Zone   *time.Location // nil unless the format's settings name one
	// Zoneless reports that the format's settings write no zone, although Layout could read one.
	Zoneless bool
	// Joined reports that the member is a date from another column, a space, and the time of day.
	Joined bool
}

// Stamps returns the members of f that hold the record's time, the most exact first.
func Stamps(f Format) []Stamp {
	if stamped, ok := f.(interface{ stamps() []Stamp }); ok {
		return stamped.stamps()
	}
	return nil
}

// formats maps each name to the keys of a source that belong to the format, and the function that reads them.
var formats = map[string]struct {
	keys []string
	read func(source *conf.Map) Format
}{
	"text":      {nil, func(*conf.Map) Format { return Text{} }},
	"json":      {nil, func(*conf.Map) Format { return JSON{} }},
	"syslog":    {nil, func(*conf.Map) Format { return Syslog{} }},
	"regex":     {[]string{"pattern"}, readRegex},
	"log4j":     {[]string{"pattern"}, readLog4j},
	"nginx":     {[]string{"log_format"}, readNginx},
	"delimited": {[]string{"separator", "columns", "quoted", "preset"}, readDelimited},
}

// Read returns the format that a source's settings describe.
func Read(source *conf.Map) Format {
	names := slices.Sorted(maps.Keys(formats))
	value := source.Get("format")
	name := value.Choice("", names...)
	misspelt := name == "" && value.Present()
	chosen := formats[cmp.Or(name, "text")]

	owners := map[string][]string{} // for each key that is set but belongs to other formats, those formats
	for _, other := range names {
		for _, key := range formats[other].keys {
			if source.Has(key) && !slices.Contains(chosen.keys, key) {
				owners[key] = append(owners[key], `"format: `+other+`"`)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(owners)) {
		fix := "needs " + strings.Join(owners[key], " or ")
		if len(chosen.keys) > 0 {
			fix += "; " + name + " takes " + strings.Join(chosen.keys, ", ")
		}
		if v := source.Get(key); !misspelt {
			v.Failf("this key %s", fix)
		}
	}
	if misspelt || len(owners) > 0 {
		for _, key := range chosen.keys {
			source.Get(key)
		}
		return invalid
	}
	return chosen.read(source)
}

// compiled compiles a setting's text into a format, and notes any error as a
// mistake in the setting. It drops the newline that ends a YAML block scalar.
func compiled[F Format](v conf.Value, compile func(string) (F, error)) Format {
	if !v.Present() {
		return invalid
	}
	f, err := compile(strings.TrimRight(v.Verbatim(), "\n"))
	v.Check(err)
	if err != nil {
		return invalid
	}
	return f
}

// trimLineEnd removes the line end that a record from Kafka or Flume may still have.
func trimLineEnd(text string) string { return lineEndClass.trimEnd(text) }

// invalid replaces a format whose settings have a mistake. It accepts any
// member's name, so it causes no further errors.
var invalid Format = JSON{}

// Text is the format of records that have no members.
type Text struct{}

// Split implements Format.
func (Text) Split(dst []Member, _ string) ([]Member, error) { return dst, nil }

// Names implements Format.
func (Text) Names() ([]string, bool) { return nil, true }
