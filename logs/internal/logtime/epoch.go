package logtime

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// epochLayout is a count since 1970. Its value is how many of the count's last
// digits are fractions of a second: 3 for milliseconds.
type epochLayout int

func (l epochLayout) read(t *clock, text string, _ time.Time) (err error) {
	t.counted = true
	t.instant, err = epoch(text, int(l))
	return err
}

func (epochLayout) extent(text string) int {
	c := cursor{rest: text}
	c.number(1, 19)
	if len(c.rest) > 1 && isDigit(c.rest[1]) && c.accept(".") {
		c.fraction(9)
	}
	return c.extent(text)
}

// evidentUnit asks epoch to take the unit from the size of the number.
const evidentUnit = -1

var (
	errNotNumber  = errors.New("it is not a number")
	errNotEvident = errors.New("the number is not clearly a time (if another member is, name that in fields.time)")
)

const year = 366 * 24 * time.Hour

// readNumber reads digits that could also be a duration, an id or a date. They
// count as an epoch only if they give a time between September 2001, when
// epochs reached their present length, and a year after the reference.
func readNumber(t *clock, text string, reference time.Time) error {
	latest := int64(2e9 - 1) // later epochs begin as dates do
	if !reference.IsZero() {
		latest = reference.Unix() + int64(year/time.Second)
	}
	instant, err := epoch(text, evidentUnit)
	isEpoch := err == nil && instant.Unix() >= 1e9 && instant.Unix() <= latest
	// Epochs of 2033 to 2036 can spell a date. Then the reference tells them apart.
	if isEpoch && (text[0] == '1' || instant.Sub(reference).Abs() < year) {
		t.counted, t.instant = true, instant
		return nil
	}
	if readPackedDate(t, text) && t.year <= time.Unix(latest, 0).UTC().Year() {
		return nil
	}
	*t = clock{counted: true, instant: instant}
	if !isEpoch {
		return errNotEvident
	}
	return nil
}

// readPackedDate reads yyyyMMddHH, optionally followed by minutes, seconds and
// a fraction. It reports whether the text is such a date.
func readPackedDate(t *clock, text string) bool {
	c := cursor{rest: text}
	t.year, t.month, t.day, t.hour = c.number(4, 4), c.number(2, 2), c.number(2, 2), c.number(2, 2)
	first := 2013 // an earlier year could also be read as yyMM
	if c.rest != "" {
		t.minute = c.number(2, 2)
	}
	if c.rest != "" {
		t.second, first = c.number(2, 2), 2000
	}
	if c.accept(".") || len(c.rest) == 3 {
		t.nanos = c.fraction(9)
	}
	_, err := t.wall()
	return c.wanted == "" && c.rest == "" && err == nil && t.year >= first
}

// epoch reads a count since 1970 whose last `digits` whole digits are fractions
// of a second. It parses the digits as integers, because a float64 is too
// imprecise for nanoseconds.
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
		digits = len(whole) - 10 // seconds have ten digits from 2001 to 2286
		if digits < 0 || digits > 9 || digits%3 != 0 {
			return time.Time{}, errNotEvident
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
