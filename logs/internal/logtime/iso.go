package logtime

import (
	"strings"
	"time"
)

// iso consumes an ISO 8601 date with an optional time and zone. It also accepts
// what loggers write: slashes or dots in the date, a space for the T, a colon
// before the fraction, and everything that afterTime accepts.
func (c *cursor) iso(t *clock) {
	if !c.localISO(t) {
		return
	}
	if c.rest == "Z" {
		c.rest, t.zoned = "", true
	}
	c.afterTime(t)
}

// localISO is like iso, but stops before the zone. It reports whether there is
// a time of day.
func (c *cursor) localISO(t *clock) bool {
	if n := usualISO(c.rest); n > 0 {
		t.setUsualISO(c.rest[:n])
		c.rest = c.rest[n:]
		return true
	}
	return c.anyLocalISO(t)
}

// usualISO is the fast path for the forms that nearly all logs have:
// 2006-01-02T15:04:05, with or without milliseconds. It returns the length of
// such a time at the start of s, or 0.
func usualISO(s string) int {
	const seconds, millis = 19, 23 // the lengths
	if len(s) < seconds || s[4] != '-' || s[7] != '-' || s[10] != 'T' && s[10] != ' ' || s[13] != ':' || s[16] != ':' {
		return 0
	}
	if !allDigits(s[0], s[1], s[2], s[3]) || !allDigits(s[5], s[6], s[8], s[9]) ||
		!allDigits(s[11], s[12], s[14], s[15]) || !isDigit(s[17]) || !isDigit(s[18]) {
		return 0
	}
	switch {
	case s[:4] == "0000":
		return 0
	case len(s) == seconds || s[seconds] != '.' && s[seconds] != ',' && s[seconds] != ':':
		return seconds
	case len(s) < millis || !isDigit(s[20]) || !isDigit(s[21]) || !isDigit(s[22]) || len(s) > millis && isDigit(s[millis]):
		return 0
	}
	return millis
}

// allDigits tests four bytes at once. A byte is a digit exactly if its high
// four bits are 3, both before and after adding 6.
func allDigits(a, b, c, d byte) bool {
	w := uint32(a) | uint32(b)<<8 | uint32(c)<<16 | uint32(d)<<24
	return w&0xf0f0f0f0 == 0x30303030 && (w+0x06060606)&0xf0f0f0f0 == 0x30303030
}

// setUsualISO sets t from s, which usualISO has matched in full.
func (t *clock) setUsualISO(s string) {
	pair := func(i int) int { return int(s[i]-'0')*10 + int(s[i+1]-'0') }
	t.hour, t.minute, t.second = pair(11), pair(14), pair(17)
	t.year, t.month, t.day = pair(0)*100+pair(2), pair(5), pair(8)
	if len(s) > 22 {
		t.nanos = (pair(20)*10 + int(s[22]-'0')) * 1e6
	}
}

func (c *cursor) anyLocalISO(t *clock) bool {
	t.year = c.year(4)
	least := 2
	if c.accept("-/.") { // then a number needs no leading zero
		least = 1
	}
	t.month = c.number(least, 2)
	c.accept("-/.")
	t.day = c.number(least, 2)
	if !c.accept("Tt ") && (least == 1 || !c.atDigit()) {
		return false
	}
	if leadingDigits(c.rest) != 1 {
		least = 2
	}
	t.hour = c.number(least, 2)
	c.accept(":")
	t.minute = c.number(2, 2)
	if c.accept(":") || c.atDigit() {
		c.seconds(t)
	}
	return true
}

// isoLayout is ISO 8601.
type isoLayout struct{}

func (isoLayout) read(t *clock, text string, _ time.Time) error {
	c := cursor{rest: text}
	c.iso(t)
	return c.done()
}

// extent includes a zone only if it is Z or an offset directly after the time.
// A word in that position may be something else.
func (isoLayout) extent(text string) int {
	n := usualISO(text)
	if n == 0 {
		c := cursor{rest: text}
		if !c.anyLocalISO(new(clock)) || c.wanted != "" {
			return -1
		}
		n = len(text) - len(c.rest)
	}
	switch rest := text[n:]; {
	case strings.HasPrefix(rest, "Z"):
		return n + 1
	case len(rest) > 2 && (rest[0] == '+' || rest[0] == '-') && isDigit(rest[2]):
		c := cursor{rest: rest}
		c.zone()
		if c.wanted == "" {
			return len(text) - len(c.rest)
		}
	}
	return n
}
