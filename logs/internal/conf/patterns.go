package conf

import "regexp/syntax"

// maxPatternBytes bounds the memory of a document's regular expressions once they are compiled. The seven characters of
// x{1000} take as much as a thousand, and an alias repeats that.
const maxPatternBytes = 64 << 20

// affordable counts the cost of a text as a regular expression, if it is one, and reports whether that is within the limit.
func (v Value) affordable(text string) bool {
	d := v.doc
	if d.abandoned {
		return false
	}
	if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
		d.patternBytes += compiledSize(tree, 1)
	}
	if d.patternBytes > maxPatternBytes {
		v.Failf("the file's regular expressions would take over %d MiB, which is the limit: "+
			"use * or + in place of counts such as {1000}", maxPatternBytes>>20)
		d.abandoned = true
	}
	return !d.abandoned
}

// compiledSize estimates the bytes of an expression that is repeated so many times. The parser bounds that at 1,000.
func compiledSize(tree *syntax.Regexp, times int) int {
	const instruction, char = 64, 4
	size := times*instruction + char*len(tree.Rune) // the repeats of a class share its characters
	switch tree.Op {
	case syntax.OpLiteral:
		size = times * instruction * len(tree.Rune)
	case syntax.OpRepeat:
		times *= max(tree.Min, tree.Max, 1)
	}
	for _, sub := range tree.Sub {
		size += compiledSize(sub, times)
	}
	return size
}
