// Package conf reads a YAML file strictly, and says where each mistake is.
//
// The caller walks the document, asking each mapping for the keys that it
// knows. A mistake does not end the walk: it is noted with its line and the
// getter returns a default, so that one run reports every mistake. Closing a
// mapping reports the keys that nobody asked for. The code that uses a key is
// therefore also its only declaration.
package conf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// MaxSize is the size of the largest document, in bytes.
const MaxSize = 1 << 20

// maxMistakes bounds the report on a file that is not a configuration at all.
const maxMistakes = 20

// Doc is a parsed file and the mistakes found in it so far.
type Doc struct {
	name     string
	root     *yaml.Node
	mistakes []mistake

	opened  map[string]*Map // the mappings that have been read, by their paths
	unknown []unknownKey    // see locateUnknownKeys

	patternBytes int  // see withinPatternBudget
	abandoned    bool // a limit was exceeded and values now read as empty, so further mistakes are not noted
}

type mistake struct {
	line int
	text string
}

func (m mistake) Error() string { return m.text }

// Parse parses data as one YAML document. The name stands for the file in errors.
func Parse(name string, data []byte) (*Doc, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB, the limit for a configuration", name)
	}
	d := &Doc{name: name, opened: map[string]*Map{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && d.root == nil:
			return nil, fmt.Errorf("%s is empty", name)
		case errors.Is(err, io.EOF):
			d.checkPasted(d.root)
			_, err := (&aliasCounter{name: name, anchored: map[*yaml.Node]size{}}).count(d.root)
			return d, err
		case err != nil:
			return nil, syntaxError(name, data, err)
		case isNull(document.Content[0]): // a stray "---"
		case d.root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here: join the two", name, document.Line)
		default:
			d.root = document.Content[0]
		}
	}
}

// A diagnosis is a pattern that shows a common mistake, and the advice for it.
type diagnosis struct {
	sign *regexp.Regexp
	hint string
}

// likelyCauses explains the mistakes for which the YAML parser's own message is of little help.
var likelyCauses = []diagnosis{
	{regexp.MustCompile(`(?m)^ *\t`), "YAML is indented with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *|[:-])[\x{a0}\x{3000}]`), "replace the non-breaking or wide space with a plain one"},
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`: +"[^"\n]*\\[^"\\nt]`), "put text that has backslashes in 'single quotes'"},
	{regexp.MustCompile(`[{\[][^"'\n]*[$\w]\{`), `inside {…} or […], put text such as "${VAR}" in quotes`},
	{regexp.MustCompile(`(?m)^[ -]*\w+：`), "replace the wide colon with a plain one and a space"},
	{regexp.MustCompile(`(?m)^ *[–—•] `), "start an item of a list with a plain hyphen"},
	{regexp.MustCompile(`(?m)^ *[A-Za-z_]+:[^\s/]`), "put a space after the colon"},
}

// unquotedIndicator matches the parser's errors for a plain value, such as %d or *.log, that starts with a character
// which YAML reserves.
var unquotedIndicator = regexp.MustCompile(`cannot start any token|expected alphabetic or numeric character|unknown anchor`)

var yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func syntaxError(name string, data []byte, err error) error {
	text := err.Error()
	if m := yamlLine.FindStringSubmatch(text); m != nil {
		text = text[len(m[0]):]
		if m[1] != "" {
			name += ":" + m[1]
		}
	}
	if strings.Contains(text, "UTF-8") {
		return fmt.Errorf("%s: not valid YAML: %s (save the file as UTF-8)", name, text)
	}
	for _, cause := range likelyCauses {
		if at := cause.sign.FindIndex(data); at != nil {
			line := 1 + bytes.Count(data[:at[0]], []byte("\n"))
			return fmt.Errorf("%s: not valid YAML: %s (see line %d: %s)", name, text, line, cause.hint)
		}
	}
	if unquotedIndicator.MatchString(text) {
		text += " (put a value that starts with %, *, &, @, [ or { in 'single quotes')"
	}
	return fmt.Errorf("%s: not valid YAML: %s", name, text)
}

// Root returns the document's top value.
func (d *Doc) Root() Value { return d.value("", d.root) }

// Err returns the mistakes noted so far, one a line and in the file's order, or nil.
func (d *Doc) Err() error {
	d.locateUnknownKeys()
	slices.SortStableFunc(d.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for i, m := range d.mistakes {
		if i == maxMistakes {
			errs = append(errs, fmt.Errorf("%s: and %d more", d.name, len(d.mistakes)-i))
			break
		}
		errs = append(errs, m)
	}
	return errors.Join(errs...)
}

// Suggest returns advice for a word that is not among the choices. It names the
// nearest choice if that is close, and otherwise lists them all.
func Suggest(word string, choices []string) string {
	if len(choices) == 0 {
		return "there is none to choose from"
	}
	if nearest, ok := Nearest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "choose from " + strings.Join(slices.Sorted(slices.Values(choices)), ", ")
}

// Nearest returns the choice that a word may be a misspelling of.
func Nearest(word string, choices []string) (nearest string, ok bool) {
	if len(word) > 100 || len(choices) == 0 {
		return "", false
	}
	distance := func(choice string) int {
		return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
	}
	nearest = slices.MinFunc(choices, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return nearest, distance(nearest) <= max(2, len(nearest)/3)
}

// pasted matches what a word processor or a web page leaves in a value. YAML takes it for a part of the text, so the
// value would look right and match nothing.
var pasted = []diagnosis{
	{regexp.MustCompile(`^[“„‘].+[”“’]$`), "has typographic quotes: replace them with straight ones"},
	{regexp.MustCompile(`[\x{200b}\x{2060}\x{feff}]`), "has an invisible character: remove it"},
}

// checkPasted notes a mistake for each key or value under a node that matches
// pasted. Quoted text is assumed to be deliberate.
func (d *Doc) checkPasted(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Style == 0 {
		for _, p := range pasted {
			if p.sign.MatchString(node.Value) {
				d.value("", node).Failf("%.80q %s, or put the whole in 'quotes'", node.Value, p.hint)
			}
		}
	}
	for _, child := range node.Content {
		d.checkPasted(child)
	}
}
