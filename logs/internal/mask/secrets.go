package mask

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// evidence is the reason to take a value for a secret. It decides where else in the record the value is hidden.
type evidence uint8

const (
	ofSentence evidence = iota // it follows "name:" or "name is", as any word of a sentence may
	ofName                     // it is assigned to a name, or quoted after it
	ofGroup                    // an expression's group has matched it
	ofField                    // it is all of a field
)

// A boundary says what must separate a secret from the surrounding text for
// that occurrence to be hidden.
type boundary uint8

const (
	asWord   boundary = iota // no letter or digit touches it, and it is not part of a date or a decimal
	asRun                    // no digit touches its digits, and no letter its letters
	anywhere                 // even within a longer word
)

// A secret is a value that is hidden wherever it is repeated in its record.
type secret struct {
	text     string
	boundary boundary
	inLabels bool
}

// A secretSet holds the secrets of one record.
type secretSet struct {
	list      []secret
	positions map[string]int // the index of each text in list
}

const (
	// minRepeat is the shortest secret that is hidden in every part. A shorter
	// value would occur everywhere by chance.
	minRepeat = 4
	// minDistinct is the shortest number or expression group that is hidden
	// within longer words too. A shorter value, such as the middle digits of a
	// telephone number, would occur in ids by chance.
	minDistinct = 8
	// maxPlainWord is the longest run of letters that counts as an ordinary word
	// rather than a random string.
	maxPlainWord = 16
)

// jsonScalar matches a string or a number in JSON, with the colon that makes a string a name.
var jsonScalar = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"(\s*:)?|([-\d][-+.\deE]*)`)

// noteSecret notes a value to hide, and the values within it if it is a JSON structure.
func (m *Masker) noteSecret(value string, reason evidence) {
	if m.noteForms(value, reason) && isStructure(value) {
		for _, scalar := range jsonScalar.FindAllStringSubmatch(value, -1) {
			if scalar[2] == "" {
				m.noteForms(scalar[1]+scalar[3], min(reason, ofName))
			}
		}
	}
}

// noteForms notes a value as a secret in each form that it can take in another
// text, such as decoded or quoted for CSV. It returns false if the value cannot
// be a secret.
func (m *Masker) noteForms(value string, reason evidence) bool {
	value = strings.TrimSpace(value)
	if value == "-" || isFlag(value) || m.placeholderLength(value) == len(value) {
		return false
	}
	s := secret{boundary: anywhere, inLabels: reason > ofSentence}
	switch plain := isPlain(value); {
	case reason == ofGroup && len(value) >= minDistinct:
	case plain && reason == ofSentence:
		return false
	case reason == ofField && len(value) >= minRepeat && plain:
		s = secret{boundary: asRun}
	case plain || len(value) < minRepeat:
		s = secret{boundary: asWord, inLabels: reason == ofGroup}
	case reason == ofGroup:
		s.boundary = asWord
	}
	for i, l := range appendLayers(make([]layer, 0, maxLayers), value) {
		if len(l.text) < minRepeat && (i > 0 || reason != ofField) || !utf8.ValidString(l.text) {
			continue
		}
		m.secrets.add(l.text, s)
		if strings.ContainsAny(l.text, ` +"'`) {
			m.secrets.add(strings.ReplaceAll(l.text, " ", "+"), s) // as in a form
			m.secrets.add(strings.ReplaceAll(l.text, "+", " "), s)
			m.secrets.add(strings.ReplaceAll(l.text, `"`, `""`), s) // as in CSV
			m.secrets.add(strings.ReplaceAll(l.text, `'`, `''`), s) // as in SQL
		}
	}
	return true
}

var flags = vocabularyOf("true false null nil none undefined")

// isFlag reports whether a value is a boolean or a word for null, which reveals
// no secret.
func isFlag(value string) bool { return flags.has(value) }

// isPlain reports whether a value is a short number or an ordinary word, such as 1042, ERROR or order-service.
func isPlain(value string) bool {
	value = strings.TrimRight(value, ".")
	if all(value, isDigit) {
		return len(value) < minDistinct
	}
	var lowers, laterUppers int
	for i, r := range value {
		switch {
		case i >= maxPlainWord || !unicode.IsLetter(r) && (r >= utf8.RuneSelf || !isJoiner(byte(r))):
			return false
		case unicode.IsLower(r):
			lowers++
		case unicode.IsUpper(r) && i > 0:
			laterUppers++
		}
	}
	return lowers == 0 || laterUppers == 0
}

func (set *secretSet) add(text string, s secret) {
	if at, known := set.positions[text]; known {
		known := &set.list[at]
		known.boundary, known.inLabels = max(known.boundary, s.boundary), known.inLabels || s.inLabels
		return
	}
	if set.positions == nil {
		set.positions = map[string]int{}
	}
	s.text, set.positions[text] = text, len(set.list)
	set.list = append(set.list, s)
}

func (set *secretSet) reset() {
	if len(set.list) > 64 { // a map that has been large is slow to clear
		*set = secretSet{}
	}
	clear(set.positions)
	clear(set.list)
	set.list = set.list[:0]
}

// find appends the spans of the secrets in one layer of a part.
func (set *secretSet) find(spans []span, text string, part *Part) []span {
	for i := range set.list {
		s := &set.list[i]
		if len(s.text) > len(text) || len(s.text) < minRepeat && !part.Whole || part.Label && !s.inLabels {
			continue
		}
		spans = s.find(spans, text, part.Whole)
		if len(spans) > 2*len(text) { // secrets that overlap must not multiply the memory
			spans = merge(spans)
		}
	}
	return spans
}

func (s *secret) find(spans []span, text string, whole bool) []span {
	for pos := 0; ; {
		n := strings.Index(text[pos:], s.text)
		if n < 0 {
			return spans
		}
		at := span{pos + n, pos + n + len(s.text)}
		pos = at.from + 1
		if s.boundary == anywhere || s.endsAt(text, at.from, -1, whole) && s.endsAt(text, at.to-1, 1, whole) {
			spans, pos = append(spans, at), at.to
		}
	}
}

// endsAt reports whether a secret is separated from the neighbouring text at
// edge, the position of its first or last byte. step is -1 or 1, and points
// away from the secret.
func (s *secret) endsAt(text string, edge, step int, whole bool) bool {
	own, next := text[edge], byteAt(text, edge+step)
	if s.boundary == asRun && whole { // a format can split its text at any byte
		return !isAlnum(next) || isDigit(next) != isDigit(own)
	}
	inNumber := isDigit(own) && among(next, ".-:/") && isDigit(byteAt(text, edge+2*step))
	return !isAlnum(next) && (!inNumber || len(s.text) < minRepeat)
}
