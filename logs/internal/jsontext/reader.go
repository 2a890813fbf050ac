package jsontext

import (
	"math"
	"strings"
)

// AnyDepth sets no limit on nesting. Each level costs one byte of memory, and
// no stack.
const AnyDepth = math.MaxInt

// Member is one member of an object, or element of an array. Its strings point into the text unless they had escapes.
type Member struct {
	Name  string
	Value string
	JSON  bool // Value is JSON text other than a string: a number, true, false, null, an array or an object
}

// Nests reports whether the value is an object or an array.
func (m *Member) Nests() bool { return m.JSON && (m.Value[0] == '{' || m.Value[0] == '[') }

// IsNumber reports whether the value is a number.
func (m *Member) IsNumber() bool { return m.JSON && (m.Value[0] == '-' || m.Value[0]-'0' <= 9) }

// A Reader yields the members of one object, or the elements of one array,
// which have no names. It validates the syntax as it reads, but not the UTF-8.
type Reader struct {
	text     string
	at       int // of the next member; or -1 if there is none
	maxDepth int
	closer   byte
	valid    bool
}

// Read returns a reader of an object or an array that has at most maxDepth levels, itself included.
func Read(text string, maxDepth int) Reader {
	r := Reader{text: text, at: -1, maxDepth: maxDepth}
	i := skipSpace(text, 0)
	if c := byteAt(text, i); c == '{' || c == '[' {
		r.closer, r.at = closerOf(c), skipSpace(text, i+1)
		if byteAt(text, r.at) == r.closer {
			r.finish(r.at)
		}
	}
	return r
}

// IsObject reports whether the text begins as an object does.
func (r *Reader) IsObject() bool { return r.closer == '}' }

// Valid reports, once Next has returned false, whether the whole text was an object or an array within the limit.
func (r *Reader) Valid() bool { return r.valid }

// Next sets m to the next member. It returns false after the last member, and
// at the first syntax error.
func (r *Reader) Next(m *Member) bool {
	s, i := r.text, r.at
	if i < 0 {
		return false
	}
	r.at, m.Name = -1, ""
	if r.IsObject() {
		m.Name, i = cutString(s, i)
		if i = afterColon(s, i); i < 0 {
			return false
		}
	}
	if m.JSON = byteAt(s, i) != '"'; !m.JSON {
		m.Value, i = cutString(s, i)
	} else if end := valueEnd(s, i, r.maxDepth-1); end >= 0 {
		m.Value, i = s[i:end], end
	} else {
		return false
	}
	i = skipSpace(s, i)
	switch byteAt(s, i) {
	case ',':
		r.at = skipSpace(s, i+1)
	case r.closer:
		r.finish(i)
	default:
		return false
	}
	return true
}

func (r *Reader) finish(closer int) {
	r.at, r.valid = -1, skipSpace(r.text, closer+1) == len(r.text)
}

// Valid reports whether text is one JSON value. It does not check that the text
// is UTF-8.
func Valid(text string) bool {
	return skipSpace(text, valueEnd(text, skipSpace(text, 0), AnyDepth)) == len(text)
}

// The functions below take a position in s and return a later position. They
// return -1 for a syntax error, and also when they are given -1.

// byteAt returns 0, which begins no token, for a position outside s.
func byteAt(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func closerOf(opener byte) byte { return opener + ('}' - '{') } // '[' and ']' differ by the same amount

func skipSpace(s string, i int) int {
	for uint(i) < uint(len(s)) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\n' || s[i] == '\t' || s[i] == '\r') {
		i++
	}
	return i
}

func afterColon(s string, i int) int {
	if i = skipSpace(s, i); byteAt(s, i) != ':' {
		return -1
	}
	return skipSpace(s, i+1)
}

// cutString decodes the string at i.
func cutString(s string, i int) (value string, end int) {
	if byteAt(s, i) != '"' {
		return "", -1
	}
	switch end, hasEscapes := stringEnd(s, i); {
	case end < 0:
		return "", -1
	case hasEscapes:
		return unescape(s[i+1 : end-1]), end
	default:
		return s[i+1 : end-1], end
	}
}

// valueEnd skips a value that has at most maxDepth levels of objects and arrays.
func valueEnd(s string, i, maxDepth int) int {
	closers := make([]byte, 0, 32) // of the objects and arrays that are open
	for {
		if n := len(closers); n > 0 && closers[n-1] == '}' {
			if byteAt(s, i) != '"' {
				return -1
			}
			i, _ = stringEnd(s, i)
			i = afterColon(s, i)
		}
		if c := byteAt(s, i); c == '{' || c == '[' {
			if len(closers) >= maxDepth {
				return -1
			}
			closers, i = append(closers, closerOf(c)), skipSpace(s, i+1)
			if byteAt(s, i) != closerOf(c) {
				continue
			}
		} else {
			i = scalarEnd(s, i)
		}
		for {
			if len(closers) == 0 {
				return i
			}
			if i = skipSpace(s, i); byteAt(s, i) != closers[len(closers)-1] {
				break
			}
			closers, i = closers[:len(closers)-1], i+1
		}
		if byteAt(s, i) != ',' {
			return -1
		}
		i = skipSpace(s, i+1)
	}
}

func scalarEnd(s string, i int) int {
	var literal string
	switch byteAt(s, i) {
	case '"':
		end, _ := stringEnd(s, i)
		return end
	case 't':
		literal = "true"
	case 'f':
		literal = "false"
	case 'n':
		literal = "null"
	default:
		return numberEnd(s, i)
	}
	if !strings.HasPrefix(s[i:], literal) {
		return -1
	}
	return i + len(literal)
}

func numberEnd(s string, i int) int {
	if byteAt(s, i) == '-' {
		i++
	}
	if byteAt(s, i) == '0' {
		i++
	} else {
		i = digitsEnd(s, i)
	}
	if byteAt(s, i) == '.' {
		i = digitsEnd(s, i+1)
	}
	if c := byteAt(s, i); c == 'e' || c == 'E' {
		if c = byteAt(s, i+1); c == '+' || c == '-' {
			i++
		}
		i = digitsEnd(s, i+1)
	}
	return i
}

// digitsEnd skips one digit or more.
func digitsEnd(s string, i int) int {
	end := i
	for byteAt(s, end)-'0' <= 9 {
		end++
	}
	if end == i {
		return -1
	}
	return end
}
