// Package format splits the text of a record into named members. Each format is an entry in `formats`.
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

// appendMember appends a member that is built in place. Go builds a literal of this size on the stack, and copying it
// from there at once stalls the processor.
func appendMember(dst []Member, name, value string, isJSON bool) []Member {
	dst = append(dst, Member{})
	m := &dst[len(dst)-1]
	m.Name, m.Value, m.JSON = name, value, isJSON
	return dst
}

// Format is one way to split records. It is safe for concurrent use.
type Format interface {
	// Split appends the members of text, which is valid UTF-8, to dst. An error says why text is not of this format.
	// It quotes none of text, which may hold what the source is to mask.
	Split(dst []Member, text string) ([]Member, error)
	// Names returns every name that Split can give, as often as it can, and false if only the records can tell.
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

	owners := map[string][]string{} // of each key that is written, and is not the chosen format's
	for _, other := range names {
		for _, key := range formats[other].keys {
			if source.Has(key) && !slices.Contains(chosen.keys, key) {
				owners[key] = append(owners[key], `"format: `+other+`"`)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(owners)) {
		mend := "needs " + strings.Join(owners[key], " or ")
		if len(chosen.keys) > 0 {
			mend += "; " + name + " takes " + strings.Join(chosen.keys, ", ")
		}
		if v := source.Get(key); !misspelt {
			v.Failf("this key %s", mend)
		}
	}
	if misspelt || len(owners) > 0 {
		for _, key := range chosen.keys {
			source.Get(key)
		}
		return unknown
	}
	return chosen.read(source)
}

// compiled returns what compile makes of a setting's text. A block scalar ends in a newline, which is no part of it.
func compiled[F Format](v conf.Value, compile func(string) (F, error)) Format {
	if !v.Present() {
		return unknown
	}
	f, err := compile(strings.TrimRight(v.Verbatim(), "\n"))
	v.Check(err)
	if err != nil {
		return unknown
	}
	return f
}

// trimLineEnd removes the line end that a record from Kafka or Flume may still have.
func trimLineEnd(text string) string { return lineEndClass.trimEnd(text) }

// unknown stands in for a format whose settings have a mistake. Any member's name fits it, so no other mistake follows.
var unknown Format = JSON{}

// Text is the format of records that have no members.
type Text struct{}

// Split implements Format.
func (Text) Split(dst []Member, _ string) ([]Member, error) { return dst, nil }

// Names implements Format.
func (Text) Names() ([]string, bool) { return nil, true }
