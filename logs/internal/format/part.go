package format

import (
	"strings"
	"unicode/utf8"
)

type kind uint8

const (
	literal    kind = iota
	shaped          // a value that its scan function delimits
	optional        // values with their own punctuation, or nothing, as its take function finds
	open            // a value within one line
	message         // an open value of any number of lines, with more of the pattern behind it
	remainder       // all the text that is left
	lineEnd         // LF, CRLF or the end of the text
	groupStart      // the start of parts that are padded as a whole
	groupEnd
)

// A part is one piece of a template.
type part struct {
	kind kind
	// text is a literal's text, or else the part as its pattern spells it.
	text string
	name string
	// scan returns the length of the value at the start of its argument, or -1. If it fails, it has read little.
	scan func(string) int
	// take appends the members at the start of s, which have the names in gives. It returns their length, or -1.
	take  func(dst []Member, s string) ([]Member, int)
	gives []string

	// A value or a group is padded with spaces to width characters, at its end if leftAligned.
	width       int
	leftAligned bool
	truncated   bool // the logger cuts a long value in a way that hides its brackets
	group       int  // a group's number
	coloured    bool // the group may have had colour codes, which counted towards its width

	// The rest is about open values.

	// opener is the bracket that the value stands in, or 0. The value does not end within such brackets of its own.
	opener byte
	// collection marks a value that, if it begins with a bracket, goes on to that bracket's partner.
	collection bool
	// list marks a value that does not end between two items, as in "a, b", unless the text has no other reading.
	list bool
	// guarded marks a value that a stranger chooses. A text in which it could end in two places is refused.
	guarded bool
	// quotesEmpty marks a value for which "" stands if it is empty.
	quotesEmpty bool
}

func (p *part) isOpen() bool { return p.kind == open || p.kind == message }

func (p *part) isGroupEdge() bool { return p.kind == groupStart || p.kind == groupEnd }

// closers maps each opening bracket to its partner.
var closers = [256]byte{'[': ']', '(': ')', '{': '}', '<': '>'}

// least returns the length that the open value at the start of line has at least.
func (p *part) least(line string) int {
	n, _ := characters(line, p.width)
	if p.opener != 0 {
		end := unpairedCloser(line, p.opener)
		if end >= 0 && end < n && n < len(line) && unpairedCloser(line[end+1:n+1], p.opener) == n-end-1 {
			return n // it fills its width, and was cut within brackets of its own
		}
		if end >= 0 {
			return end
		}
	} else if p.collection && line != "" && closers[line[0]] != 0 {
		if end := unpairedCloser(line[1:], line[0]); end >= 0 {
			return max(n, 1+end+1)
		}
	}
	return n
}

// unpairedCloser returns the place of the first bracket in s that closes an opener which stands before s, or -1.
func unpairedCloser(s string, opener byte) int {
	closer := closers[opener]
	if end := strings.IndexByte(s, closer); end < 0 || strings.IndexByte(s[:end], opener) < 0 { // as nearly always
		return end
	}
	for i, depth := 0, 0; i < len(s); i++ {
		switch s[i] {
		case opener:
			depth++
		case closer:
			depth--
			if depth < 0 {
				return i
			}
		}
	}
	return -1
}

// characters returns the length of the first count characters of s, as Java counts them, and how many s lacks.
func characters(s string, count int) (n, lacking int) {
	for ; count > 0 && n < len(s); count-- {
		_, size := utf8.DecodeRuneInString(s[n:])
		n += size
		if size == 4 { // two characters to Java
			count--
		}
	}
	return n, max(count, 0)
}

// betweenItems reports whether a place in s is at or within the ", " or "; " of a list.
func betweenItems(s string, at int) bool {
	if at > 0 && at < len(s) && s[at] == ' ' {
		at--
	}
	return strings.HasPrefix(s[at:], ", ") || strings.HasPrefix(s[at:], "; ")
}

func (p *part) unpad(value string) string {
	switch {
	case p.width == 0:
		return value
	case p.leftAligned:
		return strings.TrimRight(value, " ")
	}
	return strings.TrimLeft(value, " ")
}

// leadingPadding returns the length of the padding at the start of s.
func (p *part) leadingPadding(s string) int {
	if p.leftAligned {
		return 0
	}
	return spaceClass.span(s[:min(p.width, len(s))])
}

// trailingPadding returns the length of the padding at the start of s, or -1. It follows a group whose text is
// written, and comes before the literal next.
func (p *part) trailingPadding(written, s, next string) int {
	if !p.leftAligned {
		return 0
	}
	_, lacking := characters(written, p.width)
	kept := spaceClass.span(next)
	spaces := spaceClass.span(s[:min(lacking+kept, len(s))])
	switch {
	case lineEndLength(s[spaces:]) >= 0:
		return min(spaces, lacking)
	case p.coloured:
		return max(0, spaces-kept)
	case spaces < lacking:
		return -1
	}
	return lacking
}

// read returns the shaped value at the start of s, and its length with the padding, or -1.
func (p *part) read(s string) (string, int) {
	start := p.leadingPadding(s)
	n := p.scan(s[start:])
	if n < 0 {
		return "", -1
	}
	end := start + n
	for p.leftAligned && end < min(p.width, len(s)) && s[end] == ' ' {
		end++
	}
	return s[start : start+n], end
}

// literalLength returns the length of the literal at the start of s, or -1. Editors and shippers strip the spaces at
// the end of a line, so those may be missing.
func literalLength(s, literal string) int {
	if strings.HasPrefix(s, literal) {
		return len(literal)
	}
	if rest, ok := strings.CutPrefix(s, strings.TrimRight(literal, " ")); ok && lineEndLength(rest) >= 0 {
		return len(s) - len(rest)
	}
	return -1
}

func lineEndLength(s string) int {
	switch {
	case s == "":
		return 0
	case s[0] == '\n':
		return 1
	case strings.HasPrefix(s, "\r\n"):
		return 2
	}
	return -1
}
