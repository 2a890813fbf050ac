package format

import (
	"errors"
	"slices"
	"strings"

	"github.com/topo/topo/spout/tail"
)

// titleLines is how far down a file's first header is looked for, comments aside.
const titleLines = 10

// NewFramer returns what finds the header and the rows of one file. Unless startsRow is nil, a line for which that is
// false goes on with the row before it.
func (f Delimited) NewFramer(startsRow func([]byte) bool) tail.Framer {
	return &rowFramer{source: f, rows: f, startsRow: startsRow, numeric: slices.ContainsFunc(f.Columns, isNumeric)}
}

// A rowFramer keeps a file's header, and joins the lines of a quoted value.
//
// A quote that a line leaves open may be a stray one. It is taken for that, and its line for a record by itself, unless
// a later line closes it as CSV does and completes a row of the right length.
type rowFramer struct {
	source    Delimited
	startsRow func([]byte) bool

	directive string    // the line of the header before its names, with its end
	header    string    // all of it
	rows      Delimited // the source's format under that header
	names     cells     // as the header spells them
	numeric   bool      // some of those, or of the source's columns, are numbers
	records   int       // how many there have been
	numbered  bool      // a row has had a number or a time
	top       fileTop

	inQuotes bool
	values   int // that the open row has completed
	// likeRows is how many of the open row's later lines are rows by themselves, less how many are not.
	likeRows int
}

func (f *rowFramer) Frame(line tail.Line) tail.Frame {
	text := view(line.Text)
	switch {
	case f.top.held != "":
		return f.lookAhead(text, line)
	case f.inQuotes:
		return f.goOn(text, line)
	case !line.First:
		return f.scan(text, line)
	}
	kind := rowLine
	if line.Last {
		kind = f.takeHeader(text, line.Marked)
	}
	doubt := ""
	switch {
	case kind == headerLine || line.Last && (f.takeOtherHeader(text) || f.isTitle(text)):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	case f.startsRow != nil && f.records > 0 && !f.startsRow(line.Text):
		return tail.Frame{State: tail.FrameOpen}
	case line.Last && f.rows.isComment(text):
		if f.records == 0 || !f.rows.isRowLikeComment(text) {
			return tail.Frame{Starts: true, State: tail.FrameSkipped}
		}
		doubt = likeComment
	case line.Last && f.rows.isEmptyRow(text):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	case kind == doubtfulLine:
		doubt = likeHeader
	case f.top.rival != "":
		f.settleRival(text)
	}
	f.records++
	f.values, f.likeRows = 0, 0
	frame := f.scan(text, line)
	frame.Starts, frame.Header = true, f.header
	switch {
	case doubt != "":
		frame.Header = doubt
	case f.top.unclear:
		frame.Header = f.directive + twoHeaders
	case f.atTop() && f.noteTopLine(text, frame.State == tail.FrameComplete):
		frame.State = tail.FrameDoubtful
	}
	f.numbered = f.numbered || (f.top.rows > 0 || !f.atTop()) && f.rows.hasNumber(text)
	return frame
}

func (f *rowFramer) Abandon() { f.inQuotes, f.top.held = false, "" }

// takeHeader says what a line is, and keeps it if it is a part of a header.
func (f *rowFramer) takeHeader(line string, marked bool) lineKind {
	if separatorOf(line) != "" || line == localTimeDirective {
		f.directive = line + "\n"
		f.header = f.directive + f.header[strings.LastIndexByte(f.header, '\n')+1:]
		f.rows = f.source.WithHeader(f.header)
		return headerLine
	}
	kind := f.judgeAnywhere(line, marked)
	switch {
	case kind == headerLine:
		f.top = fileTop{settled: true, unclear: f.top.unclear}
	case !f.atTop():
	case f.source.Columns != nil:
		kind = max(kind, f.judgeUnderColumns(line))
		f.top.settled = kind == headerLine
	default:
		kind = max(kind, f.judgeWithoutColumns(line))
	}
	if kind == headerLine {
		f.setHeader(line)
	}
	return kind
}

func (f *rowFramer) setHeader(line string) {
	line = strings.Clone(line)
	f.header = f.directive + line
	f.rows = f.source.WithHeader(f.header)
	f.names = f.rows.cellsOf(line)
	f.numeric = slices.ContainsFunc(f.names, isNumeric)
}

// judgeAnywhere says what a line is, on the evidence that counts in any part of a file.
func (f *rowFramer) judgeAnywhere(line string, marked bool) lineKind {
	if !f.numeric && !strings.HasPrefix(line, "#") && f.rows.hasNumber(line) {
		return rowLine
	}
	kind := f.rows.judge(line, f.source.Columns, f.numbered && f.names == nil)
	if f.names != nil {
		kind = max(kind, f.rows.judge(line, f.names, f.numbered))
	}
	// Some programs write a byte-order mark each time they append, so it does not make a header of just any line.
	if marked && f.records > 0 {
		l := f.rows.cellsOf(line)
		if l.onlyNames() && len(l) > 1 && (l.usual() || f.numbered && !l.hasGaps() || 2*l.shared(f.rows.Columns) > len(l)) {
			return headerLine
		}
	}
	return kind
}

// takeOtherHeader is takeHeader for a file that a spreadsheet has saved with another separator than the source's, as
// Excel does where the comma is the decimal sign.
func (f *rowFramer) takeOtherHeader(line string) bool {
	usual := []string{",", ";", "\t"}
	if f.records > 0 || f.header != "" || !slices.Contains(usual, f.source.Separator) ||
		strings.Contains(line, f.source.Separator) || strings.HasPrefix(line, "#") {
		return false
	}
	for _, separator := range usual {
		other := rowFramer{source: f.source, startsRow: f.startsRow}
		if strings.Contains(line, separator) && other.takeHeader("sep="+separator, false) == headerLine &&
			other.takeHeader(line, false) == headerLine {
			*f = other
			return true
		}
	}
	return false
}

// isTitle reports whether a line above the header has only words in its first cell, where a row has its time.
func (f *rowFramer) isTitle(line string) bool {
	if f.records > 0 || f.header != "" || f.rows.Columns != nil && !isTimeName(f.rows.Columns[0]) {
		return false
	}
	title, rest, more, err := f.rows.cut(line)
	return err == nil && more && strings.Trim(rest, f.rows.Separator) == "" && len(f.rows.Separator) == 1 &&
		f.rows.Quoted && strings.IndexAny(title, digits) != 0 && !strings.Contains(title, ":")
}

// goOn frames a line that begins within quotes.
func (f *rowFramer) goOn(text string, line tail.Line) tail.Frame {
	_, rest, more, err := f.rows.cutQuoted(text)
	switch {
	case errors.Is(err, errUnclosed):
		if line.First && f.rows.isRow(text) {
			f.likeRows++
		} else {
			f.likeRows--
		}
		if f.likeRows >= 0 {
			return tail.Frame{State: tail.FrameDoubtful}
		}
		return tail.Frame{State: tail.FrameUnfinished}
	case err != nil:
		return tail.Frame{State: tail.FrameBroken}
	}
	f.inQuotes = false
	f.values++
	frame := tail.Frame{State: f.stateAtEnd(line)}
	if more {
		frame = f.scan(rest, line)
	}
	if want := len(f.rows.Columns); !f.inQuotes && line.Last && (f.values < want || f.values > want && !f.rows.Rest) {
		return tail.Frame{State: tail.FrameBroken}
	}
	return frame
}

// scan frames text that begins with a value.
func (f *rowFramer) scan(text string, line tail.Line) tail.Frame {
	if !f.rows.Quoted || f.rows.Columns == nil || !strings.Contains(text, `"`) {
		f.values += strings.Count(text, f.rows.Separator) + 1
		return tail.Frame{State: f.stateAtEnd(line)}
	}
	for more := true; more; f.values++ {
		if f.rows.Rest && f.values == len(f.rows.Columns)-1 { // it is taken as it stands
			f.values++
			break
		}
		var err error
		_, text, more, err = f.rows.cut(text)
		f.inQuotes = errors.Is(err, errUnclosed) && f.values < len(f.rows.Columns)
		if f.inQuotes {
			return tail.Frame{State: tail.FrameUnfinished}
		}
	}
	return tail.Frame{State: f.stateAtEnd(line)}
}

func (f *rowFramer) stateAtEnd(line tail.Line) tail.FrameState {
	if f.startsRow != nil && line.Last {
		return tail.FrameOpen
	}
	return stateOfLine(line)
}
