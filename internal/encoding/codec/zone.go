package codec

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A ZoneKind says where the rules of a time's location come from. The numbers are part of the stored format.
type ZoneKind uint8

// The kinds of zone.
const (
	FixedZone ZoneKind = iota // a constant offset, whatever its name
	NamedZone                 // a zone of the IANA database
	LocalZone                 // time.Local, under the name that it has in that database
)

// A Zone describes the location of a time, so that another process can find the same one.
type Zone struct {
	Kind   ZoneKind
	Name   string
	Offset int // in seconds, at that time
}

// ZoneOf describes the location of t.
func ZoneOf(t time.Time) Zone {
	location := t.Location()
	abbreviation, offset := t.Zone()
	switch name := location.String(); {
	case location == time.Local:
		return Zone{LocalZone, localName(), offset}
	case name == abbreviation && HasConstantOffset(t): // the name is no guide: "CET" is in the database, with summer time
		return Zone{FixedZone, name, offset}
	default:
		return Zone{NamedZone, name, offset}
	}
}

// HasConstantOffset reports whether the location of t has the same offset at all times.
func HasConstantOffset(t time.Time) bool {
	start, end := t.ZoneBounds()
	return start.IsZero() && end.IsZero()
}

// Apply returns t in the zone. If this host lacks the zone, or its rules here give t another offset, the result has a
// fixed zone with the same name and offset.
func (z Zone) Apply(t time.Time) time.Time { return z.applyAt(t, z.location()) }

// applyAt is Apply for a caller that has kept the result of z.location.
func (z Zone) applyAt(t time.Time, location *time.Location) time.Time {
	t = t.In(location)
	if _, offset := t.Zone(); offset != z.Offset {
		z.Kind = FixedZone
		return t.In(z.location())
	}
	return t
}

// maxLocations bounds the cache, since the names of fixed zones can come from a topology's input.
const maxLocations = 4096

// locations caches Zone.location, which otherwise reads a file.
var locations = struct {
	sync.RWMutex
	byZone map[Zone]*time.Location
}{byZone: map[Zone]*time.Location{}}

func (z Zone) location() *time.Location {
	if z.Kind == LocalZone && z.Name == localName() {
		return time.Local
	}
	locations.RLock()
	location := locations.byZone[z]
	locations.RUnlock()
	if location != nil {
		return location
	}

	z.Name = strings.Clone(z.Name) // it may be a part of a larger buffer
	location = z.load()
	locations.Lock()
	defer locations.Unlock()
	if len(locations.byZone) >= maxLocations {
		clear(locations.byZone)
	}
	locations.byZone[z] = location
	return location
}

func (z Zone) load() *time.Location {
	if z.Kind == FixedZone {
		return time.FixedZone(z.Name, z.Offset)
	}
	// The two offsets of a zone with summer time share one location, so that its times can be compared with ==.
	if z.Offset != 0 {
		return Zone{NamedZone, z.Name, 0}.location()
	}
	location, err := time.LoadLocation(z.Name)
	if err != nil {
		return time.FixedZone(z.Name, 0)
	}
	return location
}

// localName returns the name of this host's zone, or "Local" if it has none.
func localName() string {
	name := time.Local.String()
	if name == "Local" {
		return systemZoneName()
	}
	return name
}

var systemZoneName = sync.OnceValue(func() string {
	target, _ := os.Readlink("/etc/localtime") // if it is a copy or is missing, the zone has no name
	if _, name, ok := strings.Cut(filepath.ToSlash(target), "zoneinfo/"); ok {
		return name
	}
	return "Local"
})
