package tail

import (
	"bytes"
	"regexp"
)

// A Framer decides where the records of one file begin and end. It is given the file's non-blank lines in order, and
// must depend on nothing else: after a restart, the spout gives the earlier lines to a new Framer again.
type Framer interface {
	// Frame says what to do with a line. It must not keep the line's text.
	Frame(line Line) Frame
	// Abandon says that the record in progress has been cut back to its first line, and that the others will come again.
	Abandon()
}

// Line is a line of a file, or a part of one. A line comes in several parts if it is over the limit, or if a [Frame]
// takes only its start.
type Line struct {
	// Text is in UTF-8, without the line's end or a byte-order mark.
	Text []byte
	// First and Last report that Text reaches the start and the end of the line.
	First, Last bool
	// Marked reports that a byte-order mark stood before Text, as where one file was joined to another.
	Marked bool
}

// Frame is a [Framer]'s decision on a line.
type Frame struct {
	// Starts ends the record in progress before this text. Otherwise the text continues that record.
	Starts bool
	// State is the state of the record once this text has been added.
	State FrameState
	// Len, unless it is 0, limits the frame to so many bytes of the text. The rest is given again.
	Len int
	// Header becomes the Header of the record that starts here. With FrameBroken, a Header that is not empty replaces
	// the header of the abandoned record.
	Header string
	// Anchor reports that a Framer which had begun at any earlier place would give the same frames from here on. After a
	// restart the spout reads back as far as such a line, or else to the file's start.
	Anchor bool
}

// FrameState says whether more lines can belong to a record.
type FrameState uint8

// The states of a record.
const (
	// FrameComplete ends the record.
	FrameComplete FrameState = iota
	// FrameOpen is for a record that is valid as it is, but may continue. It is emitted when the file pauses.
	FrameOpen
	// FrameUnfinished is for a record that must continue. It is held back like a line that has no line end.
	FrameUnfinished
	// FrameDoubtful is for a record whose later lines look like records of their own. A pause or the limit abandons it.
	FrameDoubtful
	// FrameBroken abandons the record at once. The Framer must not give it again for the same line of the same record.
	FrameBroken
	// FrameSkipped is for text that is in no record, such as a comment.
	FrameSkipped
)

// A startFramer is the Framer of [Config.StartsRecord].
type startFramer struct {
	starts     func([]byte) bool
	started    bool // some line has started a record
	afterReset bool // the line so far has only reset the colour
}

// colourReset matches the ANSI codes that end a colour. A logger that colours a whole record writes such a code after
// the line's end.
var colourReset = regexp.MustCompile(`^(\x1b\[(0{0,2}|0;39|39|49)m)+`)

func resetLength(text []byte) int {
	if len(text) == 0 || text[0] != '\x1b' {
		return 0
	}
	return len(colourReset.Find(text))
}

func (f *startFramer) Frame(line Line) Frame {
	first := line.First || f.afterReset
	f.afterReset = false
	if !first {
		return Frame{State: FrameOpen}
	}
	if n := resetLength(line.Text); n > 0 || len(bytes.TrimSpace(line.Text)) == 0 {
		f.afterReset = true
		return Frame{State: FrameSkipped, Len: n}
	}
	if f.starts(line.Text) {
		f.started = true
		return Frame{Starts: true, State: FrameOpen, Anchor: true}
	}
	// Fall back on Java until a line has matched, or a file in which no line matches would become one record.
	return Frame{Starts: !f.started && Java(line.Text), State: FrameOpen}
}

func (*startFramer) Abandon() {}

// Java reports whether a line starts a record, in a log whose records may be followed by Java's stack traces. It is a
// value for [Config.StartsRecord].
//
// A line continues the previous record if it is indented, if it starts with "Caused by:", or if it starts with the full
// name of an exception's class. These rules cannot tell a multi-line message from several records. If a log has such
// messages, match the start of a record with a pattern instead.
func Java(line []byte) bool {
	return len(line) > 0 && line[0] != ' ' && line[0] != '\t' &&
		!bytes.HasPrefix(line, []byte("Caused by:")) && !namesThrowable(line)
}

var throwableWords = [][]byte{[]byte("Exception"), []byte("Error"), []byte("Throwable"), []byte("Failure")}

// namesThrowable reports whether line is like "java.io.IOException" or "a.b.Outer$BadError: why".
func namesThrowable(line []byte) bool {
	if line[0] < 'a' || line[0] > 'z' {
		return false
	}
	name, _, _ := bytes.Cut(line, []byte(":"))
	dot := bytes.LastIndexByte(name, '.')
	if dot < 0 || bytes.ContainsFunc(name, notInClassName) {
		return false
	}
	// A logger is often named after its class too, but few such classes end in these words.
	for part := range bytes.SplitSeq(name[dot+1:], []byte("$")) {
		for _, word := range throwableWords {
			if bytes.HasSuffix(part, word) {
				return true
			}
		}
	}
	return false
}

func notInClassName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '$'
}
