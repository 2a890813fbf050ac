package format

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/logtime"
)

// These stand in the table of conversions for those that give no member of their own.
const (
	newline = "(newline)"
	nothing = "(nothing)" // it writes a stack trace, or nothing at all
	wrapper = "(wrapper)" // it changes what the pattern within it writes
)

// conversions maps each word that can follow % to the member that it gives.
var conversions = func() map[string]string {
	byWord := map[string]string{}
	for member, words := range map[string]string{
		"time": "d date", "level": "p le level", "message": "m msg message",
		"logger": "c lo logger", "class": "C class", "method": "M method", "file": "F file", "line": "L line",
		"location": "l location", "thread": "t tn thread threadName", "thread_id": "T tid threadId",
		"priority": "tp threadPriority", "pid": "pid processId", "elapsed": "r relative", "nanos": "N nano",
		"sequence": "sn sequenceNumber lsn", "mdc": "X mdc MDC", "map": "K map MAP", "ndc": "x NDC", "kvp": "kvp",
		"marker": "marker markerSimpleName", "uuid": "u uuid", "context": "cn contextName", "property": "property",
		"optional": "notEmpty varsNotEmpty variablesNotEmpty",

		newline: "n",
		nothing: "ex exception throwable xEx xException xThrowable rEx rException rThrowable wEx nopex nopexception",
		wrapper: "enc encode replace maxLen maxLength equals equalsIgnoreCase highlight style clr " +
			"black red green yellow blue magenta cyan white gray " +
			"boldRed boldGreen boldYellow boldBlue boldMagenta boldCyan boldWhite",
	} {
		for word := range strings.FieldsSeq(words) {
			byWord[word] = member
		}
	}
	return byWord
}()

// A conversion is one specifier of a pattern, such as %-5.5p or %d{HH:mm}{UTC}.
type conversion struct {
	part
	word    string
	options []string // the texts in braces; before them, for a wrapper, the one in Logback's parentheses
}

var specifier = regexp.MustCompile(`^%(-?)(\d{0,3})(?:\.-?\d+)?([A-Za-z]*)`)

const maxWrappers = 16

// compile adds the parts of a pattern, which is within depth wrappers.
func (f *Log4j) compile(pattern string, depth int) error {
	if depth > maxWrappers {
		return fmt.Errorf("the pattern is nested more than %d deep", maxWrappers)
	}
	for pattern != "" {
		var err error
		n := 1
		switch next := pattern[:min(2, len(pattern))]; {
		case next == "${":
			err = errors.New("the application replaces ${…} in its pattern: write the value, or %X{name} to read any text")
		case next == `\n` || next[0] == '\n':
			n, err = strings.IndexAny(next, "n\n")+1, f.add(part{kind: lineEnd})
		case next == `\r`: // a line end takes it
			n = 2
		case next == `\t`:
			n, err = 2, f.add(part{text: "\t"})
		case next == "%%" || len(next) == 2 && next[0] == '\\' && strings.Contains(`\()%`, next[1:]):
			n, err = 2, f.add(part{text: next[1:]})
		case next[0] == '%':
			var c conversion
			if c, err = readConversion(pattern); err == nil {
				n, err = len(c.text), f.convert(c, depth)
			}
		default:
			for n < len(pattern) && !strings.Contains("%$\\\n", pattern[n:n+1]) {
				n++
			}
			err = f.add(part{text: pattern[:n]})
		}
		if err != nil {
			return err
		}
		pattern = pattern[n:]
	}
	return nil
}

// readConversion reads the specifier at the start of pattern.
func readConversion(pattern string) (conversion, error) {
	m := specifier.FindStringSubmatch(pattern)
	c := conversion{word: m[3], part: part{name: conversions[m[3]], leftAligned: m[1] != ""}}
	c.width, _ = strconv.Atoi(m[2])
	switch {
	case c.word == "" && strings.HasPrefix(pattern[len(m[0]):], "("):
		return c, fmt.Errorf("a group such as %s(…) is not read: write what is within it", m[0])
	case c.word == "":
		return c, fmt.Errorf("no conversion follows the %% at %.20q: write %%%% for a per cent sign", pattern)
	case c.name == "":
		mend := conf.Suggest(c.word, slices.Sorted(maps.Keys(conversions)))
		if !strings.HasSuffix(mend, "?") {
			mend = "write %X{" + c.word + "} to read any text in its place."
		}
		return c, fmt.Errorf("unknown conversion %.40s: %s Put {} between a conversion and a letter", m[0], mend)
	}
	n := len(m[0])
	for n < len(pattern) && (pattern[n] == '{' || pattern[n] == '(' && c.name == wrapper && c.options == nil) {
		length := enclosed(pattern[n:])
		if length < 0 {
			return c, fmt.Errorf("the %c after %s is not closed", pattern[n], m[0])
		}
		c.options, n = append(c.options, pattern[n+1:n+length-1]), n+length
	}
	c.text = pattern[:n]
	return c, nil
}

// enclosed returns the length of the text from the bracket that s starts with to its partner, or -1.
func enclosed(s string) int {
	closer := map[byte]byte{'{': '}', '(': ')'}[s[0]]
	for i, depth := 0, 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			depth++
		case closer:
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func (c *conversion) option(i int) string {
	if i < len(c.options) {
		return c.options[i]
	}
	return ""
}

// convert adds the parts of one conversion.
func (f *Log4j) convert(c conversion, depth int) error {
	p := c.part
	switch p.kind = shaped; p.name {
	case nothing:
		return nil
	case newline:
		p = part{kind: lineEnd}
	case wrapper:
		return f.compile(c.option(0), depth+1)
	case "time":
		return f.convertDate(c)
	case "message":
		if p.kind = message; slices.ContainsFunc(f.parts, func(p part) bool { return p.kind == message }) {
			return errors.New("the pattern has the message twice: write %X{name} for one of them")
		}
	case "level":
		if p.scan = scanLevel; c.option(0) != "" { // it gives the levels other names
			p.scan = tokenBefore(wordClass, "")
		}
	case "location":
		p.scan = scanLocation
	case "mdc", "map", "property":
		if key, _, _ := strings.Cut(c.option(0), ":-"); key != "" && !strings.Contains(key, ",") {
			p.name = strings.TrimSpace(key)
		}
		if p.kind = open; p.name == "message" || p.name == "time" {
			p.name = c.name + "." + p.name
		}
	default:
		if javaTokens[p.name] == nil {
			p.kind = open
		}
	}
	return f.add(p)
}

// dateLayouts gives the layouts that go by a name. The names that begin with ISO8601 or DEFAULT are all ISO 8601.
var dateLayouts = map[string]string{
	"ABSOLUTE": "HH:mm:ss,SSS", "ABSOLUTE_MICROS": "HH:mm:ss,SSSSSS", "ABSOLUTE_NANOS": "HH:mm:ss,SSSSSSSSS",
	"ABSOLUTE_PERIOD": "HH:mm:ss.SSS", "DATE": "dd MMM yyyy HH:mm:ss,SSS", "DATE_PERIOD": "dd MMM yyyy HH:mm:ss.SSS",
	"COMPACT": "yyyyMMddHHmmssSSS", "UNIX": "epoch_s", "UNIX_MILLIS": "epoch_ms",
}

// logbackDate matches Logback's options of %d: a layout, in quotes if it has a comma, and a zone.
var logbackDate = regexp.MustCompile(`^(?:"(.*)"|(.*?))(?:, *"?(UTC|GMT[-+:\d]*|[A-Z]\w+/[\w/+-]+)"?)?$`)

func (f *Log4j) convertDate(c conversion) (err error) {
	m := logbackDate.FindStringSubmatch(strings.Join(strings.Split(strings.TrimSpace(c.option(0)), "\n"), " "))
	stamp, zone := Stamp{Member: "time", Layout: m[1] + m[2]}, m[3]+c.option(1)
	switch name := strings.ToUpper(stamp.Layout); {
	case name == "" || strings.HasPrefix(name, "ISO8601") || strings.HasPrefix(name, "DEFAULT"):
		stamp.Layout = "iso8601"
	case dateLayouts[name] != "":
		stamp.Layout = dateLayouts[name]
	}
	if zone != "" {
		if stamp.Zone, err = logtime.Zone(zone); err != nil {
			return err
		}
	}

	p := c.part
	if n := len(f.parts); len(f.times) == 1 && n >= 2 && f.parts[n-2].name == "time" && f.parts[n-1].kind == literal {
		// "%d{yyyy-MM-dd} %d{HH:mm:ss}" is one time.
		between := f.parts[n-1].text
		joined := f.times[0].Layout + "'" + strings.ReplaceAll(between, "'", "''") + "'" + stamp.Layout
		if _, err := timeShape(joined); err == nil {
			p.text, stamp.Layout = f.parts[n-2].text+between+p.text, joined
			f.parts, f.times = f.parts[:n-2], nil
		}
	}
	if len(f.times) > 0 {
		stamp.Member += "_" + strconv.Itoa(len(f.times)+1)
	}
	if p.scan, err = timeShape(stamp.Layout); err != nil {
		return err
	}
	p.kind, p.name, f.times = shaped, stamp.Member, append(f.times, stamp)
	return f.add(p)
}
