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
	return strings.IndexByte("ydHhkmsS", s.letter) >= 0 || s.letter == 'M' && s.width < 3
}

var (
	months = strings.Fields("January February March April May June July August September October November December")
	days   = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")

	// synonyms maps each pattern letter that is parsed like another letter to
	// that letter.
	synonyms = map[byte]byte{'u': 'y', 'L': 'M', 'n': 'S', 'X': 'Z', 'x': 'Z', 'z': 'Z', 'V': 'Z', 'O': 'Z', 'K': 'h'}

	// commonMistakes maps the letters that are nearly always a mistake in a log's
	// layout to the advice for them.
	commonMistakes = map[byte]string{
		'Y': "Y is the year of the week: write yyyy",
		'D': "D is the day of the year: write dd for the day of the month",
		'f': "f is .NET's fraction of a second: write S",
		't': "t is .NET's AM or PM: write a, or put literal text in 'quotes'",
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
	for rest := strings.NewReplacer("\u202f", " ", "\u00a0", " ").Replace(layout); rest != ""; {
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
			b = cmp.Or(synonyms[b], b)
			if b == 'd' && width > 2 {
				return nil, fmt.Errorf("in the layout %.80q, ddd is .NET's day of the week: write EEE", layout)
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
		return nil, fmt.Errorf("in the layout %.80q, hh is the hour from 1 to 12: add a for AM and PM, or write HH if the "+
			"hours go up to 23", layout)
	}
	for i := range len(steps) - 1 {
		steps[i].packed = steps[i+1].numeric()
	}
	return steps, nil
}

func checkLetter(b byte, seen map[byte]bool) error {
	switch {
	case commonMistakes[b] != "":
		return errors.New(commonMistakes[b])
	case strings.IndexByte("yMdHhkmsSaEZ", b) < 0:
		return fmt.Errorf("%c is not one of the letters y M d H h k K m s S a E X Z z V O: put literal text in 'quotes'", b)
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
	zoned bool
	utc   bool // it ends in literal text that names UTC
}

func newJavaLayout(pattern string) (*javaLayout, error) {
	steps, err := compile(pattern)
	has := func(letter byte) bool {
		return slices.ContainsFunc(steps, func(s step) bool { return s.letter == letter })
	}
	// A literal 'Z' or 'UTC' at the end says that the writer's clock is in UTC.
	utc := strings.HasSuffix(pattern, "'Z'") || strings.HasSuffix(pattern, "UTC'") || strings.HasSuffix(pattern, "GMT'")
	return &javaLayout{steps, newGrid(steps), has('d'), has('Z'), utc}, err
}

func (l *javaLayout) read(t *clock, text string, _ time.Time) error {
	t.undated = !l.dated
	if l.grid.fits(text) && len(text) == len(l.grid.shape) {
		l.grid.read(t, text)
		return nil
	}
	c := cursor{rest: text}
	misused := c.java(t, l.steps)
	return cmp.Or(c.done(), misused)
}

func (l *javaLayout) extent(text string) int {
	if l.grid.fits(text) {
		return len(l.grid.shape)
	}
	c := cursor{rest: text}
	_ = c.java(new(clock), l.steps)
	return c.extent(text)
}

var errHourOfDay = errors.New("it says PM, and HH is the hour from 0 to 23: write hh")

// java consumes a time by the steps. It returns an error if the text has the
// steps' shape but contradicts them. The cursor records any other failure.
func (c *cursor) java(t *clock, steps []step) error {
	text := c.rest
	twelveHour, afternoon := false, false
	for i := range steps {
		s := &steps[i]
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
				c.abbreviationDot(steps[i+1:])
			}
		case 'd':
			t.day = c.number(least, most)
		case 'H', 'h':
			t.hour, twelveHour = c.number(least, most), s.letter == 'h'
		case 'k': // from 1 to 24
			if t.hour = c.number(least, most); t.hour == 24 {
				t.hour = 0
			}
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
			var found bool
			if afternoon, found = c.halfDay(); !found {
				c.fail("AM or PM")
			}
		case 'E':
			c.name("a day of the week", days)
			c.abbreviationDot(steps[i+1:])
		case 'Z':
			t.zoned = true
			t.offset, t.zoneName = c.zone()
		}
	}
	if twelveHour {
		t.setHalfDay(afternoon)
	} else if afternoon && t.hour < 12 {
		return errHourOfDay
	}
	return nil
}

// abbreviationDot consumes the dot of Canada's "Jan.", unless the next step takes it.
func (c *cursor) abbreviationDot(next []step) {
	if len(next) > 0 && (next[0].literal != "." || strings.HasPrefix(c.rest, "..")) {
		c.accept(".")
	}
}

// literal consumes one byte of the layout's own text, given the steps that follow it.
func (c *cursor) literal(s *step, next []step) {
	text := s.literal
	before := new(step)
	if len(next) > 0 {
		before = &next[0]
	}
	switch {
	case text == " " && before.literal == " ": // the last of a run of spaces takes them all
	case text == " " && c.skipSpaces(): // syslog pads its days: "Jan  2"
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
