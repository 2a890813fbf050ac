package logtime

import (
	"errors"
	"fmt"
	"time"
)

// clock holds the parts of a time as its text gives them.
type clock struct {
	year, month, day     int // year is 0 if unknown
	hour, minute, second int
	nanos                int

	zoned        bool
	offset       int    // in seconds, if zoned and there is no abbreviation
	abbreviation string // such as CST
}

// in returns the time, taking zone if the text names none.
func (c *clock) in(zone *time.Location) (time.Time, error) {
	if c.month < 1 || c.month > 12 || c.day < 1 ||
		c.day > 28 && time.Date(c.year, time.Month(c.month), c.day, 0, 0, 0, 0, time.UTC).Day() != c.day {
		return time.Time{}, errors.New("there is no such date")
	}
	if c.hour > 23 || c.minute > 59 || c.second > 60 { // 60 is a leap second
		return time.Time{}, errors.New("there is no such time of day")
	}
	date := func(zone *time.Location) time.Time {
		return time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, c.nanos, zone)
	}
	if !c.zoned {
		return date(zone), nil
	}
	if c.abbreviation == "" {
		return date(time.UTC).Add(-time.Duration(c.offset) * time.Second), nil
	}
	// CST is used in China, Cuba and Chicago, so an abbreviation counts only if the source's zone uses it. Looking at
	// a day to each side finds both readings of the hour that repeats when summer time ends.
	for _, shift := range []time.Duration{0, -24 * time.Hour, 24 * time.Hour} {
		if name, offset := date(zone).Add(shift).Zone(); name == c.abbreviation {
			return date(time.UTC).Add(-time.Duration(offset) * time.Second), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s can mean several zones, and is not a name of %s: set time.zone",
		c.abbreviation, zone)
}

// clockSkew is how far a record's own time may lie after its reference time.
const clockSkew = 7 * 24 * time.Hour

// inLikelyYear returns the time in the latest year that has the date and does not put it in the reference's future.
func (c *clock) inLikelyYear(zone *time.Location, reference time.Time) (time.Time, error) {
	if reference.IsZero() {
		return time.Time{}, errors.New("it has no year, and the record has no other time to infer one from: set time.year")
	}
	latest := reference.UTC().Add(clockSkew)
	var failure error
	for c.year = latest.Year(); c.year >= latest.Year()-8; c.year-- { // leap years are at most eight apart
		t, err := c.in(zone)
		if err == nil && !t.After(latest) {
			return t, nil
		}
		if err != nil {
			failure = err
		}
	}
	return time.Time{}, failure
}

// onLikelyDay returns the latest moment with this time of day that is at most an hour after the reference.
func (c *clock) onLikelyDay(zone *time.Location, reference time.Time) (time.Time, error) {
	if reference.IsZero() {
		return time.Time{}, errors.New("it has no date, and the record has no other time to infer one from")
	}
	latest := reference.Add(time.Hour)
	for day := latest.UTC().AddDate(0, 0, 1); ; day = day.AddDate(0, 0, -1) { // no zone is a whole day ahead
		c.year, c.month, c.day = day.Year(), int(day.Month()), day.Day()
		if t, err := c.in(zone); err != nil || !t.After(latest) {
			return t, err
		}
	}
}
