package format

import (
	"regexp"
	"slices"
	"strings"
)

// springPart returns the part for one of Spring Boot's conversions that write "[value] " or nothing.
func springPart(c conversion) part {
	p := part{kind: optional, text: c.text, name: "application"}
	if c.name == correlationID {
		names := correlationNames(c.option(0))
		p.name, p.memberNames, p.take = "correlation", append([]string{"application"}, names...), takeCorrelation(names)
		return p
	}
	// Its argument is a property's name, or a pattern such as %X{user}.
	names := lastName.FindStringSubmatch(c.text)
	switch name := names[len(names)-1]; name {
	case "APPLICATION_NAME", "applicationName", "esb":
	case "APPLICATION_GROUP", "applicationGroup":
		p.name = "application_group"
	default:
		p.name = name
		if member := conversions[name]; member != "" && member[0] != '(' && member != "time" && member != "message" {
			p.name = member
		}
	}
	p.memberNames = []string{p.name}
	return p
}

var lastName = regexp.MustCompile(`([A-Za-z][\w.]*)[^A-Za-z]*$`)

// framedValue matches a pattern such as "[%marker] " or "user=%X{user} ": one conversion between two literals.
var framedValue = regexp.MustCompile(`^( *[^%\\ ][^%\\]*)%[-.\d]*[A-Za-z]+(?:\{[^{}]*\})*([^%\\{A-Za-z][^%\\]*)$`)

// notEmptyPart returns the part for %notEmpty{…}. Its output is normally
// matched as free text. If another value follows directly, the literals within
// the braces show where it ends instead. That does not work before the message,
// which could begin with the same literals.
func notEmptyPart(c conversion) part {
	p := c.part
	p.kind = open
	frame, next := framedValue.FindStringSubmatch(c.option(0)), specifier.FindStringSubmatch(c.after)
	if frame == nil || next == nil || slices.Contains([]string{"message", newline, nothing}, conversions[next[4]]) {
		return p
	}
	prefix, suffix := frame[1], frame[2]
	p.kind, p.memberNames = optional, []string{p.name}
	p.take = func(dst []Member, s string) ([]Member, int) {
		value, begins := strings.CutPrefix(head(s), prefix)
		end := strings.Index(value, suffix)
		if !begins || end < 0 {
			return dst, 0
		}
		n := len(prefix) + end + len(suffix)
		return append(dst, Member{Name: "optional", Value: strings.Trim(s[:n], " ")}), n
	}
	return p
}

// bracketsAfter returns the closing text of each pair of square brackets that
// directly follows part i in the pattern: "] " for "[%t] ".
func (f *Log4j) bracketsAfter(i int) (closings []string) {
	var shape strings.Builder
	for _, p := range f.parts[i+1:] {
		if p.kind == literal {
			shape.WriteString(p.text)
		} else if p.kind != optional && !p.isGroupEdge() {
			shape.WriteByte(0)
		}
	}
	for rest := shape.String(); strings.HasPrefix(rest, "["); {
		_, after, _ := strings.Cut(rest, "]")
		closing := "]"
		if after != "" && after[0] != 0 && after[0] != '[' && after[0] < 0x80 {
			closing, after = closing+after[:1], after[1:]
		}
		closings, rest = append(closings, closing), after
	}
	return closings
}

// takeEnclosed returns the take function for an optional "[value] ". "[shop]
// [main] " has the value and "[main] " lacks it, so the first brackets count as
// the value only if the brackets that the pattern always writes still follow
// them.
func takeEnclosed(name string, closings []string) func([]Member, string) ([]Member, int) {
	return func(dst []Member, s string) ([]Member, int) {
		value, rest, ok := cutBrackets(s)
		if !ok || strings.Contains(value, "[") {
			return dst, 0
		}
		n := len(s) - len(rest)
		for _, closing := range closings {
			end := strings.Index(head(rest), closing)
			if end < 0 {
				end = len(head(rest)) - len(closing) // a long value, or a record that ends here
			}
			if !strings.HasPrefix(rest, "[") || end > 0 && isCorrelation(rest[1:end]) {
				return dst, 0
			}
			rest = rest[end+len(closing):]
		}
		return append(dst, Member{Name: name, Value: value}), n
	}
}

// cutBrackets reads the "[value] " that s begins with.
func cutBrackets(s string) (value, rest string, ok bool) {
	if !strings.HasPrefix(s, "[") {
		return "", "", false
	}
	end := strings.IndexByte(head(s), ']')
	if end < 0 || !strings.HasPrefix(s[end+1:], " ") || strings.Contains(s[:end], "\n") {
		return "", "", false
	}
	return s[1:end], s[end+2:], true
}

var correlationClass = classOf(digits + "abcdefABCDEF- ")

// isCorrelation reports whether the text within brackets is what %correlationId writes by default: a trace's id padded
// to 32 characters, a hyphen and a span's id padded to 16; or as many spaces. Sleuth's form counts too.
func isCorrelation(s string) bool {
	const traceWidth, width = 32, 32 + 1 + 16
	_, sleuth := splitSleuth(s)
	return sleuth || len(s) == width && correlationClass.span(s) == width && (s[traceWidth] == '-' || s[traceWidth] == ' ')
}

// splitSleuth reads the "application,trace,span" of Spring Cloud Sleuth, which Spring Boot's manual also suggests. The
// ids may be empty. Early releases added whether the span is exported.
func splitSleuth(s string) (values [3]string, ok bool) {
	const shortestID = 16
	values[0], s, _ = strings.Cut(s, ",")
	values[1], s, ok = strings.Cut(s, ",")
	values[2], s, _ = strings.Cut(s, ",")
	for _, id := range values[1:] {
		ok = ok && len(id)%shortestID == 0 && hexClass.span(id) == len(id)
	}
	return values, ok && (s == "" || s == "true" || s == "false")
}

var (
	defaultCorrelation = []string{"traceId", "spanId"}
	correlationName    = regexp.MustCompile(`([^\s,()]+)\(\d+\)`)
)

// correlationNames returns the names in an option such as "traceId(32),spanId(16)".
func correlationNames(option string) (names []string) {
	for _, m := range correlationName.FindAllStringSubmatch(option, -1) {
		names = append(names, m[1])
	}
	if names == nil {
		return defaultCorrelation
	}
	return names
}

// takeCorrelation returns the take function for "[id-id] ". Spring Boot writes
// these ids only if tracing is on.
func takeCorrelation(names []string) func([]Member, string) ([]Member, int) {
	usual := slices.Equal(names, defaultCorrelation)
	return func(dst []Member, s string) ([]Member, int) {
		ids, rest, ok := cutBrackets(s)
		if v, sleuth := splitSleuth(ids); usual && sleuth {
			return append(dst, Member{Name: "application", Value: v[0]}, Member{Name: names[0], Value: v[1]},
				Member{Name: names[1], Value: v[2]}), len(s) - len(rest)
		}
		if !ok || usual && correlationClass.span(ids) < len(ids) {
			return dst, 0
		}
		for i, name := range names {
			id := ids
			if i < len(names)-1 {
				id, ids, _ = strings.Cut(ids, "-")
			}
			dst = append(dst, Member{Name: name, Value: strings.Trim(id, " ")})
		}
		return dst, len(s) - len(rest)
	}
}

// takePairs takes the rest of Logback's `-%kvp- `: pairs such as a="1" b="2", and a hyphen. Before release 1.3 the
// default pattern had only the first hyphen.
func takePairs(dst []Member, s string) ([]Member, int) {
	switch {
	case s == "" || s[0] == ' ' || s[0] == '\n' || s[0] == '\r':
		return dst, 0
	case s[0] == '-':
		return dst, 1
	}
	for n := 0; ; n++ {
		end := strings.Index(s[n:], `"-`)
		if end < 0 {
			return dst, -1
		}
		n += end + 1
		if literalLength(s[n+1:], " ") >= 0 {
			return append(dst, Member{Name: "kvp", Value: s[:n]}), n + 1
		}
	}
}
