package format

import (
	"slices"
	"strings"

	"github.com/topo/topo/spout/tail"
)

// This file handles the first lines of a file. A header is expected there, so
// it needs less evidence than further down. But a title, a report's parameters
// or the upper row of a two-row header may come before it.

// A fileTop holds what a rowFramer knows about a file's first lines.
type fileTop struct {
	settled bool // the header is certain
	rows    int  // how many lines have looked like rows, and not like parts of a title
	widest  int  // the most values in such a line before any header

	// alternative is a line that could be the header instead of the line that was
	// guessed. The next row decides between them. If it cannot, unclear is set.
	alternative string
	unclear     bool

	// held is the header that the record in progress gets if the file's header
	// turns out to follow it. It is "" if no record is waiting for that decision.
	held  string
	ahead int // how many lines have followed that record
}

func (f *rowFramer) atTop() bool { return !f.top.settled && f.records < titleLines }

// classifyWithColumns classifies one of a file's first lines, when the source
// names its columns.
func (f *rowFramer) classifyWithColumns(line string) lineKind {
	l, columns := f.rows.cellsOf(line), f.source.Columns
	if f.top.rows > 0 || len(l) < 2 || f.rows.Rest && len(l) > len(columns) || l.isLabel() && l.shared(columns) == 0 {
		return rowLine
	}
	shared, inPlace, clock := l.shared(columns), l.inPlace(columns), l.timeCell(columns)
	if !l.onlyNames() {
		named := inPlace > 0 && !isNumeric(l[0])
		switch periods := l.namesPeriods(); {
		case periods && (named || isUsualName(l[0])):
			return headerLine
		case named && inPlace == len(l)-l.count(isNumeric):
			return ambiguousLine
		}
		return rowLine
	}
	most := shared > 1 && 2*shared > len(positionsOf(columns))
	otherUsual := l.count(func(cell string) bool { return isUsualName(cell) && cells{cell}.shared(columns) == 0 })
	switch {
	case most && (shared > 2 || inPlace == shared || clock != "" || len(l) != len(columns) || shared+otherUsual == len(l)):
		return headerLine
	case l[:l.width()].hasGaps() || len(l) != len(columns) && shared == 0:
		return rowLine
	case isTimeName(clock) && !l.hasGaps(), l.usual() && (inPlace > 0 || clock != ""):
		return headerLine
	case most, l.count(isUsualName) == len(l):
		return ambiguousLine
	}
	return rowLine
}

// classifyWithoutColumns classifies one of a file's first lines, when only a
// header can name the columns.
func (f *rowFramer) classifyWithoutColumns(line string) lineKind {
	l, guess := f.rows.cellsOf(line), f.names
	commented := strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#"+f.rows.Separator)
	if commented && (w3cDirective.MatchString(line) || !slices.ContainsFunc(l, isTimeName)) ||
		len(positionsOf(l)) < 2 || !l.onlyNames() && !l.namesPeriods() || guess != nil && l.isLabel() {
		return rowLine
	}
	likely := l.usual() || !l.onlyNames() && isUsualName(l[0])
	switch wider := l.filled() > guess.filled(); {
	case guess == nil && !likely && l.width() <= f.top.widest: // it is like the rows above it
		return rowLine
	case guess == nil:
	case f.top.rows == 0 && guess.isLabel() && (likely || wider):
	case likely && wider && (f.top.rows == 0 && guess.hasGaps() || len(guess) == 2):
	case f.top.unclear || commented || f.top.rows > 0 && guess.width() > 2:
		return rowLine
	case likely && !l.hasGaps(), f.top.rows == 0 && f.top.alternative == "" && l.couldReplace(guess):
		f.top.alternative = strings.Clone(line)
		return ambiguousLine
	default:
		return rowLine
	}
	named := l[:l.width()]
	f.top = fileTop{settled: (likely || named.usual()) && !l.isLabel() && !named[1:].hasGaps()}
	return headerLine
}

// couldReplace reports whether a line of unusual names, directly below the
// guessed header, could be the real header.
func (l cells) couldReplace(guess cells) bool {
	return len(l) != len(guess) || l.filled() > guess.filled()+1 || guess.isLabel() && l.count(isUsualName) > 0 ||
		guess.count(isUsualName) == 0 && l.count(secretName.MatchString) > 0
}

// chooseHeader uses the row after the alternative header to choose between it
// and the guessed header.
func (f *rowFramer) chooseHeader(row string) {
	line := f.top.alternative
	l, alternative := f.rows.cellsOf(row), f.rows.cellsOf(line)
	switch {
	case l == nil: // the row continues on the next line
		f.top.unclear = len(alternative) == len(f.names)
	case len(l) != len(alternative):
	case isNumeric(l.timeCell(alternative)), len(l) != len(f.names) && (alternative.usual() || !l.onlyNames()):
		f.setHeader(line)
		f.top.settled = true
	default:
		f.top.unclear = true
	}
	f.top.alternative = ""
}

// noteTopLine records one of a file's first lines that is not a header. It
// reports whether the line must be held until later lines show whether the
// header is below it. Only a line that is a whole record can be held.
func (f *rowFramer) noteTopLine(line string, whole bool) bool {
	l := f.rows.cellsOf(line)
	titleLike := l.isLabel() || f.records == 1 && l.onlyNames() && l.hasGaps()
	if !titleLike && (f.rows.Columns == nil && l.width() > 1 || f.rows.isRow(line)) {
		if f.rows.Columns == nil {
			f.top.widest = max(f.top.widest, l.width())
		}
		f.top.rows++
	}
	switch {
	case !whole || f.names.width() > 2:
	case titleLike && (f.names == nil || f.names.isLabel()):
		f.top.held = NoRecord
	case l.onlyNames() && f.rows.Columns != nil:
		f.top.held = aboveHeader
	}
	f.top.ahead = 0
	return f.top.held != ""
}

// lookAhead examines a line that follows a held record. The look-ahead always
// ends with FrameBroken, so the reader presents the line again afterwards.
func (f *rowFramer) lookAhead(text string, line tail.Line) tail.Frame {
	if !line.First || !line.Last || f.records+f.top.ahead >= titleLines {
		return tail.Frame{State: tail.FrameBroken}
	}
	f.top.ahead++
	probe := *f
	if probe.takeHeader(text, line.Marked) == headerLine && probe.names != nil {
		if line.Marked || probe.names.shared(f.names) > 1 { // the file starts over, so the held record is a row
			return tail.Frame{State: tail.FrameBroken}
		}
		return tail.Frame{State: tail.FrameBroken, Header: f.top.held}
	}
	if f.rows.hasNumber(text) && !f.rows.cellsOf(text).isLabel() {
		return tail.Frame{State: tail.FrameBroken}
	}
	return tail.Frame{State: tail.FrameDoubtful}
}
