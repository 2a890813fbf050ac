package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/topo/topo/logs/internal/conf"
)

// Nginx is the format of an access log, given the log_format that wrote it. Members are named as nginx's variables.
type Nginx struct{ template }

// combined is Apache's format of that name. nginx's has "-" in place of the ident.
const combined = `$remote_addr $remote_ident $remote_user [$time_local] "$request" $status $body_bytes_sent ` +
	`"$http_referer" "$http_user_agent"`

// nginxStamps lists nginx's variables that hold the time, the most exact first.
var nginxStamps = []Stamp{
	{Member: "msec", Layout: "epoch_s"},
	{Member: "time_iso8601", Layout: "iso8601"},
	{Member: "time_local", Layout: "dd/MMM/yyyy:HH:mm:ss Z"},
}

func nginxStampsOf(f Format) []Stamp {
	names, _ := f.Names()
	return slices.DeleteFunc(slices.Clone(nginxStamps), func(s Stamp) bool { return !slices.Contains(names, s.Member) })
}

func readNginx(source *conf.Map) Format {
	if v := source.Get("log_format"); v.Present() {
		return compiled(v, NewNginx)
	}
	f, _ := NewNginx(combined)
	return f
}

var nginxVariable = regexp.MustCompile(`\$(?:\{(\w+)\}|(\w+))`)

// NewNginx compiles a log format: its text alone, its strings in quotes, the whole directive, or "combined".
func NewNginx(logFormat string) (*Nginx, error) {
	text, escaped, err := readDirective(logFormat)
	if err != nil {
		return nil, err
	}
	variables := nginxVariable.FindAllStringSubmatchIndex(text, -1)
	if len(variables) == 0 {
		return nil, errors.New("the format has no variable: paste the log_format directive from nginx.conf, not its name. " +
			`For Apache's combined format, leave log_format out`)
	}
	if strings.Contains(text, "\n") {
		return nil, errors.New("the format has a line end: write it on one line, or paste the whole log_format directive")
	}
	f := &Nginx{template{escaped: escaped}}
	var errs []error
	pos := 0
	for _, at := range variables {
		if at[0] > pos {
			errs = append(errs, f.add(part{text: text[pos:at[0]]}))
		}
		written := text[at[0]:at[1]]
		errs, pos = append(errs, f.add(part{kind: open, text: written, name: strings.ToLower(strings.Trim(written, "${}"))})), at[1]
	}
	if pos < len(text) {
		errs = append(errs, f.add(part{text: text[pos:]}))
	}
	f.parts = append(f.parts, part{kind: lineEnd})
	for i := range f.parts {
		if p := &f.parts[i]; p.kind == open {
			shapeVariable(p, f.literalBeside(i, -1), f.literalBeside(i, 1))
		}
	}
	f.markLists()
	return f, errors.Join(errs...)
}

var (
	directive = regexp.MustCompile(`^(?:(?:#.*\n\s*)*log_format\s+\S+\s+)?(?:escape=(\w+)\s+)?`)
	// argument matches a word of nginx's configuration, a comment, or the end of a directive.
	argument = regexp.MustCompile(`^\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|#.*|;|([^\s;'"][^\s;]*))`)
	unquoter = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r")
)

// readDirective returns the text of a log format, and whether nginx escapes its values.
func readDirective(s string) (text string, escaped bool, _ error) {
	s = strings.TrimSpace(s)
	head := directive.FindStringSubmatch(s)
	switch {
	case strings.EqualFold(s, "combined"):
		return combined, true, nil
	case head[0] == "" && !strings.HasPrefix(s, "'"):
		return strings.ReplaceAll(s, `\t`, "\t"), true, nil
	}
	for rest, ended := s[len(head[0]):], false; rest != ""; {
		m := argument.FindStringSubmatch(rest)
		if m == nil {
			return "", false, fmt.Errorf("the quote at %.20q is not closed", strings.TrimSpace(rest))
		}
		if ended && m[1]+m[2]+m[3] != "" {
			return "", false, errors.New("another directive follows the first: give only the log_format that this log is written by")
		}
		ended = ended || strings.TrimSpace(m[0]) == ";"
		text, rest = text+unquoter.Replace(m[1]+m[2]+m[3]), rest[len(m[0]):]
	}
	return text, head[1] != "none", nil
}

// Split implements Format. A variable that was not set, which nginx writes as "-" or as nothing, produces no member.
func (f *Nginx) Split(dst []Member, text string) ([]Member, error) {
	members, after, err := f.split(dst, trailingSpace.trimEnd(text))
	if err == nil && after != "" {
		err = errors.New("it has several lines")
	}
	if err != nil {
		return dst, fmt.Errorf("the record does not match the source's log_format: %w", err)
	}
	escapes := ""
	if f.escaped {
		// Both of nginx's escape modes escape backslashes, so decoding both kinds
		// is unambiguous.
		escapes = hexEscapes + jsonEscapes
	}
	return append(members[:len(dst)], nginxValues(members[len(dst):], escapes)...), nil
}

// The bytes that follow a backslash under escape=default and escape=json.
const (
	hexEscapes  = "x"
	jsonEscapes = `"\bfnrtuv` // Apache has these too, and \v
)

// nginxValues removes, in place, the variables that were not set, and decodes the given escapes in the others.
func nginxValues(members []Member, escapes string) []Member {
	kept := members[:0]
	for i := range members {
		if m := &members[i]; m.Value != "" && m.Value != "-" {
			kept = appendMember(kept, m.Name, unescape(m.Value, escapes), false)
		}
	}
	return kept
}

// unescape decodes the given escapes. If the result would not be UTF-8, as with
// a TLS handshake, it returns s unchanged.
func unescape(s, escapes string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	out := make([]byte, 0, len(s))
	for rest := s; rest != ""; {
		if rest[0] != '\\' || len(rest) == 1 || strings.IndexByte(escapes, rest[1]) < 0 {
			out, rest = append(out, rest[0]), rest[1:]
			continue
		}
		switch r, isRune, tail, err := strconv.UnquoteChar(rest, '"'); {
		case err != nil:
			out, rest = append(out, '\\'), rest[1:]
		case isRune:
			out, rest = utf8.AppendRune(out, r), tail
		default:
			out, rest = append(out, byte(r)), tail
		}
	}
	if !utf8.Valid(out) {
		return s
	}
	return string(out)
}

func (f *Nginx) stamps() []Stamp { return nginxStampsOf(f) }
