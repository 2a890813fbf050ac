package tail

// maxAlternatives bounds the number of patterns that one pattern's braces expand to. Each scan tries all of them, and
// their number doubles with each {a,b}.
const maxAlternatives = 4096

// alternatives returns the number of patterns that a valid pattern's braces expand to. If that exceeds maxAlternatives,
// it returns some number above maxAlternatives.
func alternatives(pattern string) int {
	// A group counts the alternatives before its last comma, and the alternatives of the text after that comma.
	type group struct{ before, since int }
	open, inClass := []group{{0, 1}}, false
	for i := 0; i < len(pattern); i++ {
		last := len(open) - 1
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			open = append(open, group{0, 1})
		case c == ',' && last > 0:
			open[last] = group{min(open[last].before+open[last].since, maxAlternatives+1), 1}
		case c == '}' && last > 0:
			outer := &open[last-1]
			outer.since = min(outer.since*(open[last].before+open[last].since), maxAlternatives+1)
			open = open[:last]
		}
	}
	return open[0].since
}
