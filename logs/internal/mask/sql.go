package mask

import (
	"slices"
	"strconv"
	"strings"
)

// This file reads SQL statements, the parameters that are logged with them, and the errors that quote a row.

// readIdentified reads SQL's IDENTIFIED [WITH plugin] BY 'x', and SET PASSWORD FOR user = 'x'.
func (f *finder) readIdentified(at span) int {
	text, pos := f.text, at.to
	if hasSuffixFold(text[:pos], "for ") {
		pos += lengthTo(ahead(text, pos, maxName), "=") + 1
		pos = skip(text, min(pos, len(text)), isBlank)
	} else {
		if n := prefixLength(text[pos:], "with "); n > 0 {
			pos = skip(text, pos+n+lengthTo(ahead(text, pos+n, maxName), " "), isBlank)
		}
		n := prefixLength(text[pos:], "by password ", "by values ", "by ", "as ")
		if n == 0 || hasPrefixFold(text[pos:], "as ") && pos == at.to {
			return 0
		}
		pos += n
	}
	if value, _, ok := f.quoted(pos); ok {
		return f.hide(value, ofName)
	}
	// Oracle takes a bare word. In a sentence, as in "identified by name", no user comes before it.
	before := text[max(at.from-maxName, 0):at.from]
	if statement := strings.ToUpper(before); strings.Contains(statement, "CREATE USER ") || strings.Contains(statement, "ALTER USER ") {
		return f.hide(f.word(pos, ";", noMarks), ofName)
	}
	return 0
}

// maxColumns is how many bytes are searched for the end of an INSERT's column
// list.
const maxColumns = 8192

// readInsert hides the values of the sensitive columns in each row of an SQL INSERT.
func (f *finder) readInsert(at span) int {
	text := f.text
	open := at.to + lengthTo(ahead(text, at.to, maxName), "(")
	if byteAt(text, open) != '(' {
		return 0
	}
	list := ahead(text, open+1, maxColumns)
	list = list[:skip(list, 0, func(b byte) bool { return b != '(' && b != ')' })]
	pos := skip(text, min(open+len(list)+2, len(text)), isSpace)
	n := prefixLength(text[pos:], "values", "value")
	if n == 0 {
		return 0
	}
	hidden := f.sensitiveColumns(list)
	if !slices.Contains(hidden, true) {
		return 0
	}
	// Other columns can hold name=value pairs, so the main search resumes at the
	// first row. rowsEnd keeps this loop from reading a row twice.
	for pos += n; pos >= f.rowsEnd; pos++ {
		pos = skip(text, pos, isSpace)
		if byteAt(text, pos) != '(' {
			break
		}
		var cells []cell
		cells, f.rowsEnd = f.row(pos)
		for i, c := range cells[:min(len(cells), len(hidden))] {
			if hidden[i] {
				f.hideCell(c)
			}
		}
		pos = skip(text, f.rowsEnd, isSpace)
		if byteAt(text, pos) != ',' {
			break
		}
	}
	return open + len(list)
}

// sensitiveColumns reports, for each of a list of columns, whether it holds secrets.
func (f *finder) sensitiveColumns(list string) (hidden []bool) {
	for column := range strings.SplitSeq(list, ",") {
		hidden = append(hidden, f.Covers(strings.Trim(column, " \t\r\n\"`[]\\")))
	}
	return hidden
}

// A cell is one value of a row.
type cell struct {
	span
	quoted bool
}

// row returns the cells of the row whose bracket opens at pos, and the position
// after the row.
func (f *finder) row(pos int) (cells []cell, end int) {
	text, ends := f.text, ",)"
	if text[pos] == '[' {
		ends = ",]"
	}
	for pos < len(text) && text[pos] != ends[1] {
		start := skip(text, pos+1, isSpace)
		value, end, quoted := f.quoted(start)
		for pos = end; pos < len(text) && !among(text[pos], ends); pos++ {
			if among(text[pos], "([{") {
				pos += structureLength(text[pos:]) - 1
			}
		}
		if !quoted {
			value = span{start, start + len(strings.TrimRight(text[start:pos], " \t\r\n"))}
		}
		if quoted || !value.empty() || byteAt(text, pos) == ',' { // Python writes ('x',)
			cells = append(cells, cell{value, quoted})
		}
	}
	return cells, min(pos+1, len(text))
}

// hideCell hides a cell, unless it is a parameter, or its quotes are escaped
// and it is left to a later layer.
func (f *finder) hideCell(c cell) {
	switch word := f.text[c.from:c.to]; {
	case !c.quoted && isParameter(word):
		f.parameters = append(f.parameters, c.from)
	case c.quoted || !isNoValue(word) && !isFlag(word) && !among(byteAt(word, 0), `:@%\&`):
		f.hide(c.span, ofName)
	}
}

// readKeyDetail reads PostgreSQL's Key (a, b)=(x, y), from the ")=(" in its middle.
func (f *finder) readKeyDetail(at span) int {
	text, open := f.text, at.from
	for depth := 1; depth > 0; { // a column can be an expression, such as lower(email)
		open--
		switch {
		case open < max(at.from-maxTag, 0) || text[open] == '=':
			return 0
		case text[open] == '(':
			depth--
		case text[open] == ')':
			depth++
		}
	}
	hidden := f.sensitiveColumns(text[open+1 : at.from])
	if !slices.Contains(hidden, true) || at.to < f.rowsEnd {
		return 0
	}
	// The values are not escaped, so a bracket ends them only if the message then
	// ends or continues with known words.
	end := at.to
	for end < len(text) && text[end] != '\n' && !endsKeyDetail(text[end:]) {
		end++
	}
	f.rowsEnd = end
	values := strings.Split(text[at.to:end], ", ")
	if len(values) != len(hidden) {
		return f.hide(span{at.to, end}, ofName)
	}
	pos := at.to
	for i, value := range values {
		if hidden[i] && !isFlag(value) {
			f.hide(span{pos, pos + len(value)}, ofName)
		}
		pos += len(value) + len(", ")
	}
	return 0
}

func endsKeyDetail(s string) bool {
	return s[0] == ')' && (endsWord(s[1:], "\r\n\"") || prefixLength(s[1:], " already ", " is ", " conflicts ", " exist") > 0 ||
		s[1] == '.' && endsWord(s[2:], " \r\n\""))
}

// isParameter reports whether a word stands for a parameter of a statement: ?, %s or $1.
func isParameter(word string) bool { return word != "" && parameterLength(word) == len(word) }

func parameterLength(s string) int {
	n := prefixLength(s, "?", "%s")
	if byteAt(s, 0) == '$' && isDigit(byteAt(s, 1)) {
		n = skip(ahead(s, 0, len("$99")), 1, isDigit)
	}
	if n == 0 || isAlnum(byteAt(s, n)) {
		return 0
	}
	if ahead(s, n, 2) == "::" { // a cast
		return skipName(s, n+len("::"), isAlnum)
	}
	return n
}

// readParameters hides the values of a statement's sensitive parameters, in the
// list that is logged after the statement: [parameters: ('kim', 'x')], with
// params ["kim", "x"], or parameters: $1 = 'kim', $2 = 'x'.
func (f *finder) readParameters() {
	slices.Sort(f.parameters)
	for positions := slices.Compact(f.parameters); len(positions) > 0; {
		f.text = f.layer.text
		list := parameterList(f.text, positions[0])
		if list < 0 {
			return
		}
		// A parameter without a number is counted from the end, since it is not clear where the statement begins.
		wanted, count := map[int]bool{}, 0
		var unnumbered []int
		for pos := positions[0]; pos < list; pos++ {
			n := parameterLength(f.text[pos:])
			sensitive := len(positions) > 0 && positions[0] == pos
			if sensitive {
				positions = positions[1:]
			}
			if n == 0 || !sensitive && !among(f.text[pos-1], " \t\n(,=<>") {
				continue
			}
			if number, err := strconv.Atoi(f.text[pos+1 : skip(f.text[:pos+n], pos+1, isDigit)]); err == nil {
				wanted[number-1] = wanted[number-1] || sensitive
			} else if sensitive {
				unnumbered = append(unnumbered, count)
			}
			count++
		}
		for _, i := range unnumbered {
			wanted[i-count] = true
		}
		f.limitToString(list, false)
		end := f.readParameterList(list, wanted)
		for len(positions) > 0 && positions[0] < end {
			positions = positions[1:]
		}
	}
}

var parameterLabels = vocabularyOf("parameters params args arguments bindings binds bind")

// parameterList returns the start of the first list of parameters after pos, or -1.
func parameterList(text string, pos int) int {
	for pos < len(text) {
		end := skip(text, pos, isLetter)
		if parameterLabels.has(text[pos:end]) {
			list := skipName(text, end, func(b byte) bool { return among(b, `"':= `) })
			if among(byteAt(text, list), "([") || ahead(text, list, len("$1 = ")) == "$1 = " {
				return list
			}
		}
		pos = end + 1
	}
	return -1
}

// readParameterList hides the values at the wanted indices of a list, or of
// each list within it, and returns the position after the list. A negative
// index counts from the end.
func (f *finder) readParameterList(pos int, wanted map[int]bool) int {
	text := f.text
	for i := 0; byteAt(text, pos) == '$'; i++ {
		value, end, quoted := f.quoted(min(skipName(text, pos+1, isDigit)+len(" = "), len(text)))
		if quoted && wanted[i] {
			f.hide(value, ofName)
		}
		end += prefixLength(text[end:], "NULL")
		if ahead(text, end, 3) != ", $" {
			return end
		}
		pos = end + len(", ")
	}
	cells, end := f.row(pos)
	rows := [][]cell{cells}
	if len(cells) > 0 && !cells[0].quoted && among(text[cells[0].from], "([") && f.placeholderLength(text[cells[0].from:]) == 0 {
		rows = nil
		for _, c := range cells {
			if !c.quoted && among(byteAt(text[:c.to], c.from), "([") {
				inner, _ := f.upTo(c.to).row(c.from)
				rows = append(rows, inner)
			}
		}
	}
	cutShort := !among(text[end-1], ")]") // then negative indices mean nothing, so every value is hidden
	for _, row := range rows {
		if slices.ContainsFunc(row, func(c cell) bool { return !c.quoted && among(byteAt(text, c.from), `\&%`) }) {
			break // its quotes are escaped, and a later layer will show them
		}
		for i, c := range row {
			if word := text[c.from:c.to]; (wanted[i] || wanted[i-len(row)] || cutShort) && (c.quoted || !isFlag(word)) {
				f.hide(c.span, ofName)
			}
		}
	}
	return end
}
