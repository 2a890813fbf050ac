package format

import (
	"strings"
	"unicode/utf8"
)

type kind uint8

const (
	literal    kind = iota
	shaped          // a value that its scan function delimits
	optional        // values with their own punctuation, or nothing; its take function decides
	open            // a value within one line
	message         // an open value of any number of lines, which more of the pattern follows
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
	// scan returns the length of the value at the start of its argument, or -1.
	// It must read only a bounded number of bytes before it fails.
	scan func(string) int
	// take appends the members at the start of s, whose names are among
	// memberNames. It returns how many bytes they take, or -1.
	take        func(dst []Member, s string) ([]Member, int)
	memberNames []string

	// A value or a group is padded with spaces to width characters, at its end if leftAligned.
	width       int
	leftAligned bool
	truncated   bool // the logger truncates a long value, which can unbalance its brackets
	group       int  // a group's number
	coloured    bool // the group may have had colour codes, which counted towards its width

	// The remaining fields apply to open values.

	// opener is the bracket that encloses the value, or 0. The value does not end
	// within a nested pair of the same brackets.
	opener byte
	// collection marks a value that, if it begins with a bracket, extends at
	// least to the matching closing bracket.
	collection bool
	// list marks a value that does not end between two items, as in "a, b",
	// unless the text matches in no other way.
	list bool
	// untrusted marks a value that a client chooses. A text in which the value
	// could end at two positions is rejected.
	untrusted bool
	// quotesEmpty marks a value that is written as "" when it is empty.
	quotesEmpty bool
}

func (p *part) isOpen() bool { return p.kind == open || p.kind == message }

func (p *part) isGroupEdge() bool { return p.kind == groupStart || p.kind == groupEnd }

// closers maps each opening bracket to its closing bracket.
var closers = [256]byte{'[': ']', '(': ')', '{': '}', '<': '>'}

// minLength returns the least length of the open value at the start of line,
// given the part's width and brackets.
func (p *part) minLength(line string) int {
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

// unpairedCloser returns the position of the first bracket in s that closes an
// opener from before s, or -1.
func unpairedCloser(s string, opener byte) int {
	closer := closers[opener]
	if end := strings.IndexByte(s, closer); end < 0 || strings.IndexByte(s[:end], opener) < 0 { // the usual case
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

// characters returns the length in bytes of the first count characters of s, as
// Java counts characters, and by how many characters s is too short.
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

// betweenItems reports whether a position in s is at or within the ", " or "; "
// of a list.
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

// trailingPadding returns the length of a group's padding at the start of s, or
// -1. written is the group's text, and next is the literal that follows the
// padding.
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
