package logtime

import "strings"

// A grid is the fast path for a layout such as yyyy-MM-dd HH:mm:ss,SSS, in
// which every digit has a fixed position. It accepts only text that the
// layout's steps would read the same way, and leaves any other text to the
// steps.
type grid struct {
	shape string // the text, with 0 for each digit
	cells []cell
	year  int // the position of the year, if it has four digits
}

// A cell is the position of one number in a grid.
type cell struct {
	letter   byte
	from, to int
}

// newGrid returns nil if the steps have no fixed shape.
func newGrid(steps []step) *grid {
	g := new(grid)
	for i, s := range steps {
		switch {
		case s.letter == 0 && !isDigit(s.literal[0]) && s.literal != "\t" && !strings.HasSuffix(g.shape+s.literal, "  "):
			g.shape += s.literal
		case s.width == 2 && strings.IndexByte("yMdHms", s.letter) >= 0,
			s.letter == 'y' && s.width == 4,
			s.letter == 'S' && s.width >= 3 && s.width <= 9 && i > 0:
			if s.letter == 'y' && s.width == 4 {
				g.year = len(g.shape)
			}
			g.cells = append(g.cells, cell{s.letter, len(g.shape), len(g.shape) + s.width})
			g.shape += strings.Repeat("0", s.width)
		default:
			return nil
		}
	}
	if strings.HasSuffix(g.shape, " ") {
		return nil
	}
	return g
}

// fits reports whether text begins with the shape and no further digit follows.
// It returns false for a nil grid.
func (g *grid) fits(text string) bool {
	if g == nil || len(text) < len(g.shape) || len(text) > len(g.shape) && isDigit(text[len(g.shape)]) {
		return false
	}
	text = text[:len(g.shape)]
	for i := range len(text) {
		if want := g.shape[i]; text[i] != want && (want != '0' || !isDigit(text[i])) {
			return false
		}
	}
	return !strings.HasPrefix(text[g.year:], "0000") // year 0 would be taken for a missing year
}

// read fills t from text, which fits.
func (g *grid) read(t *clock, text string) {
	for _, c := range g.cells {
		n := 0
		for i := c.from; i < c.to; i++ {
			n = n*10 + int(text[i]-'0')
		}
		switch c.letter {
		case 'y':
			t.year = n
			if c.to-c.from == 2 {
				t.year = fullYear(n)
			}
		case 'M':
			t.month = n
		case 'd':
			t.day = n
		case 'H':
			t.hour = n
		case 'm':
			t.minute = n
		case 's':
			t.second = n
		case 'S':
			for range 9 - (c.to - c.from) {
				n *= 10
			}
			t.nanos = n
		}
	}
}
