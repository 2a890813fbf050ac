package mask

import (
	"regexp"
	"regexp/syntax"
	"slices"
)

// An expression is one of the rules' regular expressions.
type expression struct {
	*regexp.Regexp
	// counted says that the expression hides a limited number of characters, as
	// `card=(.{12})` does. In text that is already masked, such an expression
	// would match the shorter placeholder plus the text after it, so those
	// matches are skipped.
	counted bool
}

func expressionsOf(patterns []*regexp.Regexp) (expressions []expression) {
	for _, pattern := range patterns {
		tree, err := syntax.Parse(pattern.String(), syntax.Perl)
		expressions = append(expressions, expression{pattern, err == nil && !hidesAnyLength(tree, pattern.NumSubexp() == 0)})
	}
	return expressions
}

// hidesAnyLength reports whether the hidden part of an expression contains an
// unbounded repetition.
func hidesAnyLength(tree *syntax.Regexp, hidden bool) bool {
	if hidden && (tree.Op == syntax.OpStar || tree.Op == syntax.OpPlus || tree.Op == syntax.OpRepeat && tree.Max < 0) {
		return true
	}
	return slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool {
		return hidesAnyLength(sub, hidden || tree.Op == syntax.OpCapture)
	})
}

// findMatches notes the spans that the expressions hide in a layer. The text of
// a group also becomes a secret, because a field that was cut from this text
// lacks the context that the expression needs to find it there.
func (m *Masker) findMatches(l *layer) {
	for _, e := range m.expressions {
		for _, match := range e.FindAllStringSubmatchIndex(l.text, -1) {
			for at := range slices.Chunk(match[min(2, len(match)-2):], 2) {
				value := span{at[0], at[1]}
				if value.empty() || m.inPlaceholder(l.text, value) || e.counted && m.placeholderLength(l.text[value.from:]) > 0 {
					continue
				}
				l.known = append(l.known, value)
				if len(match) > 2 {
					m.noteForms(l.text[value.from:value.to], ofGroup)
				}
			}
		}
	}
}
