package logtime

import (
	"errors"
	"strings"
	"time"
)

// evidentLayout reads every form that is unambiguous: ISO 8601, dates with a
// month's name, and some numbers.
type evidentLayout struct{}

var (
	errUnknownForm = errors.New("its format is not recognised")
	errDayOrMonth  = errors.New("the order of day, month and year is ambiguous")
	errNoDate      = errors.New("it has no date, and if another member has that, the two must be made one member")
)

func (evidentLayout) read(t *clock, text string, reference time.Time) error {
	digits := leadingDigits(text)
	if isNumber(text, digits) {
		return readNumber(t, text, reference)
	}
	c := cursor{rest: text}
	switch {
	case c.word("/Date("): // older .NET serializers write this; its offset does not change the instant
		t.counted, t.instant = true, time.UnixMilli(int64(c.number(1, 15)))
		c.offset()
		c.word(")/")
		return c.done()
	case digits == 4 || digits == 8 || digits == 14:
		c.iso(t)
		return c.done()
	case digits > 0 && text[digits] == ':':
		return errNoDate
	}
	c.namedDate(t)
	hasDate := t.year != 0
	c.afterTime(t)
	switch {
	case c.done() == nil:
		return nil
	case digits > 0 && digits <= 2 && !hasDate:
		return errDayOrMonth
	}
	return errUnknownForm
}

func (evidentLayout) extent(text string) int {
	if n := (isoLayout{}).extent(text); n >= 0 {
		return n
	}
	return epochLayout(evidentUnit).extent(text)
}

func leadingDigits(s string) int {
	n := 0
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

// isNumber reports whether text, which begins with that many digits, looks like a number.
func isNumber(text string, digits int) bool {
	switch {
	case digits == len(text):
		return digits > 0
	case digits == 0:
		return text[0] == '-'
	case text[digits] == '.':
		return strings.Trim(text[digits+1:], "0123456789eE+-") == ""
	}
	return text[digits]|0x20 == 'e'
}

// namedDate consumes a date that does not begin with its year, and the time of day. These are the forms of C's ctime,
// of mail and HTTP, of Apache, PHP and Tomcat, of Java's and JavaScript's Date, and 31.12.2026.
func (c *cursor) namedDate(t *clock) {
	weekday := *c
	weekday.name("a day of the week", days)
	hasWeekday := weekday.wanted == ""
	if hasWeekday {
		*c = weekday
		c.accept(",")
		c.spaces()
	}
	if c.atDigit() {
		c.dayFirst(t, hasWeekday)
	} else {
		t.month = 1 + c.name("a month", months)
		c.accept(".")
		c.spaces()
		t.day = c.number(1, 2)
		c.accept(",")
		c.syslogYear(t)
	}
	if !c.accept(":") {
		c.accept(",")
		c.spaces()
		c.word("at ")
	}
	t.hour = c.number(1, 2)
	c.expect(":")
	t.minute = c.number(2, 2)
	if c.accept(":") {
		c.seconds(t)
	}
}

func (c *cursor) dayFirst(t *clock, hasWeekday bool) {
	t.day = c.number(1, 2)
	if len(c.rest) > 1 && isDigit(c.rest[1]) && c.accept(".") {
		t.month = c.number(1, 2)
		c.expect(".")
	} else {
		c.expect("-/ ")
		t.month = 1 + c.name("a month", months)
		c.accept(".")
		c.expect("-/ ")
	}
	width := 4
	if hasWeekday && leadingDigits(c.rest) == 2 { // without it, 12-May-26 can begin with its year
		width = 2
	}
	if year := c.year(width); c.wanted == "" {
		t.year = year
	}
}

// afterTime consumes what can follow the time of day: AM or PM, the zone, and the year if none has come yet.
func (c *cursor) afterTime(t *clock) {
	if c.rest == "" {
		return
	}
	c.skipSpaces()
	if half := *c; c.rest != "" && (c.rest[0]|0x20 == 'a' || c.rest[0]|0x20 == 'p') {
		if afternoon, found := half.halfDay(); found && (half.rest == "" || !isLetter(half.rest[0])) {
			*c = half
			t.setHalfDay(afternoon)
			c.skipSpaces()
		}
	}
	c.lateYear(t)
	if c.rest == "" {
		return
	}
	bracketed := c.accept("[")
	t.offset, t.zoneName = c.zone()
	if bracketed {
		c.expect("]")
	}
	t.zoned = true
	c.skipSpaces()
	c.lateYear(t)
	if t.zoneName == "" && c.rest != "" {
		c.afterOffset()
	}
}

func (c *cursor) lateYear(t *clock) {
	if t.year == 0 && c.atDigit() {
		t.year = c.year(4)
		c.skipSpaces()
	}
}

// afterOffset consumes redundant text after an offset: Java's [Europe/Vienna],
// JavaScript's (Central European Time), and Go's abbreviation and monotonic
// clock.
func (c *cursor) afterOffset() {
	if first, last := c.rest[0], c.rest[len(c.rest)-1]; first == '[' && last == ']' || first == '(' && last == ')' {
		c.rest = ""
		return
	}
	c.zone()
	if c.word(" m=") {
		c.rest = strings.TrimLeft(c.rest, "+-.0123456789")
	}
}

// Find returns the first time in a line of unknown format, up to its offset if it has one, and the parser that reads it.
// The parser is nil if there is none. A time of day counts without a date only at the line's start.
func Find(line string) (string, *Parser) {
	const longestDate = 32
	for from := 0; ; {
		colon := strings.IndexByte(line[from:], ':')
		if colon < 0 {
			return "", nil
		}
		from += colon + 1
		at := from - len("15:")
		if at < 0 || len(line)-at < len("15:04:05") || line[at+5] != ':' ||
			leadingDigits(line[at:]) != 2 || leadingDigits(line[from:]) != 2 || leadingDigits(line[at+6:]) != 2 {
			continue
		}
		if at == 0 || at == 1 && line[0] == '[' {
			return line[at : at+len("15:04:05")], timeOfDay
		}
		for start := max(0, at-longestDate); start < at; start++ {
			if start > 0 && (isLetter(line[start-1]) || isDigit(line[start-1])) {
				continue
			}
			if n := dateExtent(line[start:]); start+n > at {
				return line[start : start+n], evident
			}
		}
		return "", nil
	}
}

func dateExtent(text string) int {
	if n := (isoLayout{}).extent(text); n >= 0 {
		return n
	}
	var t clock
	c := cursor{rest: text}
	c.namedDate(&t)
	if c.wanted != "" {
		return -1
	}
	if t.year == 0 {
		c.syslogYear(&t)
	}
	if zoned := c; zoned.accept(" ") {
		if _, found := zoned.offset(); found && zoned.wanted == "" {
			c = zoned
		}
	}
	return len(text) - len(c.rest)
}
