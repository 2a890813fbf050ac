package logtime

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"time"
)

const maxZoneName = 128

// Zone returns the zone with an IANA name, such as Asia/Shanghai, or a fixed offset, such as +08:00. Its String is a
// name that [Reader.Zone] takes.
func Zone(name string) (*time.Location, error) {
	c := cursor{rest: name}
	offset, word := c.zone()
	switch isOffset := c.done() == nil && word == ""; {
	case isOffset && offset == 0, strings.EqualFold(name, "utc"):
		return time.UTC, nil
	case isOffset:
		return fixedZone(offset), nil
	}
	if zone := namedZone(name); zone != nil {
		return zone, nil
	}
	return nil, fmt.Errorf("unknown zone %.80q: use UTC, an offset such as \"+08:00\", or a name such as Asia/Shanghai, "+
		"in that letter case", name)
}

func fixedZone(offset int) *time.Location {
	return time.FixedZone(time.Unix(0, 0).In(time.FixedZone("", offset)).Format("-07:00"), offset)
}

// namedZone returns a zone of the IANA database, or nil.
func namedZone(name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		return nil
	}
	return zone
}

// carriedZone returns the zone of an offset, an IANA name or a POSIX rule, or nil.
func carriedZone(name string) *time.Location {
	if strings.HasPrefix(name, "+") || strings.HasPrefix(name, "-") {
		zone, _ := Zone(name)
		return zone
	}
	return cmp.Or(namedZone(name), posixZone(name))
}

// posixZone returns the zone of a rule such as CET-1CEST,M3.5.0,M10.5.0/3, or
// nil. The standard library reads such a rule only at the end of a zone file,
// so posixZone builds a zone file (RFC 8536) that holds nothing else.
func posixZone(rule string) *time.Location {
	const unset = "?"
	block := append([]byte("TZif2"), make([]byte, 15+4*4)...)
	block = binary.BigEndian.AppendUint32(block, 1)
	block = binary.BigEndian.AppendUint32(block, uint32(len(unset)+1))
	block = append(block, "\x00\x00\x00\x00\x00\x00"+unset+"\x00"...)
	zone, err := time.LoadLocationFromTZData(rule, append(bytes.Repeat(block, 2), "\n"+rule+"\n"...))
	if err != nil {
		return nil
	}
	if name, _ := time.Unix(0, 0).In(zone).Zone(); name == unset {
		return nil
	}
	return zone
}

// HostZone returns the zone in which this host's programs write local times:
// the zone of TZ, or else of /etc/localtime. As in the C library, the default
// is UTC. The zone's String is a name that [Reader.Zone] accepts on any host.
//
// If TZ is set to something that is not a zone, HostZone returns UTC and an
// error.
func HostZone() (*time.Location, error) { return hostZone("/etc/localtime", "/etc/timezone") }

func hostZone(zoneFile, nameFile string) (*time.Location, error) {
	tz, set := os.LookupEnv("TZ")
	var zone *time.Location
	tz = strings.TrimPrefix(tz, ":")
	switch {
	case !set || tz == zoneFile:
		zone = cmp.Or(zoneOfFile(zoneFile, nameFile), time.UTC)
	case tz == "" || strings.EqualFold(tz, "utc"):
		zone = time.UTC
	case strings.HasPrefix(tz, "/"):
		zone = zoneOfFile(tz, nameFile)
	case len(tz) <= maxZoneName:
		zone = carriedZone(tz)
	}
	if zone == nil {
		return time.UTC, fmt.Errorf("the host's zone is unknown, since TZ=%.80q names none: set TZ to a name such as "+
			"Asia/Shanghai, in that letter case, or set the source's time.zone", tz)
	}
	return zone, nil
}

// zoneOfFile returns the zone of a zone file, or nil if there is no such file.
// It trusts the name in the file's link or in nameFile only if that zone agrees
// with the file's content, because a container often has the host's file
// mounted over a link to Etc/UTC.
func zoneOfFile(path, nameFile string) *time.Location {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	lines := bytes.Split(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"))
	rule := string(lines[len(lines)-1])
	actual, err := time.LoadLocationFromTZData(rule, data)
	if err != nil {
		return nil
	}
	target, _ := os.Readlink(path)
	_, linked, _ := strings.Cut(cmp.Or(target, path), "zoneinfo/")
	written, _ := os.ReadFile(nameFile)
	for _, name := range []string{linked, strings.TrimSpace(string(written))} {
		if zone := namedZone(name); zone != nil && sameOffsets(zone, actual) {
			return zone
		}
	}
	if len(rule) <= maxZoneName && posixZone(rule) != nil {
		return actual
	}
	_, offset := time.Now().In(actual).Zone() // only a file of the first version has no rule
	return fixedZone(offset)
}

// sameOffsets compares two zones week by week, from 2000 to 2037.
func sameOffsets(a, b *time.Location) bool {
	for t := int64(946684800); t < 1<<31; t += 7 * day {
		if offsetAt(a, t) != offsetAt(b, t) {
			return false
		}
	}
	return true
}
