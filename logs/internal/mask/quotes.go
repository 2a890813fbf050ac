package mask

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// A quoteIndex holds the positions, in one layer, of the quotes that open and
// close the strings of a JSON text. Once escapes are decoded, nothing else
// distinguishes these quotes from quotes within the strings. The index keeps a
// value that was truncated in one string from swallowing the members after it.
// It is empty for a text that is not JSON.
type quoteIndex []int

// quoteIndexOf returns the quoteIndex of the last of a text's layers.
func quoteIndexOf(layers []layer) quoteIndex {
	l := &layers[len(layers)-1]
	if l.quotesIndexed {
		return l.quotes
	}
	l.quotesIndexed = true
	if len(layers) > 1 {
		l.quotes = quoteIndexOf(layers[:len(layers)-1]).decoded(l.escapes, layers[len(layers)-2].text)
		return l.quotes
	}
	if !isStructure(l.text) || !json.Valid([]byte(l.text)) {
		return nil
	}
	l.quotes = make(quoteIndex, 0, 16)
	for i := 0; i < len(l.text); i++ {
		switch l.text[i] {
		case '\\':
			i++
		case '"':
			l.quotes = append(l.quotes, i)
		}
	}
	return l.quotes
}

// decoded returns the index for the text that results from decoding the escapes
// e in written.
func (o quoteIndex) decoded(e escapes, written string) quoteIndex {
	var buf [utf8.UTFMax]byte
	moved := make(quoteIndex, len(o))
	pos, decoded := 0, 0 // the same position in the written and the decoded text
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

// stringEnd returns the position of the closing quote of the string that
// contains pos, and whether there is such a string.
func (o quoteIndex) stringEnd(pos int) (int, bool) {
	i, _ := slices.BinarySearch(o, pos)
	if i%2 == 0 {
		return 0, false
	}
	return o[i], true
}

// stringStart returns the position after the last quote before pos, or 0.
func (o quoteIndex) stringStart(pos int) int {
	i, _ := slices.BinarySearch(o, pos)
	if i == 0 {
		return 0
	}
	return o[i-1] + 1
}

// structureEnd returns the position after the object or array that begins at
// pos, which must be outside any string.
func (o quoteIndex) structureEnd(text string, pos int) int {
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
