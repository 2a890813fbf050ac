package logtime

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file derives, from a time that cannot be read, the layouts that would read it.

// withAdvice adds to a layout's parse error the setting that would read the
// text.
func withAdvice(err error, failed layout, text string) error {
	if errors.Is(err, errNotEvident) {
		return fmt.Errorf("%w%s", err, adviceOnNumber(text))
	}
	_, isEpoch := failed.(epochLayout)
	if isEpoch || errors.Is(err, errHourOfDay) {
		return err
	}
	layouts := layoutsOf(text)
	switch {
	case len(layouts) == 0 && (errors.Is(err, errUnknownForm) || errors.Is(err, errDayOrMonth) || errors.Is(err, errNoDate)):
		return fmt.Errorf("%w: if it is a time, set time.layout to its Java pattern", err)
	case len(layouts) == 0:
		return err
	case errors.Is(err, errNoDate):
		return fmt.Errorf("%w: if the record has no date, set time.layout to %q", err, layouts[0])
	case len(layouts) == 1:
		return fmt.Errorf("%w: set time.layout to %q", err, layouts[0])
	}
	for i, layout := range layouts {
		first := map[byte]string{'d': "day", 'M': "month", 'y': "year"}[layout[strings.IndexAny(layout, "dMy")]]
		layouts[i] = fmt.Sprintf("%q if the %s comes first", layout, first)
	}
	return fmt.Errorf("%w: set time.layout to %s", err, strings.Join(layouts, ", or to "))
}

// adviceOnNumber suggests the layouts under which a number is a time from 1973
// to 2099.
func adviceOnNumber(text string) string {
	digits := leadingDigits(text)
	var layouts []string
	if digits >= 9 && digits <= 19 && digits%3 != 2 {
		unit := [...]string{"epoch_s", "epoch_ms", "epoch_us", "epoch_ns"}[(digits-9)/3]
		layouts = append(layouts, unit)
	}
	if digits == len(text) {
		layouts = append(layouts, map[int][]string{
			6: {"yyMMdd"}, 8: {"yyyyMMdd"}, 10: {"yyyyMMddHH", "yyMMddHHmm"}, 12: {"yyyyMMddHHmm", "yyMMddHHmmss"},
			14: {"yyyyMMddHHmmss"},
		}[digits]...)
	}
	var choices []string
	for _, layout := range layouts {
		if t, ok := tryLayout(layout, text); ok && t.Year() >= 1973 && t.Year() < 2100 {
			choices = append(choices, fmt.Sprintf("%q if it means %s", layout, t.Format(time.DateOnly)))
		}
	}
	switch {
	case len(choices) > 0:
		return ": set time.layout to " + strings.Join(choices, ", or to ")
	case digits == 5 && (text[0] == '3' || text[0] == '4'):
		return ": if it is a spreadsheet's count of days, format the column as a date and save the file again"
	}
	return ""
}

// tryLayout reads text in a layout, as if it were in UTC.
func tryLayout(layout, text string) (time.Time, bool) {
	const leapYear = 2000
	p, err := New(layout, nil, 0)
	var r Reader
	if err != nil || p.layout.read(&r.clock, text, time.Time{}) != nil {
		return time.Time{}, false
	}
	r.clock.zoneName = "" // what a name means depends on the source's zone
	var reading Reading
	err = r.resolve(&reading, leapYear, &Context{Reference: time.Unix(0, 0), Zone: time.UTC})
	return reading.Time, err == nil
}

var (
	timeToken = regexp.MustCompile(`\d+|(?i:[ap]\.m\.)|[A-Za-z]+|(?s:.)`)
	zoneAtEnd = regexp.MustCompile(`^((UTC|GMT)?[-+]\d\d?(:?\d\d)?|Z|[A-Z]{3,5}|[A-Z][a-z]+/[\w/]+)$`)
)

// separators holds the literal text that a suggested layout may contain. Any
// other text could affect the time, as 下午 (PM) does.
const separators = " \u00a0\u202f-/.,:_@[]()年月日时分秒"

// layoutsOf returns the Java patterns that read text: one for each order in which its date can be.
func layoutsOf(text string) (layouts []string) {
	const longest = 64
	if len(text) > longest {
		return nil
	}
	parts, date := patternOf(text)
	if parts == nil {
		return nil
	}
	for _, order := range map[int][]string{0: {""}, 2: {"dM", "Md"}, 3: {"dMy", "Mdy", "yMd"}}[len(date)] {
		filled := slices.Clone(parts)
		for i, at := range date {
			filled[at] = datePattern(order[i], parts[at])
		}
		layout := strings.Join(filled, "")
		if _, ok := tryLayout(layout, text); ok {
			layouts = append(layouts, layout)
		}
	}
	return layouts
}

// datePattern returns the pattern for a part of a date, given its letter.
func datePattern(letter byte, value string) string {
	switch {
	case letter == 'y':
		return strings.Repeat("y", max(2, len(value)))
	case letter == 'M' && !isDigit(value[0]):
		return "MMM"
	}
	return string(letter)
}

// patternOf returns the parts of a Java pattern for text, or nil. The parts at
// the indices in date are still pieces of the text, because the order of day,
// month and year is unknown.
func patternOf(text string) (parts []string, date []int) {
	clock, hour := []string{"H", "mm", "ss", "SSS"}, -1
	for _, at := range timeToken.FindAllStringIndex(text, -1) {
		token, rest := text[at[0]:at[1]], text[at[1]:]
		_, isHalfDay := (&cursor{rest: token}).halfDay()
		switch inClock := hour >= 0 && hour+2*(4-len(clock)) == len(parts) && parts[len(parts)-1] != " "; {
		case isHalfDay && hour >= 0 && (len(token) == len("PM") || len(token) == len("p.m.")):
			parts[hour], token = "h", "a"
		case hour >= 0 && zoneAtEnd.MatchString(text[at[0]:]):
			return append(parts, "z"), date
		case isDigit(token[0]) && hour < 0 && (len(date) == 3 || len(token) <= 2 && strings.HasPrefix(rest, ":")):
			hour, token, clock = len(parts), clock[0], clock[1:]
		case isDigit(token[0]) && inClock && len(clock) > 0:
			token, clock = clock[0], clock[1:]
		case isDigit(token[0]), isName(token, months):
			date = append(date, len(parts))
		case isName(token, days):
			token = "EEE"
		case token == "T" || token == "at":
			token = "'" + token + "'"
		case token == "\u00a0" || token == "\u202f":
			token = " "
		case !strings.Contains(separators, token):
			return nil, nil
		}
		parts = append(parts, token)
	}
	if hour < 0 && len(date) < 3 { // such as 1.5 or 3/4
		return nil, nil
	}
	return parts, date
}

func isName(word string, names []string) bool {
	c := cursor{rest: word}
	c.name("a name", names)
	return c.wanted == "" && c.rest == ""
}
