package logtime

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// A cursor consumes text from the left. It remembers the first failure, so
// callers check only once, with done. No error is built until then, because a
// format may try many positions for a time.
type cursor struct {
	rest   string
	wanted string // what was expected at the first failure
	found  string // the text from there on
}

func (c *cursor) fail(wanted string) {
	if c.wanted == "" {
		c.wanted, c.found = wanted, c.rest
	}
}

func (c *cursor) done() error {
	if c.rest != "" {
		c.fail("the end")
	}
	switch {
	case c.wanted == "":
		return nil
	case c.found == "":
		return fmt.Errorf("expected %s at the end", c.wanted)
	}
	return fmt.Errorf("expected %s at %.20q", c.wanted, c.found)
}

// extent returns how many bytes of text the cursor has consumed, or -1 after a failure.
func (c *cursor) extent(text string) int {
	if c.wanted != "" {
		return -1
	}
	return len(text) - len(c.rest)
}

// accept consumes one byte if it is in set.
func (c *cursor) accept(set string) bool {
	for i := 0; i < len(set) && c.rest != ""; i++ {
		if set[i] == c.rest[0] {
			c.rest = c.rest[1:]
			return true
		}
	}
	return false
}

// word consumes w, in any letter case, if it is next.
func (c *cursor) word(w string) bool {
	if len(c.rest) < len(w) || !strings.EqualFold(c.rest[:len(w)], w) {
		return false
	}
	c.rest = c.rest[len(w):]
	return true
}

func (c *cursor) atDigit() bool { return c.rest != "" && isDigit(c.rest[0]) }

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isCapital(b byte) bool { return 'A' <= b && b <= 'Z' }

func isLetter(b byte) bool { return isCapital(b &^ 0x20) }

// number consumes from least to most digits.
func (c *cursor) number(least, most int) int {
	n, i := 0, 0
	for ; i < most && i < len(c.rest) && isDigit(c.rest[i]); i++ {
		n = n*10 + int(c.rest[i]-'0')
	}
	if i < least {
		c.fail([...]string{1: "a number", "two digits", "three digits", "four digits"}[min(least, 4)])
	}
	c.rest = c.rest[i:]
	return n
}

// fraction consumes up to most digits that follow a decimal point, and returns them as nanoseconds.
func (c *cursor) fraction(most int) int {
	if !c.atDigit() {
		c.fail("a fraction of a second")
	}
	nanos, i := 0, 0
	for scale := 100_000_000; i < most && i < len(c.rest) && isDigit(c.rest[i]); scale, i = scale/10, i+1 {
		nanos += scale * int(c.rest[i]-'0')
	}
	c.rest = c.rest[i:]
	return nanos
}

// seconds consumes two digits of seconds, and their fraction if there is one.
func (c *cursor) seconds(t *clock) {
	t.second = c.number(2, 2)
	if at := c.rest; len(at) > 1 && isDigit(at[1]) && c.accept(".,:") {
		t.nanos = c.subsecond(at[0], math.MaxInt)
	}
}

// subsecond consumes the digits that follow the seconds and a separator, and returns them as nanoseconds. A colon is
// not a decimal point: up to three digits after a colon count milliseconds, as they do in Java, so 35:11 is 35.011.
func (c *cursor) subsecond(separator byte, most int) int {
	before := len(c.rest)
	nanos := c.fraction(most)
	for digits := before - len(c.rest); separator == ':' && digits < 3; digits++ {
		nanos /= 10
	}
	return nanos
}

// name consumes an English name, whole, as its first three letters or as Sept, and returns its index.
func (c *cursor) name(wanted string, names []string) int {
	for i, name := range names {
		if c.rest == "" || c.rest[0]|0x20 != name[0]|0x20 {
			continue
		}
		if c.word(name) || name == "September" && c.word("Sept") || c.word(name[:3]) {
			return i
		}
	}
	c.fail(wanted)
	return 0
}

// halfDay consumes AM or PM, also as p.m., if it is next.
func (c *cursor) halfDay() (afternoon, found bool) {
	afternoon = c.word("PM") || c.word("p.m.")
	return afternoon, afternoon || c.word("AM") || c.word("a.m.")
}

// skipSpaces consumes any spaces and tabs, and reports whether there were some. Java and JavaScript put a narrow no-break
// space before PM.
func (c *cursor) skipSpaces() bool {
	before := len(c.rest)
	for c.accept(" \t") || c.rest != "" && c.rest[0] >= utf8.RuneSelf && (c.word("\u202f") || c.word("\u00a0")) {
	}
	return len(c.rest) < before
}

// spaces consumes one space or more.
func (c *cursor) spaces() {
	if !c.skipSpaces() {
		c.fail("a space")
	}
}

// expect consumes one byte of set, or fails.
func (c *cursor) expect(set string) {
	if !c.accept(set) {
		c.fail("a separator")
	}
}
