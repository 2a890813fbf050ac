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
	joined, ok := m.hidden(before + text + after)
	alone, _ := m.hidden(text)
	return !ok || slices.ContainsFunc(inherit(nil, joined, len(before), len(text)), func(s span) bool { return !s.within(alone) })
}

// endings complete the secrets that are recognised only by how they end: a word that turns out to be no prose, a quoted
// value, an e-mail address, and the credentials of a URL.
var endings = []string{"x9Z", `"`, "'", "@a.example", "a.example", "x9@tcp(a)"}

// MayEndInSecret reports whether some continuation of text could make the mask hide a part that it now leaves.
func (m *Masker) MayEndInSecret(text string) bool {
	hidden, ok := m.hidden(text)
	begun := slices.Concat(m.patterns.begun(text), m.words.begun(text))
	for _, e := range m.expressions {
		begun = append(begun, e.begun(text)...)
	}
	return !ok || slices.ContainsFunc(begun, func(s span) bool { return !s.within(hidden) }) ||
		slices.ContainsFunc(endings, func(ending string) bool { return m.HidesMore("", text, ending) }) ||
		!m.names.empty && nameMayFollow.MatchString(text)
}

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

// begun returns the numbers at the end of a text that more digits could turn into one of the patterns.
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
		if n.ends[n.count-1] == end && n.digits(n.count) < longest && (p.phone || p.card && card || p.idCard && idCard) {
			spans = n.appendIfIsolated(spans, span{pos, end}, "")
		}
	}
	return spans
}

// begun returns the ends of a text with which a listed word starts. Within a word, a letter or two are a coincidence.
func (w *wordList) begun(text string) (spans []span) {
	if w == nil {
		return nil
	}
	for pos := max(0, len(text)-w.longest); pos < len(text); pos++ {
		if !utf8.RuneStart(text[pos]) || isAlnum(byteAt(text, pos-1)) && len(text)-pos < 3 {
			continue
		}
		end := lower(text[pos:])
		if i, _ := slices.BinarySearch(w.forms, end); i < len(w.forms) && strings.HasPrefix(w.forms[i], end) {
			spans = append(spans, span{pos, len(text)})
		}
	}
	return spans
}

// begun returns what the expression would hide of a match that the end of the text has cut short.
func (e expression) begun(text string) (spans []span) {
	tree, _ := syntax.Parse(e.String(), syntax.Perl) // it has been compiled
	start, err := regexp.Compile(`(?:` + orEnd(tree).String() + `)\z`)
	if err != nil { // it has become too large
		return []span{{0, len(text)}}
	}
	match := start.FindStringSubmatchIndex(text)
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
