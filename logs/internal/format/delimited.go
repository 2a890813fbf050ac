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
// A record with too many values is rejected, like a record with too few.
// Otherwise anyone who can put the separator in one value, such as a request's
// body, could forge the values after it, such as the client's address.
type Delimited struct {
	Separator string
	// Columns names the values. A column named "-" is skipped. If Columns is nil,
	// only a header can name the values.
	Columns []string
	// Rest gives the last column the rest of the record, separators included.
	Rest bool
	// Quoted allows a value in double quotes, with "" for a quote, as in CSV.
	// Spaces around an unquoted value are dropped.
	Quoted bool
	// FromNginx reads the values as nginx's variables: "-" or nothing means
	// unset, and \xHH is an escaped byte.
	FromNginx bool
	// Sensitive, unless it is nil, reports whether a mask hides the values of a
	// name. If the header gives a column such a name, the column yields a member
	// of that name even if Columns skips or renames it. The mask needs that
	// member to find the value in the record's text.
	Sensitive func(name string) bool

	// sensitive holds, by column, the sensitive header names that Columns has
	// skipped or renamed.
	sensitive map[int]string
	// wanted are the members that the source looks for. A header's name that
	// differs from one only in spelling is renamed to it.
	wanted []string
	// wantsTime says that the source takes its time from the member "time".
	wantsTime bool
	// joinsDate says that the columns "date" and "time" are one time.
	joinsDate bool
	w3c       bool  // a #Fields directive has named the columns, so "-" means no value
	localTime bool  // a directive says that the times are not UTC
	refusal   error // why the framer found the record ambiguous, or nil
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
	// Need would treat a space or a tab as a missing value.
	if v := source.Get("separator"); v.Verbatim() != "" {
		f.Separator = strings.ReplaceAll(v.Verbatim(), `\t`, "\t")
	} else if f.Separator == "" {
		v.Failf(`a separator is required, in quotes: ",", "\t" or "#CS#"`)
	}
	hasHeaders := source.Has("files") || source.Has("http") // other sources' records arrive one by one, with no header
	if v := source.Get("columns"); v.Present() {
		f.readColumns(v)
	} else if f.Columns == nil && !hasHeaders {
		source.Need("columns")
	}
	f.Quoted = source.Get("quoted").Bool(f.Separator == "," || f.Separator == ";")
	if f.Separator == "" || f.Columns == nil && !hasHeaders {
		return invalid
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

// separatorHint suggests a common separator that occurs in text more often than
// the source's, or returns "".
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

// joinDate prefixes the member "time" with the member "date", if "time" holds
// only a time of day.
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

// cut returns the first value of s and the text after its separator. more is
// false if no separator follows the value.
func (f *Delimited) cut(s string) (value, rest string, more bool, _ error) {
	padded := f.Quoted && !strings.Contains(f.Separator, " ")
	if padded {
		s = strings.TrimLeft(s, " ")
	}
	if f.Quoted && strings.HasPrefix(s, `"`) {
		return f.cutQuoted(s[1:])
	}
	value, rest, more = strings.Cut(s, f.Separator)
	// In "x#CS#CS#y" the separator matches at two overlapping positions, and the
	// count of values would not reveal that.
	if n := len(f.Separator); more && n > 1 && !strings.HasPrefix(rest, f.Separator) &&
		strings.Contains(s[len(value)+1:min(len(s), len(value)+2*n-1)], f.Separator) {
		return "", "", false, errOverlap
	}
	if padded {
		value = strings.TrimRight(value, " ")
	}
	return value, rest, more, nil
}

// cutQuoted is like cut, for the text after an opening quote.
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

// WithDate adds the date to a layout, such as HH:mm:ss, that describes only the
// column "time" of a joined member.
func (s Stamp) WithDate(layout string) string {
	if s.Joined && strings.Contains(layout, ":mm") && !strings.ContainsAny(layout, "yMd") {
		return "yyyy-MM-dd " + layout
	}
	return layout
}
