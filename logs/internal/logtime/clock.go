package logtime

import (
	"errors"
	"time"
)

// clock holds the parts of a time as its text gives them.
type clock struct {
	year, month, day     int // year is 0 if unknown
	hour, minute, second int
	nanos                int
	undated              bool // the layout has only a time of day

	zoned    bool
	offset   int    // in seconds, if zoned and there is no zoneName
	zoneName string // such as CST, China Standard Time or Asia/Shanghai

	counted bool // the text is an epoch, and instant replaces all the other fields
	instant time.Time
}

// wall returns the date and the time of day as seconds since 1970, as if they were in UTC.
func (c *clock) wall() (int64, error) {
	t := time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, min(c.second, 59), 0, time.UTC)
	if c.hour > 23 || c.minute > 59 || c.second > 60 { // 60 is a leap second
		return 0, errors.New("there is no such time of day")
	}
	if c.month < 1 || c.month > 12 || c.day < 1 || c.day > 28 && t.Day() != c.day {
		return 0, errors.New("there is no such date")
	}
	return t.Unix() + int64(c.second/60), nil
}

// isZero reports whether the clock shows the start of the year 1, in whatever zone.
func (c *clock) isZero() bool {
	return c.year == 1 && c.month == 1 && c.day == 1 && c.hour|c.minute|c.second|c.nanos == 0
}

func (c *clock) setDate(t time.Time) {
	year, month, day := t.Date()
	c.year, c.month, c.day = year, int(month), day
}

// setHalfDay turns an hour from 1 to 12 into one from 0 to 23. It leaves a higher one as it is.
func (c *clock) setHalfDay(afternoon bool) {
	if c.hour > 12 {
		return
	}
	c.hour %= 12
	if afternoon {
		c.hour += 12
	}
}
