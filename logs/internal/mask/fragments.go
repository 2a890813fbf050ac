package mask

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file judges a text that may be only a fragment of its record. Apply finds a secret by its whole shape or by its
// name, so it can miss the half that a fragment holds. Nothing here runs for a whole record.

// HidesMore reports whether the mask would hide more of text if it also saw the texts before and after it.
func (m *Masker) HidesMore(before, text, after string) bool {
	return len(m.missed(before, text, after)) > 0
}

// missed returns the spans of text that the mask hides only if it also sees the texts before and after it.
func (m *Masker) missed(before, text, after string) []span {
	joined, ok := m.hidden(before + text + after)
	if !ok {
		return []span{{0, len(text)}}
	}
	alone, _ := m.hidden(text)
	return slices.DeleteFunc(inherit(nil, joined, len(before), len(text)), func(s span) bool { return s.within(alone) })
}

// These endings complete the secrets that are recognised only by how they end.
var (
	// namedEndings complete a word that turns out to be no prose, and a quoted value.
	namedEndings = []string{"x9Z", `"`, "'"}
	// shapeEndings complete an e-mail address that has its @, and a telephone number.
	shapeEndings = []string{"a.example", "0", "00", "000", "0000", " 0000", "-0000"}
)

// MayEndInSecret reports whether text ends in a good part of what some continuation would make a secret. Many whole
// lines have no line end, so an end that is most likely an ordinary word or number does not count.
func (m *Masker) MayEndInSecret(text string) bool {
	hidden, ok := m.hidden(text)
	begun := slices.Concat(m.patterns.begun(text), m.words.begun(text))
	for _, e := range m.expressions {
		begun = append(begun, e.begun(text)...)
	}
	for _, ending := range namedEndings {
		begun = append(begun, m.missed("", text, ending)...)
	}
	for _, ending := range shapeEndings {
		begun = append(begun, slices.DeleteFunc(m.missed("", text, ending), func(s span) bool { return isOrdinary(text[s.from:s.to]) })...)
	}
	for _, s := range m.missed("", text, "x9@tcp(a)") { // the credentials of a URL
		if mayBePassword(text, s) {
			begun = append(begun, s)
		}
	}
	return !ok || slices.ContainsFunc(begun, func(s span) bool { return !s.within(hidden) }) ||
		!m.names.empty && nameMayFollow.MatchString(text)
}

// isOrdinary matches a bare word, and a number of up to six digits.
var isOrdinary = regexp.MustCompile(`^(\pL\p{Ll}{0,15}|\p{Lu}{0,16}|[ ().+-]*(\d[ ().:+-]*){0,6})$`).MatchString

// mayBePassword reports whether a span that an @ would turn into credentials is unlikely to be anything else: a host
// after its scheme, a port, a time, or the value in a pair such as status:OK.
func mayBePassword(text string, s span) bool {
	value, word := text[s.from:s.to], text[strings.LastIndexAny(text[:s.from], " \t\n")+1:s.from]
	switch {
	case strings.HasSuffix(word, "://"):
		return len(value) >= maxPlainWord && !strings.ContainsAny(value, ".:-")
	case strings.Contains(word, "://"):
		return !isPort(value)
	}
	return !isOrdinary(value) && !isPort(value) && !isDigit(byteAt(strings.TrimLeft(word, "[("), 0))
}

// isPort matches a port, and the rest of a URL after it.
var isPort = regexp.MustCompile(`^\d{1,5}([/?#].*|[.,;)"']*)$`).MatchString

// nameMayFollow matches a text that ends between a value and its name, in the forms that put the value first.
var nameMayFollow = regexp.MustCompile(`(?i)[{<][^}>]*\bvalue\\*["']?\s*[:=][^}>]*$|invalid value '[^']*(' ?\w* ?\w* ?'?\w*)?$`)

// hidden returns the spans that the mask hides in a text. It returns false if the text has too many secrets to search.
func (m *Masker) hidden(text string) ([]span, bool) {
	defer m.reset()
	part := &Part{Text: text, Whole: true}
	layers := m.findSecrets(nil, part)
	if len(m.secrets.list)*len(text) > maxSearch {
		return nil, false
	}
	return m.findHidden(nil, layers, part), true
}

func (s span) within(spans []span) bool {
	return s.empty() || slices.ContainsFunc(spans, func(outer span) bool { return outer.from <= s.from && s.to <= outer.to })
}

// begun returns the numbers at the end of a text that more digits could turn into a card or an identity number.
func (p patternSet) begun(text string) (spans []span) {
	const separators, longest = " -.+()", 19
	end := len(strings.TrimRight(text, separators))
	var n number
	for pos := end - 1; pos >= max(0, end-2*longest) && (isDigit(text[pos]) || among(text[pos], separators)); pos-- {
		if !isDigit(text[pos]) || isDigit(byteAt(text, pos-1)) {
			continue
		}
		n.read(text, pos)
		digits := text[pos:n.ends[0]]
		card := among(digits[0], "23456") && !strings.HasPrefix(digits, "20") && (n.count == 1 || len(digits) == 4)
		idCard := n.count == 1 && (len(digits) == 1 || provinces.has(digits[:2]))
		if n.ends[n.count-1] == end && n.digits(n.count) < longest && !isOrdinary(text[pos:end]) && (p.card && card || p.idCard && idCard) {
			spans = n.appendIfIsolated(spans, span{pos, end}, "")
		}
	}
	return spans
}

// begun returns the ends of a text that are at least half of a listed word. Up to three bytes are a coincidence.
func (w *wordList) begun(text string) []span {
	if w == nil {
		return nil
	}
	for pos := max(0, len(text)-w.longest); pos < len(text); pos++ {
		if !utf8.RuneStart(text[pos]) || len(text)-pos <= 3 {
			continue
		}
		end := lower(text[pos:])
		for i, _ := slices.BinarySearch(w.forms, end); i < len(w.forms) && strings.HasPrefix(w.forms[i], end); i++ {
			if 2*len(end) >= len(w.forms[i]) {
				return []span{{pos, len(text)}}
			}
		}
	}
	return nil
}

// begun returns what the expression would hide of a match that the end of the text has cut short, unless all of that
// match is an ordinary word or number.
func (e expression) begun(text string) (spans []span) {
	tree, _ := syntax.Parse(e.String(), syntax.Perl) // it has been compiled
	start, err := regexp.Compile(`(?:` + orEnd(tree).String() + `)\z`)
	if err != nil { // it has become too large
		return []span{{0, len(text)}}
	}
	match := start.FindStringSubmatchIndex(text)
	if isOrdinary(text[match[0]:]) {
		return nil
	}
	for at := range slices.Chunk(match[max(0, min(2, len(match)-2)):], 2) {
		spans = append(spans, span{at[0], at[1]})
	}
	return spans
}

// orEnd changes an expression so that each of its characters and assertions also matches at the end of the text. It
// then matches every start of what it matched before.
func orEnd(tree *syntax.Regexp) *syntax.Regexp {
	if tree.Op == syntax.OpLiteral && len(tree.Rune) > 1 {
		literal := tree
		tree = &syntax.Regexp{Op: syntax.OpConcat}
		for _, r := range literal.Rune {
			tree.Sub = append(tree.Sub, &syntax.Regexp{Op: syntax.OpLiteral, Flags: literal.Flags, Rune: []rune{r}})
		}
	}
	if len(tree.Sub) == 0 {
		return &syntax.Regexp{Op: syntax.OpAlternate, Sub: []*syntax.Regexp{tree, {Op: syntax.OpEndText}}}
	}
	for i, sub := range tree.Sub {
		tree.Sub[i] = orEnd(sub)
	}
	return tree
}
