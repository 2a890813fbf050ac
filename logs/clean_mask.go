package logs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/mask"
)

func readMask(m *conf.Map) rule {
	rules := mask.Rules{
		Fields: readNames(m.Get("fields")), Cookies: readNames(m.Get("cookies")), Params: readNames(m.Get("params")),
		With: conf.Convert(m.Get("with"), "***", func(s string) (string, error) {
			if strings.ContainsAny(s, `"\`) || strings.ContainsFunc(s, unicode.IsControl) {
				return "", errors.New("a quote, a backslash or a control character would break the JSON around it")
			}
			return s, nil
		}),
	}
	for _, v := range m.Get("patterns").List() {
		rules.Patterns = append(rules.Patterns, v.Choice("", mask.PatternNames...))
	}
	for _, v := range m.Get("matches").List() {
		rules.Expressions = append(rules.Expressions, readRegexp(v))
	}
	for _, v := range m.Get("words").List() {
		rules.Words = append(rules.Words, v.String(""))
	}
	wordsFile := m.Get("words_file").Text("")
	m.Close()
	conf.Validate(m, func(*conf.Env) (_ struct{}, err error) {
		if !slices.ContainsFunc(maskKeys, func(key string) bool { return len(m.Get(key).List()) > 0 }) {
			err = fmt.Errorf("this mask would hide nothing: give it one of %s", strings.Join(maskKeys, ", "))
		}
		return
	})

	return func(env *conf.Env, p *parser) (step, error) {
		rules := rules
		if wordsFile.String() != "" {
			words, err := readWordsFile(env.Expand(wordsFile))
			if err != nil {
				return nil, wordsFile.Errorf("%v", err)
			}
			rules.Words = append(words, rules.Words...)
		}
		if f, ok := p.format.(format.Delimited); ok && !f.Quoted && !f.Rest {
			rules.Separator = f.Separator
		}
		return newRecordMasker(mask.New(rules), p).apply, nil
	}
}

var maskKeys = []string{"fields", "cookies", "params", "patterns", "matches", "words", "words_file"}

// readNames takes a list, or names with commas between them: "a, b" as one name would hide nothing, and say nothing.
func readNames(v conf.Value) (names []string) {
	for _, item := range v.List() {
		names = append(names, strings.FieldsFunc(item.String(""), func(r rune) bool { return r == ',' || r == '，' })...)
	}
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}

func readWordsFile(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	words, err := mask.ReadWords(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return words, nil
}

// A recordMasker masks every part of a record that its sender can choose, on one goroutine.
type recordMasker struct {
	*mask.Masker
	parser *parser
	secret [roleCount]bool // the mask names the role, or the member that supplies it
	// ownNames are the names of fields that come from the configuration. Any other is the sender's, and is masked too.
	ownNames []string
	parts    []mask.Part
}

func newRecordMasker(m *mask.Masker, p *parser) *recordMasker {
	names, _ := p.format.Names()
	k := &recordMasker{Masker: m, parser: p, ownNames: slices.Concat(names, p.addNames, p.ruleFields, ownFields)}
	for role, member := range p.members {
		k.secret[role] = m.Covers(member) || m.Covers(roleNames[role])
	}
	return k
}

func (k *recordMasker) apply(r *Record) error {
	const message, key, originKey, host, file, system, fixedParts = 0, 1, 2, 3, 4, 5, 6
	parts := append(k.parts[:0],
		mask.Part{Text: r.Message, Secret: k.secret[messageRole], Whole: true},
		mask.Part{Text: r.Key, Secret: k.secret[keyRole]},
		mask.Part{Text: r.Origin.Key, Secret: k.secret[keyRole] && r.hasKeyOfOrigin()},
		mask.Part{}, mask.Part{}, mask.Part{})
	if !k.parser.ownOrigin {
		parts[host].Text, parts[file].Text = r.Origin.Host, r.Origin.File
	}
	if !k.parser.isOwnSystem(r) {
		parts[system] = mask.Part{Text: r.System, Secret: k.secret[systemRole]}
	}
	for _, f := range r.Fields {
		var name mask.Part
		if !slices.Contains(k.ownNames, f.Name) {
			name.Text = f.Name
		}
		parts = append(parts, name, mask.Part{Text: f.Value, Secret: k.Covers(f.Name)})
	}
	k.parts = parts
	defer clear(parts) // they would keep the record's text alive
	ownSystem := parts[system].Text == ""
	if err := k.Apply(parts); err != nil {
		return err
	}

	r.Message, r.Key, r.Origin.Key = parts[message].Text, parts[key].Text, parts[originKey].Text
	if !k.parser.ownOrigin {
		r.Origin.Host, r.Origin.File = parts[host].Text, parts[file].Text
	}
	r.Fields = k.maskedFields(r.Fields, parts[fixedParts:])
	if masked := parts[system].Text; !ownSystem && masked != r.System { // it must not name a table
		*r = r.WithField(systemField, masked)
		r.System = otherSystem
	}
	// The bytes go even if nothing was found: they can hold what parsing has left out, or in another encoding.
	r.Raw, r.OmitRaw = nil, true
	return nil
}

// maskedFields returns the fields with the names and values that parts holds in turn. It copies them if any differs.
func (k *recordMasker) maskedFields(fields []Field, parts []mask.Part) []Field {
	copied := false
	for i, f := range fields {
		name, value := parts[2*i].Text, parts[2*i+1].Text
		if name != f.Name && !slices.Contains(k.ownNames, f.Name) {
			f.Name = name + "#" + strconv.Itoa(i+1) // two masked names must not become one
		}
		if value != f.Value {
			f.Value, f.JSON = value, f.JSON && json.Valid([]byte(value))
		}
		if f != fields[i] {
			if !copied {
				fields, copied = slices.Clone(fields), true
			}
			fields[i] = f
		}
	}
	return fields
}

// isOwnSystem reports whether the record's system is one that the configuration names, and so no secret.
func (p *parser) isOwnSystem(r *Record) bool {
	return !p.openSystem || r.System == otherSystem || p.systems[r.System] ||
		slices.Contains(p.setSystems, r.System) || r.System == p.systemOf(r.Origin)
}
