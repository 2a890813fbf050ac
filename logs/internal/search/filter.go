package search

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/jsontext"
)

// Pair is a field's name and one of its values.
type Pair struct{ Name, Value string }

// Filter selects records by their content, and so defines what a search means for every kind of sink.
//
// A search server only narrows the candidates, by the words and pairs that document.go gives it. Whatever its
// analyzers are, it must return every record that Match accepts, and Match has the last word.
type Filter struct {
	// Texts must each occur in the message, the key or a field's value: as they are written, in any letter case, and
	// neither starting nor ending inside a word.
	Texts []string
	// Fields must all be there. A name with dots also reaches into objects, and an array has each element's value.
	// A name also stands for what it means in the record's JSON, as "key", "origin.offset" and "fields.level" do.
	Fields []Pair
	// Names must each be that of a field, whatever its value.
	Names []string
}

// Empty reports whether the filter accepts every record.
func (f Filter) Empty() bool { return len(f.Texts)+len(f.Fields)+len(f.Names) == 0 }

// Match reports whether the filter accepts a record, given as JSON.
func (f Filter) Match(record []byte) bool {
	if f.Empty() {
		return true
	}
	json := string(record)
	r := partsOf(json)
	for _, want := range f.Fields {
		if !hasField(json, r.fields, want.Name, func(value string) bool { return value == want.Value }) {
			return false
		}
	}
	for _, name := range f.Names {
		if !hasField(json, r.fields, name, func(string) bool { return true }) {
			return false
		}
	}
	return !slices.ContainsFunc(f.Texts, func(text string) bool { return !r.hasText(text) })
}

func (r parts) hasText(text string) bool {
	text = strings.ToLower(text)
	within := func(s string) bool { return containsWhole(strings.ToLower(s), text) }
	if within(r.message) || within(r.key) {
		return true
	}
	for _, value := range leaves(r.fields, nil) {
		if within(value) {
			return true
		}
	}
	return false
}

// member matches the names of the values that a record's JSON has outside its fields.
var member = regexp.MustCompile(`^(id|system|key|time|message|origin\.(host|file|topic|partition|offset|key|key_base64))$`)

// fieldNames returns the names within a record's fields that a filter's name may stand for.
func fieldNames(name string) []string {
	if inner, ok := strings.CutPrefix(name, "fields."); ok {
		return []string{name, inner}
	}
	return []string{name}
}

// hasField reports whether a record has an acceptable value under a filter's name.
func hasField(record, fields, name string, accept func(value string) bool) bool {
	names := fieldNames(name)
	for found, value := range leaves(fields, make([]byte, len(name)+1)) {
		if slices.Contains(names, string(found)) && accept(value) {
			return true
		}
	}
	if !member.MatchString(name) {
		return false
	}
	value := gjson.Get(record, name)
	if value.Type == gjson.String {
		return accept(value.Str)
	}
	return value.Exists() && accept(value.Raw)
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
		at += i
		if !splitsWord(at) && !splitsWord(at+len(text)) {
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
		inWord = c == letter
		if c != gap {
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
