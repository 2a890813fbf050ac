package format

import (
	"errors"
	"slices"
	"strings"

	"github.com/topo/topo/spout/tail"
)

// titleLines is how many lines at the top of a file, not counting comments, are
// searched for its first header.
const titleLines = 10

// NewFramer returns a framer that finds the header and the rows of one file. If
// startsRow is not nil, a line for which it returns false continues the row
// before it.
func (f Delimited) NewFramer(startsRow func([]byte) bool) tail.Framer {
	return &rowFramer{source: f, rows: f, startsRow: startsRow, numeric: slices.ContainsFunc(f.Columns, isNumeric)}
}

// A rowFramer tracks a file's header, and joins the lines of a quoted value.
//
// A quote that is still open at the end of a line may be a stray one. The line
// then becomes a record by itself, unless a later line closes the quote as in
// CSV and completes a row with the right number of values.
type rowFramer struct {
	source    Delimited
	startsRow func([]byte) bool

	directive string    // the header's line before the names, with its line end
	header    string    // the whole header
	rows      Delimited // the source's format under that header
	names     cells     // the column names, as the header spells them
	numeric   bool      // some of those names, or of the source's columns, are numbers
	records   int       // how many records have been framed
	numbered  bool      // a row has had a number or a time
	top       fileTop

	inQuotes bool
	values   int // how many values the unfinished row has so far
	// likeRows counts the unfinished row's later lines that are valid rows by
	// themselves, minus the lines that are not.
	likeRows int
}

func (f *rowFramer) Frame(line tail.Line) tail.Frame {
	text := asString(line.Text)
	switch {
	case f.top.held != "":
		return f.lookAhead(text, line)
	case f.inQuotes:
		return f.continueQuoted(text, line)
	case !line.First:
		return f.scan(text, line)
	}
	kind := rowLine
	if line.Last {
		kind = f.takeHeader(text, line.Marked)
	}
	ambiguity := ""
	switch {
	case kind == headerLine || line.Last && (f.takeOtherHeader(text) || f.isTitle(text)):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	case f.startsRow != nil && f.records > 0 && !f.startsRow(line.Text):
		return tail.Frame{State: tail.FrameOpen}
	case line.Last && f.rows.isComment(text):
		if f.records == 0 || !f.rows.isRowLikeComment(text) {
			return tail.Frame{Starts: true, State: tail.FrameSkipped}
		}
		ambiguity = likeComment
	case line.Last && f.rows.isEmptyRow(text):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	case kind == ambiguousLine:
		ambiguity = likeHeader
	case f.top.alternative != "":
		f.chooseHeader(text)
	}
	f.records++
	f.values, f.likeRows = 0, 0
	frame := f.scan(text, line)
	frame.Starts, frame.Header = true, f.header
	switch {
	case ambiguity != "":
		frame.Header = ambiguity
	case f.top.unclear:
		frame.Header = f.directive + twoHeaders
	case f.atTop() && f.noteTopLine(text, frame.State == tail.FrameComplete):
		frame.State = tail.FrameDoubtful
	}
	f.numbered = f.numbered || (f.top.rows > 0 || !f.atTop()) && f.rows.hasNumber(text)
	return frame
}

func (f *rowFramer) Abandon() { f.inQuotes, f.top.held = false, "" }

// takeHeader classifies a line, and stores it if it is part of a header. marked
// says that the line began with a byte-order mark.
func (f *rowFramer) takeHeader(line string, marked bool) lineKind {
	if separatorOf(line) != "" || line == localTimeDirective {
		f.directive = line + "\n"
		f.header = f.directive + f.header[strings.LastIndexByte(f.header, '\n')+1:]
		f.rows = f.source.WithHeader(f.header)
		return headerLine
	}
	kind := f.classifyAnywhere(line, marked)
	switch {
	case kind == headerLine:
		f.top = fileTop{settled: true, unclear: f.top.unclear}
	case !f.atTop():
	case f.source.Columns != nil:
		kind = max(kind, f.classifyWithColumns(line))
		f.top.settled = kind == headerLine
	default:
		kind = max(kind, f.classifyWithoutColumns(line))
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

// classifyAnywhere classifies a line by the evidence that is strong enough in
// any part of a file.
func (f *rowFramer) classifyAnywhere(line string, marked bool) lineKind {
	if !f.numeric && !strings.HasPrefix(line, "#") && f.rows.hasNumber(line) {
		return rowLine
	}
	kind := f.rows.classify(line, f.source.Columns, f.numbered && f.names == nil)
	if f.names != nil {
		kind = max(kind, f.rows.classify(line, f.names, f.numbered))
	}
	// Some programs write a byte-order mark each time they append, so the mark
	// alone does not make a line a header.
	if marked && f.records > 0 {
		l := f.rows.cellsOf(line)
		if l.onlyNames() && len(l) > 1 && (l.usual() || f.numbered && !l.hasGaps() || 2*l.shared(f.rows.Columns) > len(l)) {
			return headerLine
		}
	}
	return kind
}

// takeOtherHeader is like takeHeader, for a file that a spreadsheet has saved
// with a different separator from the source's. Excel does that in locales
// where the comma is the decimal sign.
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

// isTitle reports whether a line above the header is a title: it has words in
// its first cell, where a row has its time, and no other cell is filled.
func (f *rowFramer) isTitle(line string) bool {
	if f.records > 0 || f.header != "" || f.rows.Columns != nil && !isTimeName(f.rows.Columns[0]) {
		return false
	}
	title, rest, more, err := f.rows.cut(line)
	return err == nil && more && strings.Trim(rest, f.rows.Separator) == "" && len(f.rows.Separator) == 1 &&
		f.rows.Quoted && strings.IndexAny(title, digits) != 0 && !strings.Contains(title, ":")
}

// continueQuoted frames a line that begins within quotes.
func (f *rowFramer) continueQuoted(text string, line tail.Line) tail.Frame {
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
		if f.rows.Rest && f.values == len(f.rows.Columns)-1 { // the last column takes the rest, quotes and all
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
