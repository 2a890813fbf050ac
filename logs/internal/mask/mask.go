// Package mask hides sensitive values in all the parts of a record at once.
//
// Masking each part separately would not be enough. A password that is a
// field's value is also in the record's whole text, perhaps with no name beside
// it, and may be in the message or the key. So masking takes two passes. The
// first collects secrets: the values that a name, a marker or a regular
// expression identifies. The second hides those secrets wherever they occur,
// along with every match of a pattern or a listed word.
//
// Both passes see through escapes: see layers.go. Where the end of a value is
// unclear, more is hidden rather than less. A placeholder, the text that
// replaces a hidden value, is never hidden again.
//
// The running time is linear in a record's length. To keep it so, code that
// looks ahead must either hide what it has read, so that the search resumes
// after it, or read a bounded number of bytes.
package mask

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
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

	// With replaces each hidden value, unless there is a HashKey. It must not
	// need escaping in JSON.
	With string
	// HashKey, unless it is nil, makes the masker replace each value with its
	// keyed hash.
	HashKey []byte
	// Placeholders holds the With of each other mask that the records pass through.
	Placeholders []string
	// Separator, unless it is empty, is text that no value holds. It ends a value in the record's whole text.
	Separator string
}

// Part is one text of a record.
type Part struct {
	Text string
	// Name is the field's name, if the text is a field's value. It distinguishes
	// an order number from a card number.
	Name string
	// Secret says that all of the text is to be hidden.
	Secret bool
	// Whole says that the text may be the record's whole text, in which the other
	// parts occur with no name beside them.
	Whole bool
	// Label says that the text classifies the record, as a level does. If it
	// equals a secret that is a plain word, that is a coincidence.
	Label bool
	// Searched says that an earlier call has found nothing in this text, so only the other parts' secrets are looked for.
	Searched bool
}

// A Cut says that the text of one part is a substring of another part. Whatever
// is hidden in the source is hidden in the piece too.
type Cut struct {
	Piece, Source int // indices of parts
	Offset        int // of the piece in the source
}

// A span is the bytes of a text from one position up to but not including
// another.
type span struct{ from, to int }

func (s span) empty() bool { return s.from >= s.to }

// Masker applies rules. It is not safe for concurrent use, except where a
// method says so.
type Masker struct {
	separator   string
	names       *nameIndex
	patterns    patternSet
	expressions []expression
	words       *wordList // or nil
	placeholders

	// The state of one call of Apply.
	layers  [][]layer // by part
	spans   [][]span  // by part
	secrets secretSet
	finder  finder
}

// New returns a masker.
func New(rules Rules) *Masker {
	return &Masker{
		separator: rules.Separator, names: newNameIndex(rules), patterns: patternsOf(rules.Patterns),
		expressions: expressionsOf(rules.Expressions), words: newWordList(rules.Words), placeholders: newPlaceholders(rules),
	}
}

// maxSearch bounds the number of a record's secrets times its size, which is
// the cost of searching for them.
const maxSearch = 1 << 28

var errTooManySecrets = errors.New("the record has too many values to mask for its size: the limit is 256 in 1 MiB")

// Apply masks the texts of one record's parts in place. After an error, no part
// has been changed.
//
// Hiding one value can expose another, as when a listed word directly preceded
// a number. A caller that needs a stable result repeats the call until nothing
// changes.
func (m *Masker) Apply(parts []Part, cuts ...Cut) error {
	defer m.reset()
	m.layers = slices.Grow(m.layers[:0], len(parts))[:len(parts)]
	m.spans = slices.Grow(m.spans[:0], len(parts))[:len(parts)]
	size := 0
	for i := range parts {
		size += len(parts[i].Text)
		m.layers[i] = m.findSecrets(m.layers[i][:0], &parts[i])
	}
	if len(m.secrets.list)*size > maxSearch {
		return errTooManySecrets
	}
	for i := range parts {
		part := &parts[i]
		if part.Searched && !part.Secret && len(m.secrets.list) > 0 {
			m.layers[i] = appendLayers(m.layers[i], part.Text)
		}
		m.spans[i] = m.findHidden(m.spans[i][:0], m.layers[i], part)
	}
	for _, cut := range cuts {
		m.spans[cut.Piece] = inherit(m.spans[cut.Piece], m.spans[cut.Source], cut.Offset, len(parts[cut.Piece].Text))
	}
	for i := range parts {
		switch part := &parts[i]; {
		case len(m.spans[i]) == 0:
		case part.Secret:
			part.Text = m.placeholderOf(part.Text)
		default:
			part.Text = m.replace(part.Text, m.spans[i])
		}
	}
	return nil
}

// reset drops the references to the record's text, and frees the memory that a
// large record has needed.
func (m *Masker) reset() {
	for i, layers := range m.layers {
		clear(layers)
		if cap(m.spans[i]) > 64 {
			m.spans[i] = nil
		}
	}
	m.secrets.reset()
}

// findSecrets is the first pass over a part. It appends the part's layers.
func (m *Masker) findSecrets(layers []layer, part *Part) []layer {
	if part.Secret {
		m.noteSecret(part.Text, ofField)
	}
	if part.Secret || part.Searched || part.Text == "" {
		return layers
	}
	layers = appendLayers(layers, part.Text)
	for i := range layers {
		if !layers[i].coloured {
			m.findNamed(layers[:i+1])
		}
		m.findMatches(&layers[i])
	}
	return layers
}

// findHidden is the second pass over a part. It appends the spans to hide, in
// order.
func (m *Masker) findHidden(spans []span, layers []layer, part *Part) []span {
	if all := (span{0, len(part.Text)}); part.Secret && !all.empty() && !m.inPlaceholder(part.Text, all) {
		return append(spans, all)
	}
	for i := len(layers) - 1; i >= 0; i-- {
		l := &layers[i]
		spans = append(spans, l.known...)
		if !part.Searched && !l.coloured {
			spans = m.patterns.find(spans, l, part.Name)
			if m.words != nil {
				spans = m.words.find(spans, l.lower())
			}
		}
		spans = m.secrets.find(spans, l.text, part)
		if len(spans) == 0 {
			continue
		}
		spans = merge(slices.DeleteFunc(spans, func(s span) bool { return m.inPlaceholder(l.text, s) }))
		if i > 0 {
			l.escapes.locate(spans, layers[i-1].text)
		}
	}
	return spans
}

// inherit adds to the spans of a piece of text the parts of its source's spans
// that overlap the piece.
func inherit(spans, ofSource []span, offset, length int) []span {
	for _, s := range ofSource {
		if overlap := (span{max(s.from-offset, 0), min(s.to-offset, length)}); !overlap.empty() {
			spans = append(spans, overlap)
		}
	}
	return merge(spans)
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

func isStructure(s string) bool { return strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[") }
