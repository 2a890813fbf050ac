// Package logtime reads the times that logs hold: Java-style layouts, ISO 8601, epochs and other evident forms.
//
// A result depends only on the text, the settings and a [Context] that comes with the record. It never depends on the
// clock or on the zone of the machine that reads it, so a replay on any host gives the same time.
package logtime

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Names lists the named layouts.
var Names = []string{"iso8601", "syslog", "epoch_s", "epoch_ms", "epoch_us", "epoch_ns"}

var epochDigits = map[string]int{"epoch_s": 0, "epoch_ms": 3, "epoch_us": 6, "epoch_ns": 9}

// longestTime is how many bytes are examined for a time, which keeps a search
// through a record linear.
const longestTime = 128

// A layout is one way to write a time.
type layout interface {
	// read parses the whole of text into t, which must be zero.
	read(t *clock, text string, reference time.Time) error
	// extent returns the length of the time that text begins with, or -1.
	extent(text string) int
}

// Parser reads times of one layout. It is safe for concurrent use.
type Parser struct {
	name   string // for errors
	layout layout
	zone   *time.Location
	year   int
}

var (
	evident      = &Parser{name: "a time", layout: evidentLayout{}}
	timeOfDay, _ = New("HH:mm:ss", nil, 0)
)

// New returns a parser for a layout: a Java pattern, one of Names, or "" for
// all the unambiguous forms. zone is used only by [Parser.Parse]. year applies
// if the layout has no year, and 0 means that the year is inferred.
func New(layout string, zone *time.Location, year int) (*Parser, error) {
	p := &Parser{name: strings.ToLower(layout), zone: zone, year: year}
	switch digits, isEpoch := epochDigits[p.name]; {
	case isEpoch:
		p.layout = epochLayout(digits)
	case p.name == "":
		p.name, p.layout = evident.name, evident.layout
	case slices.Contains([]string{"iso8601", "iso 8601", "iso-8601", "rfc3339"}, p.name):
		p.name, p.layout = "ISO 8601", isoLayout{}
	case p.name == "syslog":
		p.name, p.layout = "a time of syslog", syslogLayout{}
	default:
		java, err := newJavaLayout(layout)
		if err != nil {
			return nil, err
		}
		p.name, p.layout = fmt.Sprintf("%q", layout), java
	}
	return p, nil
}

// Zoneless reports whether no time of the layout can name its zone.
func (p *Parser) Zoneless() bool {
	java, ok := p.layout.(*javaLayout)
	return ok && !java.zoned
}

// Zoned reports whether every time of the layout gives its own zone, or needs none.
func (p *Parser) Zoned() bool {
	java, isJava := p.layout.(*javaLayout)
	_, isEpoch := p.layout.(epochLayout)
	return isEpoch || isJava && java.zoned
}

// SaysUTC reports whether the layout has no zone, but ends in literal text that names UTC, such as 'Z'.
func (p *Parser) SaysUTC() bool { return p.Zoneless() && p.layout.(*javaLayout).utc }

// String names the layout.
func (p *Parser) String() string { return p.name }

// Extent returns the length of the text at the start that has the layout's
// shape, or -1. That text need not be a valid time: 30 February has the right
// shape.
func (p *Parser) Extent(text string) int {
	return p.layout.extent(text[:min(len(text), longestTime)])
}

// Parse is [Reader.Read] for a single time, in the parser's own zone.
func (p *Parser) Parse(text string, reference time.Time) (time.Time, error) {
	var reading Reading
	err := new(Reader).Read(&reading, p, text, &Context{Reference: reference, Zone: p.zone})
	return reading.Time, err
}

var (
	errRange = errors.New("it is not between the years 1 and 9999")
	errZero  = errors.New("it is what Go and .NET write for a time that was never set")
)

// InRange reports whether t lies in the years 1 to 9999, which RFC 3339 and the row key can hold.
func InRange(t time.Time) bool {
	const first, last = -62135596800, 253402300799
	return t.Unix() >= first && t.Unix() <= last
}
