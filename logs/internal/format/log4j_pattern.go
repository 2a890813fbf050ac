package format

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// These values in the table of conversions mark the conversions that produce no
// member of their own.
const (
	newline = "(newline)"
	nothing = "(nothing)" // it writes a stack trace, or nothing at all
	wrapper = "(wrapper)" // it changes what the pattern within it writes
	colour  = "(colour)"  // a wrapper that adds a terminal's colour codes

	// Spring Boot's conversions write "[value] ", or nothing.
	bracketsIfSet   = "(brackets)"
	applicationName = "(application)"
	correlationID   = "(correlation)"
)

// conversions maps each word that can follow % to the name of the member that
// it produces.
var conversions = func() map[string]string {
	byWord := map[string]string{}
	for member, words := range map[string]string{
		"time": "d date", "level": "p le level", "message": "m msg message s",
		"logger": "c lo logger", "class": "C class", "method": "M method", "file": "F file", "line": "L line",
		"location": "l location", "thread": "t tn thread threadName", "thread_id": "T tid threadId",
		"priority": "tp threadPriority", "pid": "pid processId i", "elapsed": "r relative", "nanos": "N nano",
		"sequence": "sn sequenceNumber lsn", "mdc": "X mdc MDC", "map": "K map MAP", "ndc": "x NDC", "kvp": "kvp maskedKvp",
		"marker": "marker markerSimpleName", "uuid": "u uuid", "context": "cn contextName", "property": "property",
		"optional": "notEmpty varsNotEmpty variablesNotEmpty", "host": "h H", "micros": "ms micros",

		newline: "n",
		nothing: "e E ex exception throwable xEx xException xThrowable rEx rException rThrowable rootException " +
			"wEx wex xwEx nopex nopexception",
		wrapper: "enc encode replace maxLen maxLength equals equalsIgnoreCase",
		colour: "highlight style clr black red green yellow blue magenta cyan white gray " +
			"boldRed boldGreen boldYellow boldBlue boldMagenta boldCyan boldWhite",
		bracketsIfSet: "esb", applicationName: "applicationName applicationGroup", correlationID: "correlationId",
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
	options []string // the texts in braces; for a Logback wrapper, the text in parentheses comes first
	after   string   // the rest of the pattern
}

var specifier = regexp.MustCompile(`^%(-?)(\d{0,3})(\.-?\d+)?([A-Za-z]*)`)

const maxWrappers = 16

// compile adds the parts of a pattern. depth is the number of wrappers around
// the pattern.
func (f *Log4j) compile(pattern string, depth int) error {
	if depth > maxWrappers {
		return fmt.Errorf("the pattern is nested more than %d deep", maxWrappers)
	}
	for pattern != "" {
		var err error
		n := 1
		switch next := pattern[:min(2, len(pattern))]; {
		case strings.HasPrefix(pattern, "%kvp- "):
			n, err = len("%kvp-"), f.add(part{kind: optional, text: "%kvp", name: "kvp", memberNames: []string{"kvp"}, take: takePairs})
		case next == `\n` || next[0] == '\n':
			n, err = strings.IndexAny(next, "n\n")+1, f.add(part{kind: lineEnd})
		case next == `\r`: // a lineEnd part matches the CR too
			n = 2
		case next == `\t`:
			n, err = 2, f.add(part{text: "\t"})
		case next == "%%" || len(next) == 2 && next[0] == '\\' && strings.Contains(`\()%`, next[1:]):
			n, err = 2, f.add(part{text: next[1:]})
		case next[0] == '%':
			var c conversion
			if c, err = readConversion(pattern); err == nil {
				c.after = pattern[len(c.text):]
				n, err = len(c.text), f.convert(c, depth)
			}
		default:
			for n < len(pattern) && !strings.Contains("%\\\n", pattern[n:n+1]) {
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
	c := conversion{word: m[4], part: part{name: conversions[m[4]], leftAligned: m[1] != ""}}
	c.width, _ = strconv.Atoi(m[2])
	c.truncated = m[3] != "" && (c.width > 0 || m[3][1] == '-')
	n := len(m[0])
	switch {
	case c.word == "" && strings.HasPrefix(pattern[n:], "("): // Logback's group
		c.name = wrapper
	case c.word == "":
		return c, fmt.Errorf("no conversion follows the %% at %.20q: if the records have a per cent sign there, write %%%%", pattern)
	case c.name == "":
		return c, unknownConversion(m[0], c.word)
	}
	composite := c.name == wrapper || c.name == colour || c.name == bracketsIfSet
	for n < len(pattern) && (pattern[n] == '{' || pattern[n] == '(' && composite && c.options == nil) {
		length := enclosed(pattern[n:])
		if length < 0 {
			return c, fmt.Errorf("the %c after %s is not closed", pattern[n], m[0])
		}
		c.options, n = append(c.options, pattern[n+1:n+length-1]), n+length
	}
	c.text = pattern[:n]
	return c, nil
}

// anyText is the advice for a part of a pattern whose output is not known.
const anyText = "write the text that it gives, with its brackets and spaces, and %X{name} for each value: '[%X{tenant}] '. " +
	"If it gives nothing at times, or a value can hold the text that follows it, use format: regex"

func unknownConversion(specifier, word string) error {
	// Suggest a known word only if it differs by one letter: "traceId" is close
	// to "threadId", but means something else.
	for _, known := range slices.Sorted(maps.Keys(conversions)) {
		if len(known) > 3 && levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(known)) <= 1 {
			return fmt.Errorf("unknown conversion %.40s: did you mean %q? If it is the application's own, %s", specifier, known, anyText)
		}
	}
	return fmt.Errorf("unknown conversion %.40s: if it is a known one with letters behind it, put {} between them. "+
		"If it is the application's own, %s", specifier, anyText)
}

// enclosed returns the length of s from its opening bracket through the
// matching closing bracket, or -1.
func enclosed(s string) int {
	closer := closers[s[0]]
	for i, depth := 0, 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			depth++
		case closer:
			depth--
			if depth == 0 {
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
	p.kind = shaped
	switch p.name {
	case nothing:
		return nil
	case newline:
		p = part{kind: lineEnd}
	case wrapper, colour:
		return f.convertGroup(c, depth)
	case bracketsIfSet, applicationName, correlationID:
		p = springPart(c)
	case "time":
		return f.convertDate(c)
	case "message":
		p.kind = message
		if slices.ContainsFunc(f.parts, func(p part) bool { return p.kind == message }) {
			return errors.New("the pattern has the message twice, so nothing shows where either ends: use format: regex")
		}
	case "level":
		p.scan = scanLevel
		if c.option(0) != "" { // the option renames the levels
			p.scan = tokenBefore(wordClass, "")
		}
	case "optional":
		p = notEmptyPart(c)
	case "location":
		p.scan = scanLocation
	case "mdc", "map", "property":
		if key, _, _ := strings.Cut(c.option(0), ":-"); key != "" && !strings.Contains(key, ",") {
			p.name = strings.TrimSpace(key)
		}
		p.kind = open
		if p.name == "message" || p.name == "time" {
			p.name = c.name + "." + p.name
		}
	default:
		if javaTokens[p.name] == nil {
			p.kind = open
		}
	}
	return f.add(p)
}

// convertGroup adds the parts of the pattern within a wrapper. If the wrapper
// has a width, their output is padded as a whole.
func (f *Log4j) convertGroup(c conversion, depth int) error {
	inner := c.option(0)
	if c.width == 0 {
		return f.compile(inner, depth+1)
	}
	if f.groups == maxGroups {
		return fmt.Errorf("the pattern has more than %d groups with a width", maxGroups)
	}
	edge := part{kind: groupStart, text: c.text, group: f.groups, width: c.width, leftAligned: c.leftAligned}
	f.groups++
	f.parts = append(f.parts, edge)
	if err := f.compile(inner, depth+1); err != nil {
		return err
	}
	if last := &f.parts[len(f.parts)-1]; last.kind == message && last.width == 0 && c.leftAligned {
		last.width, last.leftAligned = 1, true // a message is matched from the right, so it includes the padding and must trim it
	}
	edge.kind = groupEnd
	for _, word := range anySpecifier.FindAllStringSubmatch(c.text, -1) {
		edge.coloured = edge.coloured || conversions[word[1]] == colour
	}
	return f.add(edge)
}

var anySpecifier = regexp.MustCompile(`%[-.\d]*([A-Za-z]+)`)
