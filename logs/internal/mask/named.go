package mask

import (
	"slices"
	"strings"
)

// A name is a sensitive name, and the way to find its value.
type name struct {
	text  string // in lower case
	kind  nameKind
	field string // the variable in which nginx would log the value
}

type nameKind uint8

const (
	fieldName nameKind = iota
	cookieName
	paramName
	headerName // a field that is an HTTP header whose value has spaces
)

var spacedHeaders = []string{"authorization", "proxy-authorization", "cookie", "set-cookie"}

func namesOf(rules Rules) (names []name) {
	for kind, list := range [][]string{fieldName: rules.Fields, cookieName: rules.Cookies, paramName: rules.Params} {
		for _, text := range list {
			kind := nameKind(kind)
			if text = lower(text); kind == fieldName {
				path := strings.Trim(text, ".")
				if text = path[strings.LastIndexByte(path, '.')+1:]; slices.Contains(spacedHeaders, text) {
					kind = headerName
				}
			}
			if text != "" {
				names = append(names, name{text, kind, strings.ReplaceAll(text, "-", "_")})
			}
		}
	}
	return names
}

// Covers reports whether all of the field of that name is secret. Each step of a path counts, and so do nginx's
// variables: cookie_sid is the cookie sid, arg_token the parameter token, and http_authorization a field authorization.
func (m *Masker) Covers(field string) bool {
	if len(m.names) == 0 {
		return false
	}
	for step := range strings.SplitSeq(lower(field), ".") {
		prefix, variable, _ := strings.Cut(step, "_")
		for _, n := range m.names {
			if step == n.text || variable == n.field && (prefix == "cookie" || prefix == "arg" || prefix == "http") {
				return true
			}
		}
	}
	return false
}

// findNamed notes the values in a layer that have a sensitive name before them.
func (m *Masker) findNamed(l *layer) {
	for _, n := range m.names {
		for pos := 0; ; {
			skip := strings.Index(l.lower()[pos:], n.text)
			if skip < 0 {
				break
			}
			before := byteAt(l.text, pos+skip-1)
			if pos += skip + len(n.text); isAlnum(n.text[0]) && (isAlnum(before) || before == '_') {
				continue
			}
			if value := m.valueAfter(n.kind, before, l.text, pos); value.from < value.to {
				l.known, pos = append(l.known, value), value.to
				m.noteSecret(l.text[value.from:value.to], minEcho)
			}
		}
	}
}

// valueAfter returns the value of the name that ends at pos and has a certain byte before it, or an empty span.
func (m *Masker) valueAfter(kind nameKind, before byte, text string, pos int) span {
	rest := text[pos:]
	at := func(s string, length int) span { return span{len(text) - len(s), len(text) - len(s) + length} }
	if kind == cookieName || kind == paramName {
		rest, ok := strings.CutPrefix(rest, "=")
		switch {
		case !ok:
			return span{}
		case strings.HasPrefix(rest, `"`) && kind == cookieName:
			return at(rest[1:], quotedLength(rest[1:], '"'))
		}
		return at(rest, m.bareLength(rest, [...]string{cookieName: ";", paramName: "&"}[kind], ""))
	}

	if rest, ok := strings.CutPrefix(rest, ">"); ok && before == '<' { // XML
		if data, ok := strings.CutPrefix(rest, "<![CDATA["); ok {
			return at(data, lengthTo(data, "]]>"))
		}
		return at(rest, lengthTo(rest, "<"))
	}
	if rest, ok := strings.CutPrefix(rest, "\"\r\n\r\n"); ok { // a part of a multipart form
		return at(rest, lengthTo(rest, "\r\n--"))
	}
	quoted, spaces := among(before, `"'`) && byteAt(rest, 0) == before, " \t"
	if quoted {
		rest, spaces = rest[1:], " \t\r\n"
	}
	rest = strings.TrimLeft(strings.TrimPrefix(rest, "]"), spaces) // user[password]=…
	sign := rest
	for _, s := range [...]string{"=>", "=", ":", "："} {
		if after, ok := strings.CutPrefix(rest, s); ok {
			rest = strings.TrimLeft(after, spaces)
			break
		}
	}
	switch first := byteAt(rest, 0); {
	case len(rest) == len(sign):
		return span{}
	case among(first, `"'`):
		return at(rest[1:], quotedLength(rest[1:], first))
	case among(first, "{["):
		return at(rest, structureLength(rest))
	case quoted:
		return at(rest, m.bareLength(rest, ",}]", ""))
	}
	for _, scheme := range [...]string{"Bearer ", "Basic "} {
		if len(rest) > len(scheme) && strings.EqualFold(rest[:len(scheme)], scheme) {
			rest, kind = rest[len(scheme):], fieldName
		}
	}
	if kind == headerName {
		return at(rest, m.headerLength(rest))
	}
	return at(rest, m.bareLength(rest, "", "&,;|)}]"))
}

// headerLength returns the length of a header's value: the rest of its line, or of the quoted text that it stands in.
// Quotes that follow a "=" are its own, as in Digest response="…".
func (m *Masker) headerLength(s string) int {
	for i := 0; i < len(s); i++ {
		switch rest := s[i:]; {
		case strings.HasPrefix(rest, `="`):
			i += 2 + quotedLength(rest[2:], '"')
		case among(s[i], "\r\n\"\\"), // past an escape, a later layer will show how far it goes
			m.rules.Separator != "" && strings.HasPrefix(rest, m.rules.Separator):
			return i
		}
	}
	return len(s)
}

func lengthTo(s, end string) int {
	before, _, _ := strings.Cut(s, end)
	return len(before)
}

// bareLength returns the length of a value that has no quotes. White space, a double quote and any of the stops end it.
// A password can hold any of the marks, so those end it only where no more of it seems to follow.
func (m *Masker) bareLength(s, stops, marks string) int {
	for i := 0; i < len(s); i++ {
		switch b := s[i]; {
		case b <= ' ' || b == '"' || among(b, stops),
			b == '\\' && (byteAt(s, i+1) == '"' || strings.HasPrefix(s[i:], `\x22`)),
			m.rules.Separator != "" && strings.HasPrefix(s[i:], m.rules.Separator),
			among(b, marks) && startsAfresh(s[i+1:]):
			return i
		case b == '\\' && byteAt(s, i+1) == '\\':
			i++
		}
	}
	return len(s)
}

// startsAfresh reports whether s is the end of a phrase, or begins with another name and its "=".
func startsAfresh(s string) bool {
	n := 0
	for isAlnum(byteAt(s, n)) || among(byteAt(s, n), "_-.") {
		n++
	}
	if n == 0 {
		return byteAt(s, 0) <= ' ' || s[0] == '"'
	}
	return byteAt(s, n) == '='
}

// quotedLength returns the length of s up to its closing quote, or if the text was cut short, all of it.
func quotedLength(s string, quote byte) int {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case quote:
			return i
		}
	}
	return len(s)
}

// structureLength returns the length of the JSON object or array at the start of s, or all of s.
func structureLength(s string) int {
	for i, depth := 0, 0; i < len(s); i++ {
		switch s[i] {
		case '\\': // the structure is within a string, and a later layer will show it
			i++
		case '"':
			i += 1 + quotedLength(s[i+1:], '"')
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}
