package logtime

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A step is a run of one pattern letter, or literal text.
type step struct {
	letter  byte // 0 for a literal
	width   int
	packed  bool // a number follows at once, as in yyMMdd, so the width is exact
	literal string
	quoted  string // the literal, for an error
}

func literalStep(text string) step { return step{literal: text, quoted: strconv.Quote(text)} }

func (s step) numeric() bool {
	return strings.IndexByte("ydHhmsS", s.letter) >= 0 || s.letter == 'M' && s.width < 3
}

var (
	months = strings.Fields("January February March April May June July August September October November December")
	days   = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")

	// synonyms maps the letters that are read alike to one of them.
	synonyms = map[byte]byte{'u': 'y', 'L': 'M', 'n': 'S', 'X': 'Z', 'x': 'Z', 'z': 'Z'}

	// slips are letters that Java knows, but that in a log's layout are nearly always meant as another.
	slips = map[byte]string{
		'Y': "Y is the year of the week: write yyyy",
		'D': "D is the day of the year: write dd",
		'T': "write a literal T as 'T'",
	}
)

// compile turns a pattern of Java's DateTimeFormatter into steps.
func compile(layout string) ([]step, error) {
	if strings.Contains(layout, "%") || strings.Contains(layout, "2006") {
		return nil, fmt.Errorf("%.80q is not a Java-style layout: write it like yyyy-MM-dd HH:mm:ss.SSS", layout)
	}
	var steps []step
	seen := map[byte]bool{}
	quoted := false
	for rest := layout; rest != ""; {
		b, width := rest[0], 1
		switch {
		case strings.HasPrefix(rest, "''"):
			steps, width = append(steps, literalStep("'")), 2
		case b == '\'':
			quoted = !quoted
		case quoted || b|0x20 < 'a' || b|0x20 > 'z':
			steps = append(steps, literalStep(rest[:1]))
		default:
			width = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			if synonym, ok := synonyms[b]; ok {
				b = synonym
			}
			if err := checkLetter(b, seen); err != nil {
				return nil, fmt.Errorf("in the layout %.80q, %w", layout, err)
			}
			steps, seen[b] = append(steps, step{letter: b, width: width}), true
		}
		rest = rest[width:]
	}
	switch {
	case quoted:
		return nil, fmt.Errorf("the layout %.80q has an unclosed quote", layout)
	case (!seen['M'] || !seen['d']) && (seen['y'] || seen['M'] || seen['d'] || !seen['m']):
		return nil, fmt.Errorf("the layout %.80q needs a month (MM or MMM) and a day (dd)", layout)
	case seen['h'] && !seen['a']:
		return nil, fmt.Errorf("in the layout %.80q, hh is the hour from 1 to 12: write HH, or add a for AM and PM", layout)
	}
	for i := range len(steps) - 1 {
		steps[i].packed = steps[i+1].numeric()
	}
	return steps, nil
}

func checkLetter(b byte, seen map[byte]bool) error {
	switch {
	case slips[b] != "":
		return errors.New(slips[b])
	case strings.IndexByte("yMdHhmsSaEZ", b) < 0:
		return fmt.Errorf("%c is not one of the letters y M d H h m s S a E X Z z: put literal text in 'quotes'", b)
	case seen[b]:
		return fmt.Errorf("%c appears twice (MM is the month, mm the minute, ss the second and SSS its fraction)", b)
	}
	return nil
}

// A javaLayout is a compiled pattern.
type javaLayout struct {
	steps []step
	grid  *grid // nil unless every part has a fixed width
	dated bool
	zone  *time.Location
	year  int // or 0
}

func newJavaLayout(pattern string, zone *time.Location, year int) (*javaLayout, error) {
	steps, err := compile(pattern)
	dated := slices.ContainsFunc(steps, func(s step) bool { return s.letter == 'd' })
	return &javaLayout{steps, newGrid(steps), dated, zone, year}, err
}

func (l *javaLayout) read(text string, reference time.Time) (time.Time, error) {
	t := clock{year: l.year}
	if l.grid.fits(text) && len(text) == len(l.grid.shape) {
		l.grid.read(&t, text)
	} else {
		c := cursor{rest: text}
		misused := c.java(&t, l.steps)
		if err := cmp.Or(c.done(), misused); err != nil {
			return time.Time{}, err
		}
	}
	switch {
	case !l.dated:
		return t.onLikelyDay(l.zone, reference)
	case t.year == 0:
		return t.inLikelyYear(l.zone, reference)
	}
	return t.in(l.zone)
}

func (l *javaLayout) extent(text string) int {
	if l.grid.fits(text) {
		return len(l.grid.shape)
	}
	c := cursor{rest: text}
	if _ = c.java(new(clock), l.steps); c.wanted != "" {
		return -1
	}
	return len(text) - len(c.rest)
}

var errHourOfDay = errors.New("it says PM, and HH is the hour from 0 to 23: write hh")

// java consumes a time by the steps. An error means that the text has their shape, and contradicts them.
func (c *cursor) java(t *clock, steps []step) error {
	text := c.rest
	twelveHour, afternoon := false, false
	for i, s := range steps {
		least, most := 1, 2
		if s.packed {
			least, most = s.width, s.width
		}
		switch s.letter {
		case 0:
			c.literal(s, steps[i+1:])
		case 'y':
			t.year = c.year(s.width)
		case 'M':
			if s.numeric() {
				t.month = c.number(least, most)
			} else {
				t.month = 1 + c.name("a month", months)
			}
		case 'd':
			t.day = c.number(least, most)
		case 'H', 'h':
			t.hour, twelveHour = c.number(least, most), s.letter == 'h'
		case 'm':
			t.minute = c.number(least, most)
		case 's':
			t.second = c.number(least, most)
		case 'S':
			if !s.packed {
				most = math.MaxInt
			}
			var separator byte
			if at := len(text) - len(c.rest); at > 0 {
				separator = text[at-1]
			}
			t.nanos = c.subsecond(separator, most)
		case 'a':
			if afternoon = c.word("PM"); !afternoon && !c.word("AM") {
				c.fail("AM or PM")
			}
		case 'E':
			c.name("a day of the week", days)
		case 'Z':
			t.zoned = true
			t.offset, t.abbreviation = c.zone()
		}
	}
	if twelveHour && t.hour <= 12 {
		if t.hour %= 12; afternoon {
			t.hour += 12
		}
	} else if afternoon && t.hour < 12 {
		return errHourOfDay
	}
	return nil
}

// literal consumes one byte of the layout's own text, given the steps that follow it.
func (c *cursor) literal(s step, next []step) {
	text := s.literal
	var before step
	if len(next) > 0 {
		before = next[0]
	}
	switch {
	case text == " " && before.literal == " ": // the last of a run of spaces takes them all
	case text == " " && c.accept(" \t"): // syslog pads its days: "Jan  2"
		c.rest = strings.TrimLeft(c.rest, " \t")
	case before.letter == 'S' && strings.Contains(".,:", text) && c.accept(".,:"):
	case !c.accept(text):
		c.fail(s.quoted)
	}
}

// fullYear returns the year that two digits mean: 1969 to 2068, as in POSIX.
func fullYear(yy int) int { return 1969 + (yy+31)%100 }

func (c *cursor) year(width int) int {
	if width == 2 {
		return fullYear(c.number(2, 2))
	}
	if strings.HasPrefix(c.rest, "0000") {
		c.fail("a year between 1 and 9999")
	}
	return c.number(4, 4)
}
