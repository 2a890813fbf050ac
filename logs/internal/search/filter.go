package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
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
	r := gjson.ParseBytes(record)
	for _, want := range f.Fields {
		if !hasPair(r.Get("fields"), want) {
			return false
		}
	}
	if f.Text == "" {
		return true
	}
	text := strings.ToLower(f.Text)
	for s := range texts(r) {
		if containsWhole(strings.ToLower(s), text) {
			return true
		}
	}
	return false
}

func hasPair(fields gjson.Result, want Pair) bool {
	for name, value := range leaves(fields, len(want.Name)+1) {
		if name == want.Name && value == want.Value {
			return true
		}
	}
	return false
}

// texts yields the parts of a record that Filter.Text is looked for in.
func texts(record gjson.Result) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(record.Get("message").Str) || !yield(record.Get("key").Str) {
			return
		}
		for _, value := range leaves(record.Get("fields"), 0) {
			if !yield(value) {
				return
			}
		}
	}
}

// maxDepth is the nesting that the json format allows. What a bolt nests deeper counts as one value, its JSON text.
const maxDepth = 100

// leaves yields each string, number, boolean and null under an object, as text, with its dotted name. Names are cut at
// maxName bytes, or a long one would be copied for each value under it.
func leaves(object gjson.Result, maxName int) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		var walk func(name string, v gjson.Result, depth int) bool
		walk = func(name string, v gjson.Result, depth int) bool {
			switch {
			case v.Type == gjson.String:
				return yield(name, v.Str)
			case v.Type != gjson.JSON || depth > maxDepth:
				return yield(name, v.Raw)
			}
			for member, inner := range v.ForEach {
				path := name
				if depth == 0 {
					path = member.Str
				} else if v.IsObject() {
					path += "." + member.Str
				}
				if !walk(path[:min(len(path), maxName)], inner, depth+1) {
					return false
				}
			}
			return true
		}
		walk("", object, 0)
	}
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

// appendWords appends the words of s in lower case, each followed by a space. They need no escaping in JSON.
func appendWords(dst []byte, s string) []byte {
	inWord := false
	for _, r := range s {
		r = unicode.ToLower(r)
		c := classOf(r)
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
