package format

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file handles the lines of delimited text that are not rows: headers,
// comments and directives.
//
// A header is stored as its lines, joined by LF: Excel's "sep=" line or a
// "#Time Format" directive, and the line of names. That text travels with each
// row, so that a row can be parsed on any host, and parsed again after the
// source's settings have changed.

// maxHeaderBytes limits the line of names, which each row carries.
const maxHeaderBytes = 64 << 10

var (
	// fieldsDirective begins the line of names in the W3C extended log format, and in Zeek's.
	fieldsDirective = regexp.MustCompile(`^#(?:(?i:fields):[ \t]*|fields\t)`)
	w3cDirective    = regexp.MustCompile(`^#[A-Z][A-Za-z -]{1,30}:( |$)`)
	timestampName   = regexp.MustCompile(`(?i)^(ts|@?time[ _-]?stamp|date[ _-]?time)$`)
	timeName        = regexp.MustCompile(`(?i)^(@?ts|.*(time|date|timestamp)(\W*utc\W*)?|时间|日期)$`)
)

const localTimeDirective = "#Time Format: Local" // of the Windows firewall

// NoRecord is the header given to a line that has turned out not to be a row,
// such as a title.
const NoRecord = "\n"

// The framer puts one of these in the header of an ambiguous line, so that the
// line becomes a dead letter.
const (
	likeHeader  = "#Doubt: header"
	likeComment = "#Doubt: comment"
	aboveHeader = "#Doubt: title"
	twoHeaders  = "#Doubt: two headers" // for the rows below them; setting the source's columns resolves it
)

var refusals = map[string]error{
	likeHeader: errors.New("the line could be a row or a header with other names, and is taken for neither: " +
		"if it is the header, set the source's columns to its names"),
	likeComment: errors.New(`the line could be a row or a comment: if it is a row, put its first value in quotes`),
	aboveHeader: errors.New("the line stands above the header, so it could be a row or a part of a title"),
	twoHeaders: errors.New("two of the file's first lines could be its header: set the source's columns to the names " +
		"in the right one"),
}

// Wanting returns the format of a source that looks for these members.
func (f Delimited) Wanting(members ...string) Delimited {
	f.wanted, f.wantsTime = slices.Concat(members, []string{"date", "time"}), slices.Contains(members, "time")
	return f
}

// WithHeader returns the format of the rows under a header.
func (f Delimited) WithHeader(header string) Delimited {
	for line := range strings.SplitSeq(header, "\n") {
		if separator := separatorOf(line); separator != "" {
			f.Separator, f.Quoted = separator, true
		} else if line == localTimeDirective {
			f.localTime = true
		} else if refusal := refusals[line]; refusal != nil {
			if line != twoHeaders || f.Columns == nil {
				f.refusal = refusal
			}
		} else if line != "" {
			f = f.withNames(line)
		}
	}
	return f
}

// separatorOf returns the separator that a line such as "sep=;" names, or "".
func separatorOf(line string) string {
	line = strings.Trim(line, `"`)
	if len(line) < 5 || !strings.EqualFold(line[:4], "sep=") {
		return ""
	}
	if _, size := utf8.DecodeRuneInString(line[4:]); strings.Trim(line[4+size:], ",;") == "" {
		return line[4 : 4+size]
	}
	return ""
}

// cellsOf returns the names that a line would give as a header, or nil if it cannot be split.
func (f Delimited) cellsOf(line string) (names cells) {
	prefix := fieldsDirective.FindString(line)
	if prefix != "" && !strings.Contains(line[len(prefix):], f.Separator) { // CloudFront has tabs only in its rows
		return strings.Fields(line[len(prefix):])
	}
	if prefix != "" {
		line = strings.TrimSpace(line[len(prefix):])
	} else if rest, commented := strings.CutPrefix(line, "#"); commented && !strings.HasPrefix(rest, f.Separator) {
		line = strings.TrimLeft(rest, " ")
	}
	f.Quoted = true
	for more := len(line) <= maxHeaderBytes; more; {
		var name string
		var err error
		if name, line, more, err = f.cut(line); err != nil {
			return nil
		}
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

var numericClass = classOf(digits + " +-.,:/TZ")

// isNumeric reports whether a value is a number or an address, or begins as a time does.
func isNumeric(value string) bool {
	n := numericClass.span(value)
	return strings.ContainsAny(value[:n], digits) && (n == len(value) || n >= len("1/2/06"))
}

// sameName compares names ignoring case, spaces, underscores and hyphens: "User
// ID" is "user_id".
func sameName(a, b string) bool { return nameKey(a) == nameKey(b) }

var nameFillers = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "")

func nameKey(name string) string { return strings.ToLower(nameFillers.Replace(name)) }

// positionsOf maps the nameKey of each name to the name's first position.
func positionsOf(names []string) map[string]int {
	positions := make(map[string]int, len(names))
	for i, name := range slices.Backward(names) {
		positions[nameKey(name)] = i
	}
	delete(positions, "")
	return positions
}

// withNames returns the format of the rows under a line of names.
//
// If the header has as many names as the source has columns, and no column's
// name appears at another position, the source's columns apply as they are.
// Otherwise the header decides the order: a name that matches one of the
// source's columns takes that column's spelling, and the other names are kept,
// or skipped if the source skips any column.
func (f Delimited) withNames(line string) Delimited {
	names, own := f.cellsOf(line), f.Columns
	positions := positionsOf(own)
	inPlace := len(names) == len(own)
	columns, taken := make([]string, len(names)), map[string]bool{}
	for i, name := range names {
		if place, ok := positions[nameKey(name)]; ok {
			name = own[place]
			inPlace = inPlace && (place == i || sameName(name, own[i]))
		} else if slices.Contains(own, "-") {
			name = "-"
		} else if j := slices.IndexFunc(f.wanted, func(w string) bool { return w != "" && sameName(w, name) }); j >= 0 {
			name = f.wanted[j]
		}
		if taken[name] && name != "" && name != "-" {
			name += "_" + strconv.Itoa(i+1)
		}
		columns[i], taken[name] = name, true
	}
	if i := slices.IndexFunc(columns, timestampName.MatchString); i >= 0 && own == nil && f.wantsTime && !taken["time"] {
		columns[i] = "time"
	}
	if !inPlace {
		f.Rest = f.Rest && len(columns) > 0 && columns[len(columns)-1] == own[len(own)-1]
		f.Columns = columns
	}
	f.Quoted = f.Quoted || strings.HasPrefix(line, `"`)
	f.w3c, f.joinsDate = fieldsDirective.MatchString(line), hasDateAndTime(f.Columns)
	f.sensitive = f.sensitiveAmong(names)
	return f
}

// sensitiveAmong returns, by column, the header's sensitive names that
// f.Columns has replaced with names that are not sensitive.
func (f Delimited) sensitiveAmong(names []string) map[int]string {
	if f.Sensitive == nil {
		return nil
	}
	lost, taken := map[int]string{}, map[string]bool{}
	for _, column := range f.Columns {
		taken[column] = true
	}
	for i, name := range names {
		if !f.Sensitive(name) || f.Sensitive(f.Columns[i]) {
			continue
		}
		if taken[name] {
			name += "_" + strconv.Itoa(i+1)
		}
		lost[i], taken[name] = name, true
	}
	return lost
}

func isTimeName(name string) bool {
	return timeName.MatchString(name) && !strings.HasSuffix(name, "update")
}

// hasNumber reports whether a line has a number or a time, as nearly every row does. It does not allocate.
func (f *Delimited) hasNumber(line string) bool {
	for value := range strings.SplitSeq(line, f.Separator) {
		if isNumeric(strings.Trim(value, `" `)) {
			return true
		}
	}
	return false
}

// isComment reports whether a line is a comment or a directive. A row may begin with "#" too, as in "#1042,paid".
func (f *Delimited) isComment(line string) bool {
	switch {
	case f.FromNginx || !strings.HasPrefix(line, "#"):
		return false
	case w3cDirective.MatchString(line) || strings.HasPrefix(line, "# ") && f.Separator != " ":
		return true
	case len(line) > 1 && digitClass[line[1]]:
		return false
	}
	return f.w3c || !f.isRow(line)
}

// isRowLikeComment reports whether a comment could as well be a row, as "# 5 bolts,kim,3" could.
func (f *Delimited) isRowLikeComment(line string) bool {
	return !f.w3c && !f.Rest && f.Separator != " " && f.hasNumber(line) && f.isRow(line)
}

// isRow reports whether a line by itself splits into a valid row.
func (f *Delimited) isRow(line string) bool {
	_, err := f.Split(nil, line)
	return err == nil
}

// isEmptyRow reports whether a line is what a spreadsheet writes for an empty row.
func (f *Delimited) isEmptyRow(line string) bool {
	return !f.FromNginx && len(f.Separator) == 1 && strings.HasPrefix(line, f.Separator) &&
		strings.Trim(line, f.Separator+" ") == ""
}

var errOtherHeader = errors.New("the record looks like a header that differs from the source's columns: " +
	"if it is one, set columns to match, or parse the file where it is read")

// IsNoRow reports whether a record that arrived by itself, and not from a file,
// is a header, a comment or a directive. Such a header cannot be applied to the
// records after it, so a header that disagrees with f is an error.
func (f *Delimited) IsNoRow(text string) (bool, error) {
	text = trimLineEnd(text)
	if separator := separatorOf(text); separator != "" && separator != f.Separator {
		return false, errOtherHeader
	} else if separator != "" {
		return true, nil
	}
	kind := rowLine
	if !f.FromNginx && (!f.hasNumber(text) || strings.HasPrefix(text, "#") || slices.ContainsFunc(f.Columns, isNumeric)) {
		kind = f.classify(text, f.Columns, slices.ContainsFunc(f.Columns, isTimeName))
	}
	switch {
	case kind == rowLine:
		return !strings.Contains(text, "\n") && f.isComment(text) || f.isEmptyRow(text), nil
	case kind == ambiguousLine || !slices.Equal(f.withNames(text).Columns, f.Columns):
		return false, errOtherHeader
	}
	return true, nil
}
