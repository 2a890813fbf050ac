package codec

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unsafe"
)

const (
	timeBytes = 16
	utcOffset = math.MinInt32 // stands for time.UTC itself, as opposed to another zone at offset 0
)

// encodeTime keeps the instant and the location, and drops the monotonic clock reading.
func encodeTime(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	t := (*time.Time)(p)
	dst = binary.NativeEndian.AppendUint64(dst, uint64(t.Unix()))
	dst = binary.NativeEndian.AppendUint32(dst, uint32(t.Nanosecond()))
	if t.Location() == time.UTC {
		return binary.NativeEndian.AppendUint32(dst, utcOffset&math.MaxUint32), nil
	}
	zone := ZoneOf(*t)
	dst = binary.NativeEndian.AppendUint32(dst, uint32(zone.Offset))
	dst = append(dst, byte(zone.Kind))
	return appendWithin(appendLength(dst, len(zone.Name)), zone.Name, lim)
}

func decodeTime(a *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	if len(src) < timeBytes {
		return nil, ErrMalformed
	}
	seconds := int64(binary.NativeEndian.Uint64(src))
	nanos := int64(binary.NativeEndian.Uint32(src[8:]))
	offset := int(int32(binary.NativeEndian.Uint32(src[12:])))
	if nanos >= int64(time.Second) {
		return nil, ErrMalformed
	}
	t, src := time.Unix(seconds, nanos), src[timeBytes:]
	if offset == utcOffset {
		*(*time.Time)(p) = t.UTC()
		return src, nil
	}
	if len(src) == 0 || ZoneKind(src[0]) > LocalZone {
		return nil, ErrMalformed
	}
	name, rest, err := readBlock(src[1:])
	if err != nil {
		return nil, err
	}
	*(*time.Time)(p) = a.inZone(t, ZoneKind(src[0]), name, offset)
	return rest, nil
}

// inZone is Zone.Apply, but skips the look-up if the time has the same zone as the previous one.
func (a *Arena) inZone(t time.Time, kind ZoneKind, name []byte, offset int) time.Time {
	if a.location == nil || a.zone.Kind != kind || a.zone.Offset != offset || a.zone.Name != string(name) {
		a.zone = Zone{kind, a.string(name), offset}
		a.location = a.zone.location()
	}
	return a.zone.applyAt(t, a.location)
}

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
