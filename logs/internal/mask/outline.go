package mask

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// An outline holds the places, in one layer, of the quotes that open and close the strings of a text that is JSON. Once
// escapes are decoded, nothing else tells those from the quotes within the strings. With it, a value that was cut short
// in one string does not take the members after it. The outline of any other text is empty.
type outline []int

// outlineOf returns the outline of the last of a text's layers.
func outlineOf(layers []layer) outline {
	l := &layers[len(layers)-1]
	if l.outlined {
		return l.outline
	}
	l.outlined = true
	if len(layers) > 1 {
		l.outline = outlineOf(layers[:len(layers)-1]).decoded(l.escapes, layers[len(layers)-2].text)
		return l.outline
	}
	if !isStructure(l.text) || !json.Valid([]byte(l.text)) {
		return nil
	}
	l.outline = make(outline, 0, 16)
	for i := 0; i < len(l.text); i++ {
		switch l.text[i] {
		case '\\':
			i++
		case '"':
			l.outline = append(l.outline, i)
		}
	}
	return l.outline
}

// decoded returns the outline that a text has once some of its escapes are decoded.
func (o outline) decoded(e escapes, written string) outline {
	var buf [utf8.UTFMax]byte
	moved := make(outline, len(o))
	pos, decoded := 0, 0 // the same place in the two texts
	for i, quote := range o {
		for pos < quote {
			unit, n := e.appendNext(buf[:0], written[pos:])
			pos, decoded = pos+n, decoded+len(unit)
		}
		moved[i] = decoded
		if pos > quote { // a backslash that an earlier layer has decoded now seems to escape the quote
			moved[i]--
		}
	}
	return moved
}

// stringEnd returns the place of the quote that closes the string which pos is in, if it is in one.
func (o outline) stringEnd(pos int) (int, bool) {
	i, _ := slices.BinarySearch(o, pos)
	if i%2 == 0 {
		return 0, false
	}
	return o[i], true
}

// stringStart returns the place after the last quote before pos, or 0.
func (o outline) stringStart(pos int) int {
	i, _ := slices.BinarySearch(o, pos)
	if i == 0 {
		return 0
	}
	return o[i-1] + 1
}

// structureEnd returns the place after the object or array that begins at pos, which is in no string.
func (o outline) structureEnd(text string, pos int) int {
	next, _ := slices.BinarySearch(o, pos)
	for depth := 0; pos < len(text); pos++ {
		switch {
		case next < len(o) && pos == o[next]:
			pos, next = o[next+1], next+2
		case among(text[pos], "{["):
			depth++
		case among(text[pos], "}]"):
			depth--
			if depth == 0 {
				return pos + 1
			}
		}
	}
	return len(text)
}
