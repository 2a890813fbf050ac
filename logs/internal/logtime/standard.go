package logtime

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// iso consumes an ISO 8601 date with an optional time and zone. As loggers do, it also allows slashes in the date, a
// space for the T, a colon before the fraction and a space before the zone.
func (c *cursor) iso(t *clock) {
	if c.localISO(t) {
		if c.accept(" "); c.rest != "" {
			t.zoned = true
			t.offset, t.abbreviation = c.zone()
		}
	}
}

// localISO is iso up to the zone. It reports whether there is a time of day.
func (c *cursor) localISO(t *clock) bool {
	if n := t.usualISO(c.rest); n > 0 {
		c.rest = c.rest[n:]
		return true
	}
	return c.anyLocalISO(t)
}

// usualISO is the quick way to read the forms that nearly all logs have, 2006-01-02T15:04:05 and the same with
// milliseconds. It returns their length, or 0 for any other.
func (t *clock) usualISO(s string) int {
	const seconds, millis = 19, 23 // the lengths
	if len(s) < seconds || s[4] != '-' || s[7] != '-' || s[10] != 'T' && s[10] != ' ' || s[13] != ':' || s[16] != ':' {
		return 0
	}
	valid := true
	pair := func(i int) int {
		tens, ones := s[i]-'0', s[i+1]-'0'
		valid = valid && tens <= 9 && ones <= 9
		return int(tens)*10 + int(ones)
	}
	t.year, t.month, t.day = pair(0)*100+pair(2), pair(5), pair(8)
	t.hour, t.minute, t.second = pair(11), pair(14), pair(17)
	switch {
	case !valid || t.year == 0:
		return 0
	case len(s) == seconds || s[seconds] != '.' && s[seconds] != ',' && s[seconds] != ':':
		return seconds
	case len(s) < millis || !isDigit(s[20]) || !isDigit(s[21]) || !isDigit(s[22]) || len(s) > millis && isDigit(s[millis]):
		return 0
	}
	t.nanos = (pair(20)*10 + int(s[22]-'0')) * 1e6
	return millis
}

func (c *cursor) anyLocalISO(t *clock) bool {
	t.year = c.year(4)
	c.accept("-/")
	t.month = c.number(2, 2)
	c.accept("-/")
	t.day = c.number(2, 2)
	if !c.accept("Tt ") {
		return false
	}
	t.hour = c.number(2, 2)
	c.accept(":")
	t.minute = c.number(2, 2)
	if c.accept(":") || c.atDigit() {
		t.second = c.number(2, 2)
		if at := c.rest; len(at) > 1 && isDigit(at[1]) && c.accept(".,:") {
			t.nanos = c.subsecond(at[0], math.MaxInt)
		}
	}
	return true
}

// isoLayout is ISO 8601.
type isoLayout struct{ zone *time.Location }

func (l isoLayout) read(text string, _ time.Time) (time.Time, error) {
	var t clock
	c := cursor{rest: text}
	c.iso(&t)
	if err := c.done(); err != nil {
		return time.Time{}, err
	}
	return t.in(l.zone)
}

// extent takes a zone only if it is Z or an offset, right after the time. A word there may be anything else.
func (isoLayout) extent(text string) int {
	c := cursor{rest: text}
	if !c.localISO(new(clock)) || c.wanted != "" {
		return -1
	}
	if zoned := c; !c.accept("Z") && len(c.rest) > 2 && (c.rest[0] == '+' || c.rest[0] == '-') && isDigit(c.rest[2]) {
		if zoned.zone(); zoned.wanted == "" {
			c = zoned
		}
	}
	return len(text) - len(c.rest)
}

// epochLayout is a count since 1970. Its value is the number of whole digits that are parts of a second.
type epochLayout int

func (l epochLayout) read(text string, _ time.Time) (time.Time, error) { return epoch(text, int(l)) }

func (epochLayout) extent(text string) int {
	c := cursor{rest: text}
	if c.number(1, 19); c.wanted != "" {
		return -1
	}
	if len(c.rest) > 1 && isDigit(c.rest[1]) && c.accept(".") {
		c.fraction(9)
	}
	return len(text) - len(c.rest)
}

// isoOr is ISO 8601 for what begins like it, and else another layout.
type isoOr struct {
	iso   isoLayout
	other layout
}

func (l isoOr) choose(s string) layout {
	if len(s) > 4 && isDigit(s[0]) && (s[4] == '-' || s[4] == '/' || len(s) > 8 && s[8] == 'T') {
		return l.iso
	}
	return l.other
}

func (l isoOr) read(text string, reference time.Time) (time.Time, error) {
	return l.choose(text).read(text, reference)
}

func (l isoOr) extent(text string) int { return l.choose(text).extent(text) }

// evidentUnit asks epoch to take the unit from the size of the number.
const evidentUnit = -1

var errNotNumber = errors.New("it is not a number")

// epoch reads a count since 1970 whose last `digits` whole digits are parts of a second. It works on the text, because
// a float64 cannot hold nanoseconds.
func epoch(text string, digits int) (time.Time, error) {
	if len(text) == 13 && (digits == 3 || digits == evidentUnit) { // the usual form: milliseconds of our own era
		c := cursor{rest: text}
		if millis := c.number(13, 13); c.wanted == "" {
			return time.UnixMilli(int64(millis)), nil
		}
	}
	return anyEpoch(text, digits)
}

func anyEpoch(text string, digits int) (time.Time, error) {
	if strings.ContainsAny(text, "eE") { // written by a program that held it as a float
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return time.Time{}, errNotNumber
		}
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	count, err := strconv.ParseUint(whole, 10, 63)
	if errors.Is(err, strconv.ErrRange) {
		return time.Time{}, errRange
	}
	if err != nil || strings.Trim(fraction, "0123456789") != "" {
		return time.Time{}, errNotNumber
	}
	if digits == evidentUnit {
		// These lengths span 1973 to 2286 in each unit. They leave out 20260102 and 20260102150405.
		switch n := len(whole); {
		case n >= 9 && n%3 != 2 && n <= 19:
			digits = (n - 9) / 3 * 3
		case count == 0:
			digits = 0
		default:
			return time.Time{}, errors.New("its unit is not evident")
		}
	}
	perSecond := int64(math.Pow10(digits))
	seconds, nanos := int64(count)/perSecond, int64(count)%perSecond*(1e9/perSecond)
	if fraction != "" {
		nanos += int64((&cursor{rest: fraction}).fraction(9)) / perSecond
	}
	if negative {
		seconds, nanos = -seconds, -nanos
	}
	return time.Unix(seconds, nanos), nil
}
