// Package mask hides sensitive values in all the parts of a record at once.
//
// Masking each part by itself would not do. A password that is a field is also in the record's whole text, where
// nothing may name it, and perhaps in its message or its key. So a first pass finds the values that are known by their
// surroundings, a name or an expression, and a second hides those wherever they stand, along with whatever fits a
// pattern or is a listed word.
//
// Both passes see through escapes: see layers.go. Where it is not clear how far a value goes, more is hidden, not less.
package mask

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Rules says what to hide. Names and words match in any letter case.
type Rules struct {
	// Fields are the names of fields, of JSON members at any depth, and of values in text such as "name: value".
	Fields []string
	// Cookies and Params are the names of cookies, and of parameters in a query or a form.
	Cookies, Params []string
	// Patterns are among PatternNames.
	Patterns []string
	// Expressions hide each of their groups, or if they have none, their whole match.
	Expressions []*regexp.Regexp
	Words       []string

	// With stands in for what is hidden. It must need no escape in JSON.
	With string
	// Separator, unless it is empty, is text that no value holds. It ends a value in the record's whole text.
	Separator string
}

// Part is one text of a record.
type Part struct {
	Text string
	// Secret says that all of the text is to be hidden.
	Secret bool
	// Whole says that the text may be the record's whole text, which holds each other part with no name beside it.
	Whole bool
}

// A span is the bytes of a text from one place up to another.
type span struct{ from, to int }

// Masker applies rules, on one goroutine.
type Masker struct {
	rules    Rules
	names    []name
	patterns patternSet
	words    *wordList // or nil

	// The state of one call of Apply.
	layers  [][]layer       // by part
	secrets map[string]bool // true if it is hidden within a longer word too
	spans   []span
}

// New returns a masker.
func New(rules Rules) *Masker {
	return &Masker{
		rules: rules, names: namesOf(rules), patterns: patternsOf(rules.Patterns), words: newWordList(rules.Words),
		secrets: map[string]bool{},
	}
}

// minEcho is the length from which a secret is hidden wherever it stands. A shorter one stands everywhere by chance.
const minEcho = 4

// minGroupEcho is the length from which an expression's group is hidden within longer words too. A shorter one is often
// a piece of a value, such as the middle digits of a telephone number, and would be found by chance in ids.
const minGroupEcho = 8

// maxSearch bounds the count of a record's secrets times its size, which is the cost of looking for them.
const maxSearch = 1 << 28

var errTooManySecrets = errors.New("the record has too many values to mask for its size: the limit is 256 in 1 MiB")

// Apply hides what the rules say in the texts of one record. After an error, none has been changed.
func (m *Masker) Apply(parts []Part) error {
	defer m.forget()
	m.layers = slices.Grow(m.layers[:0], len(parts))[:len(parts)]
	size := 0
	for i, part := range parts {
		if size += len(part.Text); part.Secret {
			m.noteSecret(part.Text, 1)
			continue
		}
		m.layers[i] = appendLayers(m.layers[i][:0], part.Text)
		for j := range m.layers[i] {
			m.findNamed(&m.layers[i][j])
			m.findMatches(&m.layers[i][j])
		}
	}
	if len(m.secrets)*size > maxSearch {
		return errTooManySecrets
	}
	for i := range parts {
		if part := &parts[i]; !part.Secret {
			part.Text = m.replace(part.Text, m.find(m.layers[i], part.Whole))
		} else if part.Text != "" {
			part.Text = m.rules.With
		}
	}
	return nil
}

// forget lets go of the record's text.
func (m *Masker) forget() {
	for _, layers := range m.layers {
		clear(layers)
	}
	if len(m.secrets) > 64 { // an emptied map is as slow to walk as it was when full
		m.secrets = map[string]bool{}
	}
	clear(m.secrets)
}

// findMatches notes what the expressions hide in a layer. A group needs the text around it, which a field that was cut
// from this text has lost, so it becomes a secret.
func (m *Masker) findMatches(l *layer) {
	for _, expression := range m.rules.Expressions {
		for _, match := range expression.FindAllStringSubmatchIndex(l.text, -1) {
			for at := range slices.Chunk(match[min(2, len(match)-2):], 2) {
				if at[0] == at[1] {
					continue
				}
				if l.known = append(l.known, span{at[0], at[1]}); len(match) > 2 {
					m.noteForms(l.text[at[0]:at[1]], minEcho, minGroupEcho)
				}
			}
		}
	}
}

// jsonScalar matches a string or a number in JSON, with the colon that makes a string a name.
var jsonScalar = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"(\s*:)?|([-\d][-+.\deE]*)`)

// noteSecret notes a value to hide, if it has the least length, and the values within it if it is a JSON structure.
func (m *Masker) noteSecret(value string, least int) {
	m.noteForms(value, least, minEcho)
	if isStructure(value) {
		for _, scalar := range jsonScalar.FindAllStringSubmatch(value, -1) {
			if scalar[2] == "" {
				m.noteForms(scalar[1]+scalar[3], minEcho, minEcho)
			}
		}
	}
}

// noteForms notes a value in each form that it can have in a layer of another text. Below the length inWords, it
// is to be hidden only where it is a word by itself.
func (m *Masker) noteForms(value string, least, inWords int) {
	switch value = strings.TrimSpace(value); value {
	case "-", "true", "false", "null", m.rules.With:
		return
	}
	for _, l := range appendLayers(make([]layer, 0, maxLayers), value) {
		if len(l.text) >= least && utf8.ValidString(l.text) {
			for _, form := range [...]string{
				l.text,
				strings.ReplaceAll(l.text, " ", "+"), strings.ReplaceAll(l.text, "+", " "), // as in a form
				strings.ReplaceAll(l.text, `"`, `""`), // as in CSV
			} {
				m.secrets[form] = m.secrets[form] || len(form) >= inWords
			}
		}
		least = max(least, minEcho)
	}
}

// find returns what to hide in a text, in order, given its layers.
func (m *Masker) find(layers []layer, whole bool) []span {
	spans := m.spans[:0]
	for i := len(layers) - 1; i >= 0; i-- {
		l := &layers[i]
		spans = m.patterns.find(append(spans, l.known...), l.text)
		if m.words != nil {
			spans = m.words.find(spans, l.lower())
		}
		for secret, inWords := range m.secrets {
			if whole || len(secret) >= minEcho {
				spans = findEchoes(spans, l.text, secret, inWords)
			}
			if len(spans) > 2*len(l.text) { // secrets that overlap must not multiply the memory
				spans = merge(spans)
			}
		}
		if spans = merge(spans); i > 0 {
			l.escapes.locate(spans, layers[i-1].text)
		}
	}
	if cap(spans) <= 1024 {
		m.spans = spans
	}
	return spans
}

// findEchoes appends the places of a secret. Unless inWords, it counts only where it is not a part of a longer word.
func findEchoes(spans []span, text, secret string, inWords bool) []span {
	for pos := 0; ; {
		n := strings.Index(text[pos:], secret)
		if n < 0 {
			return spans
		}
		at := span{pos + n, pos + n + len(secret)}
		if pos = at.from + 1; inWords || !isAlnum(byteAt(text, at.from-1)) && !isAlnum(byteAt(text, at.to)) {
			spans, pos = append(spans, at), at.to
		}
	}
}

// merge sorts spans, and joins those that overlap or touch.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.from <= merged[last].to {
			merged[last].to = max(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// replace returns text with the spans hidden. In JSON, what is hidden outside a string becomes a string.
func (m *Masker) replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + len(m.rules.With) + 2)
	isJSON := isStructure(text) && json.Valid([]byte(text))
	pos, inString := 0, false
	for _, s := range spans {
		if s.to <= pos {
			continue
		}
		s.from = max(s.from, pos)
		with := m.rules.With
		if isJSON {
			if inString = inString != oddQuotes(text[pos:s.from]); !inString {
				s.from = pos + len(strings.TrimRight(text[pos:s.from], numberBytes))
				s.to = len(text) - len(strings.TrimLeft(text[s.to:], numberBytes))
				with = `"` + with + `"`
			} else if kept := text[pos:s.from]; (len(kept)-len(strings.TrimRight(kept, `\`)))%2 == 1 {
				s.from-- // the span begins within an escape, as an address does in "\nann@example.com"
			}
			inString = inString != oddQuotes(text[s.from:s.to])
		}
		out.WriteString(text[pos:s.from])
		out.WriteString(with)
		pos = s.to
	}
	out.WriteString(text[pos:])
	return out.String()
}

const numberBytes = "0123456789+-.eE"

// oddQuotes reports whether an odd number of JSON's strings begin or end in s.
func oddQuotes(s string) (odd bool) {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			odd = !odd
		}
	}
	return odd
}

func isStructure(s string) bool { return strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[") }

// byteAt returns s[i], or 0 outside s.
func byteAt(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func isDigit(b byte) bool           { return '0' <= b && b <= '9' }
func isLetter(b byte) bool          { return 'a' <= b|0x20 && b|0x20 <= 'z' }
func isAlnum(b byte) bool           { return isDigit(b) || isLetter(b) }
func among(b byte, set string) bool { return strings.IndexByte(set, b) >= 0 }
