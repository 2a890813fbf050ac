package format

import (
	"bytes"
	"strings"

	"github.com/topo/topo/spout/tail"
)

// NewFramer returns a framer that finds the objects of one file. They can be
// one to a line, pretty-printed, or the elements of an array.
func (JSON) NewFramer() tail.Framer { return new(jsonFramer) }

// A jsonFramer only counts brackets, and leaves validation to Split. An object
// also ends before a line that cannot be part of it, so that a broken object
// costs only one record.
type jsonFramer struct {
	brackets []byte // the open brackets, up to MaxDepth of them
	depth    int
	inString bool
	escaped  bool
	last     byte // the last byte outside a string that is not a space

	indent     int  // of the present line
	openIndent int  // of the line on which the object began
	compact    bool // the object has a member on that line, as in JSON Lines
	firstLine  bool // that line is the present one
	junk       bool // the rest of the line belongs to a record that is not JSON
	afterBrace bool // the line before ended in }
}

func (f *jsonFramer) Frame(line tail.Line) (frame tail.Frame) {
	text, anchor := line.Text, false
	if line.First {
		f.indent = jsonSpaceClass.span(asString(text))
		f.junk, f.firstLine, f.inString, f.escaped = false, false, false, false
		if f.indent < len(text) {
			anchor = f.afterBrace && text[f.indent] == '{'
			if anchor || f.depth > 0 && !f.canContinueWith(text[f.indent]) {
				f.depth = 0
			}
		}
	}
	if line.Last {
		f.afterBrace = bytes.HasSuffix(text, []byte("}"))
	}
	switch {
	case f.junk:
		frame.State = stateOfLine(line)
	case f.depth > 0:
		frame = f.scan(line, 0)
	default:
		frame = f.begin(line)
		frame.Starts = true
	}
	frame.Anchor = anchor
	return frame
}

func (*jsonFramer) Abandon() {}

// stateOfLine is the state of a record that ends with its line.
func stateOfLine(line tail.Line) tail.FrameState {
	if line.Last {
		return tail.FrameComplete
	}
	return tail.FrameUnfinished
}

// canContinueWith reports whether a line that begins with b can be part of the
// open object.
func (f *jsonFramer) canContinueWith(b byte) bool {
	inArray := f.depth <= MaxDepth && f.brackets[f.depth-1] == '['
	expectsValue := f.last == ':' || inArray && (f.last == '[' || f.last == ',')
	switch {
	case f.indent > f.openIndent || b == '"' || b == '}' || b == ']' || b == ',':
		return true
	case f.compact:
		return false
	}
	return expectsValue
}

var (
	// betweenObjects holds the bytes that can stand between the objects of an
	// array or a JSON sequence.
	betweenObjects = classOf(" \t\r[],\x1e")
	jsonSyntax     = classOf(`"{}[]`)
)

// begin frames text that is outside any object.
func (f *jsonFramer) begin(line tail.Line) tail.Frame {
	text := line.Text
	switch n := betweenObjects.span(asString(text)); {
	case n == len(text):
		return tail.Frame{State: tail.FrameSkipped}
	case text[n] != '{':
		f.junk = true
		return tail.Frame{State: stateOfLine(line)}
	case n > 0 && (!line.First || n != f.indent):
		return tail.Frame{State: tail.FrameSkipped, Len: n}
	case line.First && line.Last && bytes.IndexByte(text, '}') == len(text)-1 && bytes.IndexByte(text[n+1:], '{') < 0:
		return tail.Frame{} // a flat object on a line of its own
	default:
		f.openIndent, f.firstLine = f.indent, true
		return f.scan(line, n)
	}
}

// scan continues reading an object at line.Text[i].
func (f *jsonFramer) scan(line tail.Line, i int) tail.Frame {
	text := line.Text
	for ; i < len(text); i++ {
		switch b := text[i]; {
		case f.escaped:
			f.escaped = false
		case f.inString:
			f.inString, f.escaped = b != '"', b == '\\'
		case !jsonSyntax[b]:
		case b == '"':
			f.inString = true
		case b == '{' || b == '[':
			f.depth++
			if f.depth <= MaxDepth {
				f.brackets = append(f.brackets[:f.depth-1], b)
			}
		default:
			f.depth--
			if f.depth == 0 {
				return f.end(line, i+1)
			}
		}
	}
	if content := bytes.TrimSpace(text); len(content) > 0 {
		f.last = content[len(content)-1]
	}
	if f.firstLine {
		f.compact = f.depth > 1 || f.last != '{'
	}
	if line.Last && f.firstLine && f.inString { // the line was cut short
		f.depth = 0
		return tail.Frame{}
	}
	if line.Last && f.firstLine && !strings.ContainsRune("{[,:", rune(f.last)) { // more likely truncated than continued
		return tail.Frame{State: tail.FrameOpen}
	}
	return tail.Frame{State: tail.FrameUnfinished}
}

// end frames an object that closes after n bytes of the line. Unless only more objects follow, the line is kept whole.
func (f *jsonFramer) end(line tail.Line, n int) tail.Frame {
	rest := asString(line.Text[n:])
	switch next := betweenObjects.span(rest); {
	case jsonSpaceClass.span(rest) == len(rest):
		return tail.Frame{}
	case next == len(rest) || rest[next] == '{':
		return tail.Frame{Len: n}
	}
	f.junk = true
	return tail.Frame{State: stateOfLine(line)}
}
