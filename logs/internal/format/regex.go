package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
)

// Regex is the format whose members are the named groups of a regular expression.
type Regex struct{ pattern *regexp.Regexp }

func readRegex(source *conf.Map) Format { return compiled(source.Need("pattern"), NewRegex) }

// Compile compiles a regular expression from a configuration. Its error
// mentions the main differences from Java's syntax.
func Compile(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w (the syntax is RE2, which has no look-around or back-references)", err)
	}
	return compiled, nil
}

// NewRegex compiles a pattern, which must have a named group. In the pattern,
// "." also matches line ends, so that a last group can hold the rest of a
// multi-line record.
func NewRegex(pattern string) (Regex, error) {
	compiled, err := Compile(pattern) // without the flag first, so that an error quotes the pattern as written
	if err == nil {
		compiled, err = Compile("(?s)" + pattern)
	}
	if err != nil {
		return Regex{}, err
	}
	f := Regex{compiled}
	if names, _ := f.Names(); len(names) == 0 {
		return Regex{}, errors.New("the pattern has no named group: mark the parts to keep like (?P<message>.*)")
	}
	return f, nil
}

var errNoMatch = errors.New("the record does not match the source's pattern")

// Split implements Format. A group that takes no part in the match produces no member.
func (f Regex) Split(dst []Member, text string) ([]Member, error) {
	at := f.pattern.FindStringSubmatchIndex(trimLineEnd(text))
	if at == nil {
		return dst, errNoMatch
	}
	for i, name := range f.pattern.SubexpNames() {
		if name != "" && at[2*i] >= 0 {
			dst = append(dst, Member{Name: name, Value: text[at[2*i]:at[2*i+1]]})
		}
	}
	return dst, nil
}

// Names implements Format.
func (f Regex) Names() ([]string, bool) {
	return slices.DeleteFunc(slices.Clone(f.pattern.SubexpNames()), func(name string) bool { return name == "" }), true
}
