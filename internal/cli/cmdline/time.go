package cmdline

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// maxDuration keeps a deadline that is computed from a flag from overflowing.
const maxDuration = 365 * 24 * time.Hour

// DurationVar is like FlagSet.DurationVar, but refuses a duration that is negative or longer than a year.
func DurationVar(flags *pflag.FlagSet, d *time.Duration, name string, initial time.Duration, usage string) {
	flags.DurationVar(d, name, initial, usage)
	f := flags.Lookup(name)
	f.Value = boundedDuration{f.Value}
	if initial == 0 {
		f.DefValue = "" // pflag hides a default of 0s only for its own duration type
	}
}

type boundedDuration struct{ pflag.Value }

func (b boundedDuration) Set(s string) error {
	switch d, err := time.ParseDuration(s); {
	case err == nil && d < 0:
		return errors.New("a duration cannot be negative")
	case err != nil || d > maxDuration:
		return fmt.Errorf("give a duration with its unit, such as 30s or 5m, of %.0fh at most", maxDuration.Hours())
	}
	return b.Value.Set(s)
}

var leadingDays = regexp.MustCompile(`^\d{1,5}[dD]`)

// parseDays is time.ParseDuration for a duration that may start with days, such as 7d or 1d12h.
func parseDays(s string) (time.Duration, error) {
	return time.ParseDuration(leadingDays.ReplaceAllStringFunc(s, func(days string) string {
		n, _ := strconv.Atoi(days[:len(days)-1]) // the pattern allows only digits
		return fmt.Sprintf("%dh", 24*n)
	}))
}

// Age returns the parser, for FlagSet.Func, of a duration that is above zero and may start with days.
func Age(age *time.Duration) func(string) error {
	return func(s string) (err error) {
		*age, err = parseDays(s)
		if err != nil || *age <= 0 {
			return errors.New("write an age with its unit, such as 270d or 12h")
		}
		return nil
	}
}

// Time returns the parser, for FlagSet.Func, of an RFC 3339 time, a date or time in UTC, or an age above zero.
func Time(t *time.Time) func(string) error {
	return func(s string) error {
		var ok bool
		*t, ok = parseTime(s, time.Nanosecond, "2006-01-02T15:04:05", "2006-01-02T15:04")
		if !ok {
			return errors.New("write a time such as 2026-03-01T09:30:00+08:00, a date such as 2026-03-01, or an age such as 15m")
		}
		return nil
	}
}

// ParseZonedTime parses an RFC 3339 time, a date in UTC, or an age. Unlike Time it refuses a time of day without a zone,
// because a wrong guess at the zone could make a command delete the wrong things.
func ParseZonedTime(s string) (time.Time, error) {
	t, ok := parseTime(strings.TrimSpace(s), 0)
	if !ok {
		return t, errors.New("write a time with its zone (2026-03-01T08:00:00+08:00), a date in UTC " +
			"(2026-03-01), or an age (15m, 2h, 7d)")
	}
	return t, nil
}

// parseTime parses an age of at least minAge, or a time in RFC 3339, as a date, or in one of the further layouts.
// A space may stand for the T.
func parseTime(s string, minAge time.Duration, layouts ...string) (time.Time, bool) {
	if age, err := parseDays(s); err == nil && age >= minAge {
		return time.Now().Add(-age), true
	}
	for _, layout := range append(layouts, time.RFC3339, time.DateOnly) {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
