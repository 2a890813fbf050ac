package logtime

import (
	"math"
	"strings"
	"time"
)

// syslogLayout is the times that devices put in syslog's header: ISO 8601, an epoch with a fraction, and "Mar 9
// 10:11:12" with or without a fraction, a zone, and a year before the month, after the day, or at the end.
type syslogLayout struct{}

// other returns the layout for a text that is an epoch or ISO 8601, or nil for
// syslog's own forms.
func (syslogLayout) other(text string) layout {
	const epochSeconds = 10 // digits
	switch {
	case len(text) < len("2006-01-02") || !isDigit(text[0]):
		return nil
	case len(text) > epochSeconds+1 && text[epochSeconds] == '.' && strings.Trim(text[:epochSeconds], "0123456789") == "":
		return epochLayout(0)
	case text[8] == 'T' || (text[4] == '-' || text[4] == '/') && text[7] == text[4] && isDigit(text[9]):
		return isoLayout{}
	}
	return nil
}

func (l syslogLayout) read(t *clock, text string, reference time.Time) error {
	if other := l.other(text); other != nil {
		return other.read(t, text, reference)
	}
	c := cursor{rest: text}
	c.syslog(t)
	c.syslogYear(t)
	if c.accept(" ") {
		t.zoned = true
		t.offset, t.zoneName = c.zone()
		c.syslogYear(t)
	}
	return c.done()
}

// extent excludes a year or a zone that follows after a space, because only the
// syslog format can distinguish those from a host's name.
func (l syslogLayout) extent(text string) int {
	if other := l.other(text); other != nil {
		return other.extent(text)
	}
	c := cursor{rest: text}
	c.syslog(new(clock))
	return c.extent(text)
}

// syslog consumes a date, a time of day, and an offset that follows at once.
func (c *cursor) syslog(t *clock) {
	c.syslogDate(t)
	t.hour = c.number(1, 2)
	c.expect(":")
	t.minute = c.number(1, 2)
	c.expect(":")
	t.second = c.number(1, 2)
	if len(c.rest) > 1 && isDigit(c.rest[1]) && c.accept(".,:") {
		t.nanos = c.fraction(math.MaxInt)
	}
	if len(c.rest) > 1 && (c.rest[0] == '+' || c.rest[0] == '-') && isDigit(c.rest[1]) {
		t.zoned = true
		t.offset, t.zoneName = c.zone()
	}
}

// syslogDate consumes a date, and what separates it from the time of day.
func (c *cursor) syslogDate(t *clock) {
	if c.atDigit() {
		t.year = c.year(4)
		if c.accept("-:") { // Huawei's "2026-3-9 ", and Sophos's "2026:03:09-"
			t.month = c.number(1, 2)
			c.expect("-:")
			t.day = c.number(1, 2)
			c.expect(" -")
			return
		}
		c.spaces()
	}
	t.month = 1 + c.name("a month", months)
	c.spaces()
	t.day = c.number(1, 2)
	c.syslogYear(t)
	c.spaces()
}

// syslogYear consumes a space and a year, if they are next.
func (c *cursor) syslogYear(t *clock) {
	if s := c.rest; len(s) > 4 && s[0] == ' ' && isDigit(s[1]) && isDigit(s[2]) && isDigit(s[3]) && isDigit(s[4]) {
		c.rest = s[1:]
		t.year = c.year(4)
	}
}
