package logtime

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// zoneNamesText has a line for each offset, with the English names that Java writes for it. Those include the
// abbreviations of the IANA database. testdata/ZoneNames.java says how it is made.
//
//go:embed zonenames.txt
var zoneNamesText string

// zoneNames maps each name to the offsets that it can mean.
var zoneNames = sync.OnceValue(func() map[string][]int64 {
	offsets := map[string][]int64{}
	for line := range strings.Lines(zoneNamesText) {
		names := strings.Split(strings.TrimSpace(line), ",")
		offset, _ := (&cursor{rest: names[0]}).offset()
		for _, name := range names[1:] {
			offsets[name] = append(offsets[name], int64(offset))
		}
	}
	return offsets
})

// usualHours gives the offsets of names that have one standard meaning,
// although Java also writes them for zones that have since changed their
// offset.
var usualHours = map[string]int64{
	"EET": 2, "Eastern European Time": 2, "Eastern European Standard Time": 2, "WAT": 1, "Western African Time": 1,
}

// offsetOfName returns the offset that an abbreviation or a long name means at a wall time. CST is used in China, Cuba
// and Chicago, so such a name needs the source's zone, which may be nil.
func offsetOfName(name string, wall int64, zone *time.Location) (int64, error) {
	meanings := zoneNames()[name]
	if zone != nil {
		// Looking at a day to each side finds both readings of the hour that repeats when summer time ends.
		for _, shift := range []int64{0, -day, day} {
			own, offset := time.Unix(wall+shift, 0).In(zone).Zone()
			// A zone that has its own abbreviation would have written it, so PST in
			// Shanghai does not mean Philippine time.
			unnamed := strings.ContainsAny(own, "+-") || strings.Contains(name, " ")
			if own == name || unnamed && slices.Contains(meanings, int64(offset)) {
				return int64(offset), nil
			}
		}
	}
	switch hours, usual := usualHours[name]; {
	case usual:
		return hours * 3600, nil
	case len(meanings) == 1:
		return meanings[0], nil
	case len(meanings) == 0:
		return 0, fmt.Errorf("%.64s is not a known name of a zone: leave it out of the member that holds the time, "+
			"and set time.zone", name)
	}
	return 0, fmt.Errorf("%s can mean several zones: set time.zone to the one in which the record was written", name)
}

// zone consumes Z, +08, +0800, +08:00, UTC or GMT+8 and returns its offset in seconds; or else a name, such as CST,
// China Standard Time or Asia/Shanghai.
func (c *cursor) zone() (offset int, name string) {
	if n := longZoneName(c.rest); n > 0 {
		name, c.rest = c.rest[:n], c.rest[n:]
		if name == "Coordinated Universal Time" {
			name = ""
		}
		return 0, name
	}
	n := 0
	for n < min(len(c.rest), 6) && (isCapital(c.rest[n]) || c.rest[n] == 'z') {
		n++
	}
	name, c.rest = c.rest[:n], c.rest[n:]
	switch name {
	case "Z", "z":
		return 0, ""
	case "", "UT", "UTC", "GMT":
	default:
		return 0, name
	}
	offset, found := c.offset()
	if !found && name == "" {
		c.fail("a zone")
	}
	return offset, ""
}

// offset consumes a sign, hours and perhaps minutes, if they are next, and returns them in seconds.
func (c *cursor) offset() (seconds int, found bool) {
	sign := 1
	if c.accept("-") {
		sign = -1
	} else if !c.accept("+") {
		return 0, false
	}
	hours, minutes := c.number(1, 2), 0
	if len(c.rest) > 1 && isDigit(c.rest[1]) && c.accept(":") || c.atDigit() {
		minutes = c.number(2, 2)
	}
	if hours > 18 || minutes > 59 {
		c.fail("an offset of at most 18 hours")
	}
	return sign * (hours*3600 + minutes*60), true
}

// longZoneName returns the length of the name at the start of s, if it is more than a few capitals; or else 0.
func longZoneName(s string) int {
	if len(s) < 4 || !isCapital(s[0]) {
		return 0
	}
	s = s[:min(len(s), 64)]
	n := 0
	for n < len(s) && isLetter(s[n]) {
		n++
	}
	switch {
	case n > 1 && n+1 < len(s) && s[n] == '/' && isCapital(s[n+1]):
		for n < len(s) && (isLetter(s[n]) || isDigit(s[n]) || strings.IndexByte("/_+-", s[n]) >= 0) {
			n++
		}
		return n
	case s[:n] == "ChST":
		return n
	case isCapital(s[1]) || n == 1 && s[1] != '.':
		return 0
	}
	if end := strings.IndexByte(s, ')') + 1; zoneNames()[s[:end]] != nil { // as in "… Time (Victoria)"
		return end
	}
	if at := strings.Index(s, " Time"); at >= 0 {
		return at + len(" Time")
	}
	return 0
}
