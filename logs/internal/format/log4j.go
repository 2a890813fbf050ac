package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// Log4j is the format of what Log4j 1 and 2 and Logback write by a conversion pattern, such as "%d [%t] %-5p %m%n".
// The lines after the pattern's end, which are a stack trace, belong to the message.
type Log4j struct {
	template
	times []Stamp
	// withoutMillis is the pattern as Logback 1.2 reads it, if that differs: see
	// unquotedMillis.
	withoutMillis *Log4j
}

func readLog4j(source *conf.Map) Format { return compiled(source.Need("pattern"), NewLog4j) }

// NewLog4j compiles a conversion pattern, or the default pattern of that name.
func NewLog4j(pattern string) (*Log4j, error) {
	pattern = strings.TrimPrefix(pattern, "\ufeff")
	pattern, err := expandVariables(cmp.Or(defaultPatterns[pattern], pattern))
	if err != nil {
		return nil, err
	}
	f := new(Log4j)
	if err := f.compile(pattern, 0); err != nil {
		return nil, err
	}
	if names, _ := f.Names(); len(names) == 0 {
		return nil, errors.New("the pattern has no conversion: write it as the application does, such as '%d %p %m%n', " +
			"or name a default: " + strings.Join(slices.Sorted(maps.Keys(defaultPatterns)), ", "))
	}
	f.endPattern()
	f.shapeValues()
	if other := unquotedMillis.ReplaceAllString(pattern, "$1}{GMT}"); other != pattern {
		f.withoutMillis, _ = NewLog4j(other)
	}
	return f, nil
}

// endPattern trims the line ends and spaces from the end of the pattern,
// because they are trimmed from records too.
func (f *Log4j) endPattern() {
	last := len(f.parts) - 1
	for p := &f.parts[last]; p.kind == lineEnd || p.isGroupEdge() || p.kind == literal && strings.Trim(p.text, " ") == ""; {
		last--
		p = &f.parts[last]
	}
	if f.parts[last].kind == message {
		f.parts = f.parts[:last+1]
		f.parts[last].kind = remainder
		return
	}
	for last+1 < len(f.parts) && f.parts[last+1].kind == groupEnd { // its padding stands before a stack trace
		last++
	}
	f.parts = append(f.parts[:last+1], part{kind: lineEnd})
}

var (
	javaName   = classOf(wordBytes + "$.?").orNonASCII()
	methodName = classOf(wordBytes + "$<>-?").orNonASCII()
	fileName   = classOf(wordBytes + "$.-?").orNonASCII()
	numeral    = classOf(digits + "?-")
	qualified  = classOf(wordBytes + "$.?<>-/@").orNonASCII()
)

// shapeValues completes the parts whose matching depends on the neighbouring
// parts.
func (f *Log4j) shapeValues() {
	for i := range f.parts {
		p, next := &f.parts[i], f.literalBeside(i, 1)
		switch {
		case p.kind == shaped && p.scan == nil:
			p.scan = tokenBefore(javaTokens[p.name], next)
		case p.kind == open && (p.name == "logger" || p.name == "class") && next != "" &&
			i >= 2 && len(f.literalBeside(i, -1)) == 1 && f.parts[i-2].kind == open:
			// A logger's name can be any text. But in "%t %c" or "%t:%C", the two
			// values can be separated only by assuming that the second is a Java
			// name.
			p.kind, p.scan = shaped, tokenBefore(javaName, next)
		case p.kind == optional && p.take == nil:
			p.take = takeEnclosed(p.name, f.bracketsAfter(i))
		case p.kind == open && !p.truncated: // a name that is cut short can lose a bracket
			p.opener = enclosure(f.literalBeside(i, -1), next)
			// Log4j writes a map as {a=1, b=2} and a stack as [a, b]. Logback writes a=1, b=2.
			p.collection = p.opener == 0 && (p.name == "mdc" || p.name == "map" || p.name == "ndc")
			p.list = p.collection && strings.HasPrefix(next, " ")
		}
	}
}

// enclosure returns the opening bracket of a value that stands between two literals, or 0 if they do not enclose it.
func enclosure(before, after string) byte {
	if before == "" || after == "" || closers[before[len(before)-1]] != after[0] {
		return 0
	}
	return before[len(before)-1]
}

var javaTokens = map[string]*class{
	"method": methodName, "file": fileName, "line": numeral, "elapsed": numeral, "pid": numeral,
	"sequence": digitClass, "priority": digitClass, "nanos": numeral, "micros": digitClass,
}

var levels = strings.Fields("INFO DEBUG WARNING WARN ERROR TRACE FATAL NOTICE SEVERE CRITICAL")

// scanLevel returns the length of the level at the start of s, or -1. A level
// is any word in capitals, since applications define their own, or a standard
// level in any letter case.
func scanLevel(s string) int {
	s = s[:min(len(s), 32)]
	n := wordClass.span(s)
	if n > 0 && capitalClass[s[0]] && (capitalClass.span(s) == n || strings.ToUpper(s[:n]) == s[:n]) {
		return n
	}
	for _, level := range levels { // more letters follow in "%-5p%m"
		if strings.HasPrefix(s, level) || strings.EqualFold(s[:n], level) {
			return len(level)
		}
	}
	return -1
}

// scanLocation returns the length of what %l writes:
// "com.example.Shop.pay(Shop.java:42)", or nothing if the logger does not know
// the location.
func scanLocation(s string) int {
	s = head(s)
	n := qualified.span(s)
	if strings.HasPrefix(s[n:], "(") {
		n += strings.IndexByte(s[n:], ')') + 1
	}
	return n
}

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// withoutColours removes the terminal colour codes that %highlight writes, or that a console's output has.
func withoutColours(text string) string {
	if strings.IndexByte(text, '\x1b') < 0 {
		return text
	}
	return colourCode.ReplaceAllLiteralString(text, "")
}

// Split implements Format. An empty value produces no member, unless it is the message. Colour codes are dropped.
func (f *Log4j) Split(dst []Member, text string) ([]Member, error) {
	text = withoutColours(text)
	members, trace, err := f.split(dst, trailingSpace.trimEnd(text))
	if err != nil {
		return dst, fmt.Errorf("the record does not match the source's pattern: %w%s", err, cmp.Or(f.millisHint(text), traceHint(text)))
	}
	for i := len(members) - 1; i >= len(dst); i-- {
		switch m := &members[i]; {
		case m.Value == "" && m.Name != "message":
			members = slices.Delete(members, i, i+1)
		case trace != "" && m.Name == "message":
			m.Value += "\n" + trace
		}
	}
	return members, nil
}

func traceHint(text string) string {
	starts := []string{"at ", "Caused by: ", "... "}
	if text = strings.TrimLeft(text, " \t"); slices.ContainsFunc(starts, func(s string) bool { return strings.HasPrefix(text, s) }) {
		return " (it looks like a line of a stack trace, which was not joined to its record)"
	}
	return ""
}

func (f *Log4j) stamps() []Stamp { return f.times }
