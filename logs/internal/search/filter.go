package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/topo/topo/logs/internal/jsontext"
)

// Pair is a field's name and one of its values.
type Pair struct{ Name, Value string }

// Filter selects records by their content, and so defines what a search means for every kind of sink.
//
// A search server only narrows the candidates, by the words and pairs that document.go gives it. Whatever its
// analyzers are, it must return every record that Match accepts, and Match has the last word.
type Filter struct {
	// Text, unless empty, must occur in the message, the key or a field's value: as it is written, in any letter case,
	// and neither starting nor ending inside a word.
	Text string
	// Fields must all be there. A name with dots also reaches into objects, and an array has each element's value.
	Fields []Pair
}

// Empty reports whether the filter accepts every record.
func (f Filter) Empty() bool { return f.Text == "" && len(f.Fields) == 0 }

// Match reports whether the filter accepts a record, given as JSON.
func (f Filter) Match(record []byte) bool {
	if f.Empty() {
		return true
	}
	r := partsOf(string(record))
	for _, want := range f.Fields {
		if !hasPair(r.fields, want) {
			return false
		}
	}
	if f.Text == "" {
		return true
	}
	text := strings.ToLower(f.Text)
	hasText := func(s string) bool { return containsWhole(strings.ToLower(s), text) }
	if hasText(r.message) || hasText(r.key) {
		return true
	}
	for _, value := range leaves(r.fields, nil) {
		if hasText(value) {
			return true
		}
	}
	return false
}

func hasPair(fields string, want Pair) bool {
	for name, value := range leaves(fields, make([]byte, len(want.Name)+1)) {
		if string(name) == want.Name && value == want.Value {
			return true
		}
	}
	return false
}

// parts are the members of a record that a search looks at.
type parts struct {
	id, key, message string
	fields           string // as JSON
}

func partsOf(record string) (p parts) {
	var m jsontext.Member
	for members := jsontext.Read(record, jsontext.AnyDepth); members.Next(&m); {
		switch m.Name {
		case "id":
			p.id = m.Value
		case "key":
			p.key = m.Value
		case "message":
			p.message = m.Value
		case "fields":
			p.fields = m.Value
		}
	}
	return p
}

// maxDepth is the nesting that the json format allows. What a bolt nests deeper counts as one value, its JSON text.
const maxDepth = 100

// leaves yields each string, number, boolean and null under an object, as text, with its dotted name. Each name is
// written in the buffer and cut at its length, or a long one would be copied for each value under it.
func leaves(object string, buffer []byte) iter.Seq2[[]byte, string] {
	return func(yield func(name []byte, value string) bool) { walk(object, 0, buffer, 0, yield) }
}

// walk yields the leaves of an object or an array whose own name is buffer[:named].
func walk(container string, depth int, buffer []byte, named int, yield func([]byte, string) bool) bool {
	var m jsontext.Member
	for members := jsontext.Read(container, jsontext.AnyDepth); members.Next(&m); {
		n := named
		if depth > 0 && members.IsObject() {
			n += copy(buffer[n:], ".")
		}
		n += copy(buffer[n:], m.Name)
		if m.Nests() && depth < maxDepth {
			if !walk(m.Value, depth+1, buffer, n, yield) {
				return false
			}
		} else if !yield(buffer[:n], m.Value) {
			return false
		}
	}
	return true
}

// containsWhole reports whether text occurs in s without cutting a word at either end.
func containsWhole(s, text string) bool {
	splitsWord := func(at int) bool {
		before, _ := utf8.DecodeLastRuneInString(s[:at])
		after, _ := utf8.DecodeRuneInString(s[at:])
		return classOf(before) == letter && classOf(after) == letter
	}
	for at := 0; ; at++ {
		i := strings.Index(s[at:], text)
		if i < 0 {
			return false
		}
		if at += i; !splitsWord(at) && !splitsWord(at+len(text)) {
			return true
		}
	}
}

// A class is the part that a character plays in words.
type class int

const (
	gap    class = iota // it stands between words
	letter              // a run of these is a word
	sign                // it is a word by itself, since its script does not set words apart
)

var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9', 'A' <= r && r <= 'Z':
		return letter
	case r < utf8.RuneSelf, !unicode.In(r, unicode.L, unicode.N, unicode.M):
		return gap
	case unicode.In(r, unspaced...), r == 'ー': // both kinds of kana share this mark of a long vowel
		return sign
	}
	return letter
}

// asciiLetters has the lower case of each ASCII character that is of the class letter, and 0 for any other byte.
var asciiLetters = func() (table [256]byte) {
	for r := range rune(utf8.RuneSelf) {
		if classOf(r) == letter {
			table[r] = byte(unicode.ToLower(r))
		}
	}
	return table
}()

// appendWords appends the words of s in lower case, each followed by a space. They need no escaping in JSON.
func appendWords(dst []byte, s string) []byte {
	inWord := false
	for i := 0; i < len(s); {
		if c := asciiLetters[s[i]]; c != 0 {
			dst, inWord = append(dst, c), true
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		i += size
		c := gap
		if size > 1 {
			r, c = lowerAndClassOf(r)
		}
		if inWord && c != letter {
			dst = append(dst, ' ')
		}
		if inWord = c == letter; c != gap {
			dst = utf8.AppendRune(dst, r)
		}
		if c == sign {
			dst = append(dst, ' ')
		}
	}
	if inWord {
		dst = append(dst, ' ')
	}
	return dst
}

func lowerAndClassOf(r rune) (rune, class) {
	if '\u4e00' <= r && r <= '\u9fff' { // nearly all of Chinese, without a search of three tables
		return r, sign
	}
	r = unicode.ToLower(r)
	return r, classOf(r)
}
