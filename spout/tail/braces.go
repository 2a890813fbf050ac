package tail

// maxAlternatives bounds what a pattern's braces stand for. Each scan tries every alternative, and their number doubles
// with each {a,b}.
const maxAlternatives = 4096

// alternatives returns the number of patterns that a valid pattern's braces stand for, or any number past
// maxAlternatives.
func alternatives(pattern string) int {
	// A group has the alternatives before its last comma, and those of the text since.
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
