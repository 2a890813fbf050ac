package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// Delimited is the format of values with a separator between them.
//
// A record with too many values is refused like one with too few. Whoever can put the separator in one value, such as
// a request's body, could otherwise choose the values after it, such as the client's address.
type Delimited struct {
	Separator string
	// Columns names the values. One named "-" is passed over.
	Columns []string
	// Rest gives the last column all that is left, separators included.
	Rest bool
	// Quoted lets a value stand in double quotes, with "" for a quote, as in CSV. Spaces around a bare one are dropped.
	Quoted bool
	// FromNginx takes the values as nginx's variables: "-" or nothing if unset, and with \xHH for a byte.
	FromNginx bool
}

// NginxLua is the record of the Lua collector that commonly stands between nginx and Kafka.
var NginxLua = Delimited{Separator: "#CS#", FromNginx: true, Columns: []string{
	"time_local", "request", "request_method", "content_type", "request_body", "http_referer",
	"remote_addr", "http_user_agent", "time_iso8601", "server_addr", "http_cookie",
}}

func readDelimited(source *conf.Map) Format {
	var f Delimited
	get := source.Need
	if preset := source.Get("preset"); preset.Present() {
		preset.Choice("", "nginx_lua")
		f, get = NginxLua, source.Get
	}
	// Need would take a space or a tab for no value.
	if v := source.Get("separator"); v.Verbatim() != "" {
		f.Separator = strings.ReplaceAll(v.Verbatim(), `\t`, "\t")
	} else if f.Separator == "" {
		v.Failf(`a separator is required, in quotes: ",", "\t" or "#CS#"`)
	}
	if v := get("columns"); v.Present() {
		f.readColumns(v)
	}
	f.Quoted = source.Get("quoted").Bool(f.Separator == "," || f.Separator == ";")
	if f.Separator == "" || f.Columns == nil {
		return unknown
	}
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
				item.Failf(`a column has no name: write "-" to pass over one`)
			case name != "-" && slices.Contains(f.Columns, name):
				item.Failf("two columns are called %.80q", name)
			}
			f.Columns = append(f.Columns, name)
		}
	}
}

var (
	errOverlap  = errors.New("a value ends or begins with a part of the separator, so it is not clear where it ends")
	errUnclosed = errors.New("a quoted value is not closed, or text follows its closing quote (see the source's quoted)")
)

// Split implements Format.
func (f Delimited) Split(dst []Member, text string) ([]Member, error) {
	members, count := dst, 0
	for rest, more := trimLineEnd(text), true; more; count++ {
		var (
			value string
			err   error
		)
		if f.Rest && count == len(f.Columns)-1 {
			value, more = rest, false
		} else if value, rest, more, err = f.cut(rest); err != nil {
			return dst, fmt.Errorf("in column %d of the record, %w", count+1, err)
		}
		if count < len(f.Columns) && f.Columns[count] != "-" {
			members = append(members, Member{Name: f.Columns[count], Value: value})
		}
	}
	if count != len(f.Columns) {
		return dst, fmt.Errorf("split at %q, the record has %d columns and the source has %d", f.Separator, count, len(f.Columns))
	}
	if f.FromNginx {
		members = append(members[:len(dst)], nginxValues(members[len(dst):], hexEscapes)...)
	}
	return members, nil
}

// cut returns the first value of s, and what follows its separator if it has one.
func (f Delimited) cut(s string) (value, rest string, more bool, _ error) {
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
func (f Delimited) cutQuoted(s string) (value, rest string, more bool, _ error) {
	for end := 0; ; end += 2 {
		n := strings.IndexByte(s[end:], '"')
		if n < 0 {
			return "", "", false, errUnclosed
		}
		if end += n; strings.HasPrefix(s[end:], `""`) {
			continue
		}
		if rest, more = strings.CutPrefix(s[end+1:], f.Separator); !more && strings.Trim(rest, " ") != "" {
			return "", "", false, errUnclosed
		}
		return strings.ReplaceAll(s[:end], `""`, `"`), rest, more, nil
	}
}

// Names implements Format.
func (f Delimited) Names() ([]string, bool) {
	return slices.DeleteFunc(slices.Clone(f.Columns), func(name string) bool { return name == "-" }), true
}

func (f Delimited) stamps() []Stamp { return nginxStampsOf(f) }
