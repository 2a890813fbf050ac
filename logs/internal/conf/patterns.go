package conf

import "regexp/syntax"

// maxPatternBytes bounds the memory of a document's compiled regular
// expressions. The seven characters of x{1000} take as much memory as a
// thousand x's, and each alias takes it again.
const maxPatternBytes = 64 << 20

// withinPatternBudget adds the compiled size of text, if it is a valid regular
// expression, to the document's total. It reports whether the total is still
// within the limit.
func (v Value) withinPatternBudget(text string) bool {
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

// compiledSize estimates the compiled size, in bytes, of an expression that is
// repeated the given number of times. The regexp parser limits that number to
// 1,000.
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
