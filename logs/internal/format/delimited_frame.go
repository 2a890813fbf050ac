package format

import (
	"errors"
	"slices"
	"strings"

	"github.com/topo/topo/spout/tail"
)

// titleLines is how far down a file's first header is looked for, comments aside, if the source names no columns.
const titleLines = 10

// NewFramer returns what finds the header and the rows of one file. Unless startsRow is nil, a line for which that is
// false goes on with the row before it.
func (f Delimited) NewFramer(startsRow func([]byte) bool) tail.Framer {
	return &rowFramer{source: f, rows: f, startsRow: startsRow}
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
	records   int       // how many there have been
	guessed   bool      // the header may yet turn out to be a title, since no row has followed it

	inQuotes bool
	values   int // that the open row has completed
	// likeRows is how many of the open row's later lines are rows by themselves, less how many are not.
	likeRows int
}

func (f *rowFramer) Frame(line tail.Line) tail.Frame {
	text := view(line.Text)
	switch {
	case f.inQuotes:
		return f.goOn(text, line)
	case !line.First:
		return f.scan(text, line)
	case line.Last && (f.takeHeader(text) || f.takeOtherHeader(text) || f.isTitle(text)):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	case f.startsRow != nil && f.records > 0 && !f.startsRow(line.Text):
		return tail.Frame{State: tail.FrameOpen}
	case line.Last && (f.rows.isComment(text) || f.rows.isEmptyRow(text)):
		return tail.Frame{Starts: true, State: tail.FrameSkipped}
	}
	f.records++
	f.values, f.likeRows, f.guessed = 0, 0, false
	frame := f.scan(text, line)
	frame.Starts, frame.Header = true, f.header
	return frame
}

func (f *rowFramer) Abandon() { f.inQuotes = false }

// takeHeader reports whether a line is a part of a header, and keeps it if so.
func (f *rowFramer) takeHeader(line string) bool {
	switch {
	case separatorOf(line) != "" || line == localTimeDirective:
		f.directive = line + "\n"
		f.header = f.directive + f.header[strings.LastIndexByte(f.header, '\n')+1:]
	case f.rows.headerIn(line) != nil || f.source.Columns != nil && f.header != "" && f.source.headerIn(line) != nil:
		f.header, f.guessed = f.directive+strings.Clone(line), false
	case f.source.Columns == nil && f.records < titleLines && (f.rows.Columns == nil || f.guessed) && f.isFirstHeader(line):
		f.header, f.guessed = f.directive+strings.Clone(line), true
	default:
		return false
	}
	f.rows = f.source.WithHeader(f.header)
	return true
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
		if strings.Contains(line, separator) && other.takeHeader("sep="+separator) && other.takeHeader(line) {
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

// isFirstHeader reports whether a line names the columns of a file of which nothing is known: whether it has several
// names, and more than a line above it that may have been a title. A comment must also name a time.
func (f *rowFramer) isFirstHeader(line string) bool {
	names := f.rows.namesIn(line)
	if strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#"+f.rows.Separator) &&
		(w3cDirective.MatchString(line) || !slices.ContainsFunc(names, isTimeName)) {
		return false
	}
	return len(placesOf(names)) > max(1, len(placesOf(f.rows.Columns))) &&
		(len(names) != len(f.rows.Columns) || slices.ContainsFunc(names, isTimeName))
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
		if f.inQuotes = errors.Is(err, errUnclosed) && f.values < len(f.rows.Columns); f.inQuotes {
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
