package search

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Roll is how much time one index holds.
type Roll string

// The rolls, as the configuration spells them.
const (
	Quarter Roll = "quarter"
	Month   Roll = "month"
	Day     Roll = "day"
	All     Roll = "all"
)

// Period is the time that an index holds: from Start up to but not including End. Both are zero for the periods
// "all", "undated" and "outliers", whose documents age one by one.
type Period struct {
	Name       string // the end of the index's name; it holds no hyphen or underscore
	Start, End time.Time
}

// periodOfDate returns the period that holds a day of a zone's calendar.
func (r Roll) periodOfDate(year, month, day int, zone *time.Location) Period {
	midnight := func(month, day int) time.Time {
		t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, zone)
		if t.Hour() > 12 { // summer time skipped this midnight, and t is on the evening before
			_, t = t.ZoneBounds()
		}
		return t
	}
	switch r {
	case Quarter:
		q := (month + 2) / 3
		return Period{fmt.Sprintf("%04dq%d", year, q), midnight(3*q-2, 1), midnight(3*q+1, 1)}
	case Month:
		return Period{fmt.Sprintf("%04d.%02d", year, month), midnight(month, 1), midnight(month+1, 1)}
	case Day:
		return Period{fmt.Sprintf("%04d.%02d.%02d", year, month, day), midnight(month, day), midnight(month, day+1)}
	}
	return Period{Name: string(All)}
}

// The last hours of the year 9999 fall in the year 10000 east of Greenwich.
var periodName = regexp.MustCompile(`^(\d{4}|10000)(?:q([1-4])|\.(0[1-9]|1[0-2])(?:\.(0[1-9]|[12]\d|3[01]))?)$`)

// parsePeriod parses the period of any roll, so that indices stay usable after
// that setting changes.
func parsePeriod(name string, zone *time.Location) (Period, bool) {
	m := periodName.FindStringSubmatch(name)
	number := func(group int) int { n, _ := strconv.Atoi(m[group]); return n }
	switch {
	case m == nil:
		return Period{Name: name}, name == undated || name == outliers || name == string(All)
	case m[2] != "":
		return Quarter.periodOfDate(number(1), 3*number(2), 1, zone), true
	case m[4] == "":
		return Month.periodOfDate(number(1), number(3), 1, zone), true
	}
	return Day.periodOfDate(number(1), number(3), number(4), zone), true
}

// olderThan reports whether the whole period lies more than age before now. An age of zero means never.
func (p Period) olderThan(age time.Duration, now time.Time) bool {
	return age > 0 && !p.End.IsZero() && p.End.Before(now.Add(-age))
}

// firstPlausible is later than the times that clocks start from when they are not set: 1970, and 1980 for FAT and GPS.
var firstPlausible = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)

// dated reports whether the period has a start and an end.
func (p Period) dated() bool { return !p.End.IsZero() }

// ancient reports whether the period is too early for any log.
func (p Period) ancient() bool { return p.dated() && p.End.Before(firstPlausible) }

// ahead reports whether the period starts further in the future than a wrong
// zone could explain.
func (p Period) ahead(now time.Time) bool { return p.Start.After(now.Add(zoneMargin)) }

// plausible reports whether a log can have been written in the period.
func (p Period) plausible(now time.Time) bool { return p.dated() && !p.ancient() && !p.ahead(now) }

// current reports whether live logs, even if they are some days late, belong in
// the period.
func (p Period) current(now time.Time) bool {
	return !p.dated() || p.plausible(now) && !p.olderThan(7*24*time.Hour, now)
}

// touches reports whether the period, widened by margin on both sides, overlaps
// the times from `from` up to but not including `to`. A zero time sets no
// bound.
func (p Period) touches(from, to time.Time, margin time.Duration) bool {
	if p.End.IsZero() {
		return p.Name != undated || from.IsZero() && to.IsZero()
	}
	return (from.IsZero() || from.Before(p.End.Add(margin))) && (to.IsZero() || to.After(p.Start.Add(-margin)))
}
