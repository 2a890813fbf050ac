// Package logtime reads the times that logs hold: Java-style layouts, ISO 8601 and epochs.
//
// A result depends only on the text, the settings and a reference time that comes with the record. It never depends
// on the clock or on the machine's zone, so a replay on any host gives the same time.
package logtime

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Names lists the layouts that go by a name.
var Names = []string{"iso8601", "syslog", "epoch_s", "epoch_ms", "epoch_us", "epoch_ns"}

var epochDigits = map[string]int{"epoch_s": 0, "epoch_ms": 3, "epoch_us": 6, "epoch_ns": 9}

// A layout is one way to write a time.
type layout interface {
	// read returns the time that the whole of text gives.
	read(text string, reference time.Time) (time.Time, error)
	// extent returns the length of the time that text begins with, or -1.
	extent(text string) int
}

// Parser reads times of one layout. It is safe for concurrent use.
type Parser struct {
	name   string // for errors
	layout layout
}

// New returns a parser for a layout: a Java pattern, one of Names, or "" for ISO 8601 and epochs of evident unit.
// The zone applies to a time that names none. The year applies to a layout that has none; 0 infers it.
func New(layout string, zone *time.Location, year int) (*Parser, error) {
	name := strings.ToLower(layout)
	if digits, ok := epochDigits[name]; ok {
		return &Parser{name, epochLayout(digits)}, nil
	}
	switch name {
	case "":
		return &Parser{"ISO 8601 or an epoch (set time.layout for other forms)",
			isoOr{isoLayout{zone}, epochLayout(evidentUnit)}}, nil
	case "iso8601", "iso 8601", "iso-8601", "rfc3339":
		return &Parser{"ISO 8601", isoLayout{zone}}, nil
	case "syslog":
		return &Parser{"a time of syslog", syslogLayout{isoLayout{zone}, zone, year}}, nil
	}
	java, err := newJavaLayout(layout, zone, year)
	if err != nil {
		return nil, err
	}
	return &Parser{fmt.Sprintf("%q", layout), java}, nil
}

// String names the layout.
func (p *Parser) String() string { return p.name }

// Extent returns the length of what has the layout's shape at the start of text, or -1. It need not be a real time:
// 30 February has the shape of one.
func (p *Parser) Extent(text string) int {
	const longest = 128 // so that a search for a time stays linear
	return p.layout.extent(text[:min(len(text), longest)])
}

// Parse returns the time that text gives, in UTC, in range and never zero. A missing year or date is inferred from
// the reference, which is about when the record was written, or zero if that is unknown.
func (p *Parser) Parse(text string, reference time.Time) (time.Time, error) {
	t, err := p.layout.read(strings.TrimSpace(text), reference)
	if err == nil && (t.IsZero() || !InRange(t)) {
		err = errRange
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("cannot read %.64q as %s: %w", text, p.name, err)
	}
	return t.UTC(), nil
}

var errRange = errors.New("it is not between the years 1 and 9999")

// InRange reports whether t lies in the years 1 to 9999, which RFC 3339 and the row key can hold.
func InRange(t time.Time) bool {
	const first, last = -62135596800, 253402300799
	return t.Unix() >= first && t.Unix() <= last
}

// Zone returns the zone with an IANA name, such as Asia/Shanghai, or a fixed offset, such as +08:00.
func Zone(name string) (*time.Location, error) {
	c := cursor{rest: name}
	if offset, abbreviation := c.zone(); c.done() == nil && abbreviation == "" {
		return time.FixedZone(name, offset), nil
	}
	if strings.EqualFold(name, "utc") {
		return time.UTC, nil
	}
	if zone, err := time.LoadLocation(name); err == nil && name != "Local" {
		return zone, nil
	}
	return nil, fmt.Errorf("unknown zone %.80q: use UTC, an offset such as \"+08:00\", or a name such as Asia/Shanghai, "+
		"in that letter case", name)
}
