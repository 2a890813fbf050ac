package format

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/topo/topo/spout/tail"
)

// StartsRecord returns a function that distinguishes a record's first line from
// the later lines of a message or a stack trace.
//
// A line starts a record if it matches the pattern up to the message. So does a
// line that matches only up to a complete time. Such a line was written with
// another pattern, and must become a dead letter rather than be hidden in the
// previous record.
func (f *Log4j) StartsRecord() func(line []byte) bool {
	s := newRecordStart(f)
	var other *recordStart
	if f.withoutMillis != nil {
		other = newRecordStart(f.withoutMillis)
	}
	return func(line []byte) bool {
		text := withoutColours(asString(line))
		return (s.fits(text) || other != nil && other.fits(text)) && (s.distinct || tail.Java(line))
	}
}

// asString returns b as a string, without a copy. The bytes must not change
// while the string is in use.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A recordStart is the first line of a pattern, up to the message.
type recordStart struct {
	template
	// wholeTime is the least length of a time that the logger wrote. A shorter
	// time may be part of a message.
	wholeTime int
	// distinct is false for a pattern such as "%m%n", which the lines of a stack trace would fit too.
	distinct bool
}

func newRecordStart(f *Log4j) *recordStart {
	s := &recordStart{template: f.template}
	end := slices.IndexFunc(f.parts, func(p part) bool {
		return p.kind == message || p.kind == remainder || p.kind == lineEnd
	})
	s.parts = slices.Clone(f.parts[:end+1])
	if last := &s.parts[end]; last.kind == message {
		last.kind = remainder
	}
	if len(f.times) > 0 && f.times[0].Layout == "iso8601" {
		s.wholeTime = len("2006-01-02 15:04:05,000")
	}
	first := s.parts[0]
	indented := first.width > 0 && !first.leftAligned || first.kind == literal && strings.TrimLeft(first.text, " \t") != first.text
	s.distinct = indented || slices.ContainsFunc(s.parts, func(p part) bool { return p.name == "time" || p.name == "level" })
	return s
}

// fits reports whether a line starts a record. The literals and shaped values
// at the start of the pattern decide most lines, without allocating.
func (s *recordStart) fits(line string) bool {
	rest := line
	for i := range s.parts {
		var value string
		var n int
		switch p := &s.parts[i]; p.kind {
		case literal:
			n = literalLength(rest, p.text)
		case shaped:
			value, n = p.read(rest)
			if p.name == "time" && len(value) >= s.wholeTime && strings.Contains(value, ":") {
				return true
			}
		case remainder:
			return true
		default:
			_, _, err := s.split(nil, line)
			return err == nil
		}
		if n < 0 {
			return false
		}
		rest = rest[n:]
	}
	return true
}
