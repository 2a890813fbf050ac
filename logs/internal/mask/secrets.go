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

// A reach says how a secret must be set off from the text around it, to be hidden there.
type reach uint8

const (
	asWord   reach = iota // by no letter or digit, and not as a part of a date or a decimal
	asRun                 // digits by no digit, and letters by no letter
	anywhere              // within a longer word too
)

// A secret is a value that is hidden wherever it is repeated in its record.
type secret struct {
	text     string
	reach    reach
	inLabels bool
}

// A secretSet holds the secrets of one record.
type secretSet struct {
	list   []secret
	places map[string]int // in list
}

const (
	// minRepeat is the length from which a secret is hidden in every part. A shorter one stands everywhere by chance.
	minRepeat = 4
	// minDistinct is the length from which a number or an expression's group is hidden within longer words too. A shorter
	// one, such as the middle digits of a telephone number, would be found by chance in ids.
	minDistinct = 8
	// maxPlainWord is the length from which letters are taken for a random string.
	maxPlainWord = 16
)

// jsonScalar matches a string or a number in JSON, with the colon that makes a string a name.
var jsonScalar = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"(\s*:)?|([-\d][-+.\deE]*)`)

// noteSecret notes a value to hide, and the values within it if it is a JSON structure.
func (m *Masker) noteSecret(value string, why evidence) {
	if m.noteForms(value, why) && isStructure(value) {
		for _, scalar := range jsonScalar.FindAllStringSubmatch(value, -1) {
			if scalar[2] == "" {
				m.noteForms(scalar[1]+scalar[3], min(why, ofName))
			}
		}
	}
}

// noteForms notes a value in each form that it can have in a layer of another text, and reports whether it is a secret.
func (m *Masker) noteForms(value string, why evidence) bool {
	value = strings.TrimSpace(value)
	if value == "-" || isFlag(value) || m.placeholderLength(value) == len(value) {
		return false
	}
	s := secret{reach: anywhere, inLabels: why > ofSentence}
	switch plain := isPlain(value); {
	case why == ofGroup && len(value) >= minDistinct:
	case plain && why == ofSentence:
		return false
	case why == ofField && len(value) >= minRepeat && plain:
		s = secret{reach: asRun}
	case plain || len(value) < minRepeat:
		s = secret{reach: asWord, inLabels: why == ofGroup}
	case why == ofGroup:
		s.reach = asWord
	}
	for i, l := range appendLayers(make([]layer, 0, maxLayers), value) {
		if len(l.text) < minRepeat && (i > 0 || why != ofField) || !utf8.ValidString(l.text) {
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

// isFlag reports whether a value says no more than whether there is one.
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
	if at, known := set.places[text]; known {
		known := &set.list[at]
		known.reach, known.inLabels = max(known.reach, s.reach), known.inLabels || s.inLabels
		return
	}
	if set.places == nil {
		set.places = map[string]int{}
	}
	s.text, set.places[text] = text, len(set.list)
	set.list = append(set.list, s)
}

func (set *secretSet) reset() {
	if len(set.list) > 64 { // a map that has been large is slow to clear
		*set = secretSet{}
	}
	clear(set.places)
	clear(set.list)
	set.list = set.list[:0]
}

// find appends the places of the secrets in a layer of a part.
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
		if s.reach == anywhere || s.endsAt(text, at.from, -1, whole) && s.endsAt(text, at.to-1, 1, whole) {
			spans, pos = append(spans, at), at.to
		}
	}
}

// endsAt reports whether the secret is set off from the text beyond its first or last byte, which is at edge.
func (s *secret) endsAt(text string, edge, step int, whole bool) bool {
	own, next := text[edge], byteAt(text, edge+step)
	if s.reach == asRun && whole { // a format can split its text at any byte
		return !isAlnum(next) || isDigit(next) != isDigit(own)
	}
	inNumber := isDigit(own) && among(next, ".-:/") && isDigit(byteAt(text, edge+2*step))
	return !isAlnum(next) && (!inNumber || len(s.text) < minRepeat)
}
