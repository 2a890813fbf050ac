package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// Delimited is the format of values with a separator between them.
//
// A record with too many values is refused like one with too few. Whoever can put the separator in one value, such as
// a request's body, could otherwise choose the values after it, such as the client's address.
type Delimited struct {
	Separator string
	// Columns names the values. One named "-" is skipped. If it is nil, only a header can name them.
	Columns []string
	// Rest gives the last column all that is left, separators included.
	Rest bool
	// Quoted lets a value stand in double quotes, with "" for a quote, as in CSV. Spaces around a bare one are dropped.
	Quoted bool
	// FromNginx takes the values as nginx's variables: "-" or nothing if unset, and with \xHH for a byte.
	FromNginx bool
	// Sensitive, unless it is nil, reports whether a mask hides the values of a name. A column that a header gives such a
	// name is a member of that name too, even if Columns skips or renames it, since the record's text holds its value.
	Sensitive func(name string) bool

	// sensitive holds those names, by column.
	sensitive map[int]string
	// wanted are the members that the source looks for. A header that spells one in another case gives it that name.
	wanted []string
	// wantsTime says that the source takes its time from the member "time".
	wantsTime bool
	// joinsDate says that the columns "date" and "time" are one time.
	joinsDate bool
	w3c       bool  // a #Fields directive has named the columns, so "-" is no value
	localTime bool  // a directive says that the times are not UTC
	refusal   error // why the framer has found the record to be no sure row; or nil
}

// NginxLua is the record of the Lua collector that commonly stands between nginx and Kafka.
var NginxLua = Delimited{Separator: "#CS#", FromNginx: true, Columns: []string{
	"time_local", "request", "request_method", "content_type", "request_body", "http_referer",
	"remote_addr", "http_user_agent", "time_iso8601", "server_addr", "http_cookie",
}}

func readDelimited(source *conf.Map) Format {
	var f Delimited
	if preset := source.Get("preset"); preset.Present() {
		preset.Choice("", "nginx_lua")
		f = NginxLua
	}
	// Need would take a space or a tab for no value.
	if v := source.Get("separator"); v.Verbatim() != "" {
		f.Separator = strings.ReplaceAll(v.Verbatim(), `\t`, "\t")
	} else if f.Separator == "" {
		v.Failf(`a separator is required, in quotes: ",", "\t" or "#CS#"`)
	}
	hasHeaders := source.Has("files") || source.Has("http") // other records arrive one by one, with nothing before them
	if v := source.Get("columns"); v.Present() {
		f.readColumns(v)
	} else if f.Columns == nil && !hasHeaders {
		source.Need("columns")
	}
	f.Quoted = source.Get("quoted").Bool(f.Separator == "," || f.Separator == ";")
	if f.Separator == "" || f.Columns == nil && !hasHeaders {
		return unknown
	}
	f.joinsDate = hasDateAndTime(f.Columns)
	return f
}

// readColumns takes a list, or names with commas between them.
func (f *Delimited) readColumns(v conf.Value) {
	f.Columns = nil
	for _, item := range v.List() {
		for name := range strings.SplitSeq(item.String("-"), ",") {
			if f.Rest {
				item.Failf("only the last column can take the rest, with ...")
			}
			name, f.Rest = strings.CutSuffix(strings.TrimSpace(name), "...")
			switch {
			case name == "":
				item.Failf(`a column has no name: write "-" to skip one`)
			case name != "-" && slices.Contains(f.Columns, name):
				item.Failf("two columns are called %.80q", name)
			}
			f.Columns = append(f.Columns, name)
		}
	}
}

var (
	errOverlap    = errors.New("a value ends or begins with a part of the separator, so it is not clear where it ends")
	errUnclosed   = errors.New("a quoted value is not closed (see the source's quoted)")
	errAfterQuote = errors.New("a value is quoted, and text follows its closing quote (see the source's quoted)")
)

// Split implements Format.
func (f Delimited) Split(dst []Member, text string) ([]Member, error) {
	if f.refusal != nil {
		return dst, f.refusal
	}
	if f.Columns == nil {
		return dst, fmt.Errorf("no header names the columns: begin with a line of names that has %q between them, "+
			"or set the source's columns, spelt as in the header if there is one%s", f.Separator, f.separatorHint(text))
	}
	members, count := dst, 0
	for rest, more := trimLineEnd(text), true; more; count++ {
		var value string
		var err error
		if f.Rest && count == len(f.Columns)-1 {
			value, more = rest, false
		} else if value, rest, more, err = f.cut(rest); err != nil {
			return dst, fmt.Errorf("in column %d of the record, %w", count+1, err)
		}
		if name, ok := f.sensitive[count]; ok {
			members = append(members, Member{Name: name, Value: value})
		}
		switch {
		case count >= len(f.Columns) || f.Columns[count] == "-" || f.w3c && value == "-":
		case f.Columns[count] != "":
			members = append(members, Member{Name: f.Columns[count], Value: value})
		case value != "": // the header has no name for it
			members = append(members, Member{Name: "column_" + strconv.Itoa(count+1), Value: value})
		}
	}
	if count != len(f.Columns) {
		return dst, fmt.Errorf("split at %q, the record has %d columns and the source has %d%s",
			f.Separator, count, len(f.Columns), f.separatorHint(text))
	}
	if f.joinsDate {
		joinDate(members[len(dst):])
	}
	if f.FromNginx {
		members = append(members[:len(dst)], nginxValues(members[len(dst):], hexEscapes)...)
	}
	return members, nil
}

// separatorHint names a usual separator that text has more of than the source's.
func (f Delimited) separatorHint(text string) string {
	best := f.Separator
	for _, other := range []string{",", ";", "\t", "|"} {
		if strings.Count(text, other) > strings.Count(text, best) {
			best = other
		}
	}
	if best == f.Separator {
		return ""
	}
	return fmt.Sprintf(" (its separator may be %q)", best)
}

func hasDateAndTime(columns []string) bool {
	return slices.Contains(columns, "date") && slices.Contains(columns, "time")
}

// joinDate puts the member "date" before a member "time" that has only the time of day.
func joinDate(members []Member) {
	date := slices.IndexFunc(members, func(m Member) bool { return m.Name == "date" })
	clock := slices.IndexFunc(members, func(m Member) bool { return m.Name == "time" })
	if date < 0 || clock < 0 || members[date].Value == "" {
		return
	}
	value := members[clock].Value
	if n := digitClass.span(value); (n == 1 || n == 2) && strings.HasPrefix(value[n:], ":") {
		members[clock].Value = members[date].Value + " " + value
	}
}

// InUTC reports whether the times are UTC although they do not say so, as in the W3C extended log format.
func (f Delimited) InUTC() bool {
	return !f.localTime && (f.w3c || f.joinsDate && slices.ContainsFunc(f.Columns, w3cField.MatchString))
}

var w3cField = regexp.MustCompile(`^(c|s|cs|sc)[-(]`)

// cut returns the first value of s, and what follows its separator if it has one.
func (f *Delimited) cut(s string) (value, rest string, more bool, _ error) {
	padded := f.Quoted && !strings.Contains(f.Separator, " ")
	if padded {
		s = strings.TrimLeft(s, " ")
	}
	if f.Quoted && strings.HasPrefix(s, `"`) {
		return f.cutQuoted(s[1:])
	}
	value, rest, more = strings.Cut(s, f.Separator)
	// In "x#CS#CS#y" the separator stands in two places, and the count of values would not show it.
	if n := len(f.Separator); more && n > 1 && !strings.HasPrefix(rest, f.Separator) &&
		strings.Contains(s[len(value)+1:min(len(s), len(value)+2*n-1)], f.Separator) {
		return "", "", false, errOverlap
	}
	if padded {
		value = strings.TrimRight(value, " ")
	}
	return value, rest, more, nil
}

// cutQuoted is cut for what follows an opening quote.
func (f *Delimited) cutQuoted(s string) (value, rest string, more bool, _ error) {
	for end := 0; ; end += 2 {
		n := strings.IndexByte(s[end:], '"')
		if n < 0 {
			return "", "", false, errUnclosed
		}
		end += n
		if strings.HasPrefix(s[end:], `""`) {
			continue
		}
		if rest, more = strings.CutPrefix(s[end+1:], f.Separator); !more {
			rest, more = strings.CutPrefix(strings.TrimLeft(rest, " "), f.Separator)
		}
		if !more && rest != "" {
			return "", "", false, errAfterQuote
		}
		return strings.ReplaceAll(s[:end], `""`, `"`), rest, more, nil
	}
}

// Names implements Format.
func (f Delimited) Names() ([]string, bool) {
	return slices.DeleteFunc(slices.Clone(f.Columns), func(name string) bool { return name == "-" }), f.Columns != nil
}

func (f Delimited) stamps() []Stamp {
	stamps := nginxStampsOf(f)
	if !f.joinsDate {
		return stamps
	}
	return append(stamps, Stamp{Member: "time", Joined: true})
}

// WithDate completes a layout that describes only the column "time" of a joined member, such as HH:mm:ss.
func (s Stamp) WithDate(layout string) string {
	if s.Joined && strings.Contains(layout, ":mm") && !strings.ContainsAny(layout, "yMd") {
		return "yyyy-MM-dd " + layout
	}
	return layout
}
