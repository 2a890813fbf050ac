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

// Filter selects records by their content. It defines what a search means for
// every kind of sink.
//
// A search server only narrows down the candidates, using the words and pairs
// that document.go adds. Whatever its analyzers are, it must return every
// record that Match accepts, and Match makes the final decision.
type Filter struct {
	// Texts must each occur in the message, the key or a field's value: as they are written, in any letter case, and
	// neither starting nor ending inside a word.
	Texts []string
	// Fields must all be present. A name with dots also reaches into objects, and
	// an array matches any of its elements. A name can also be a path in the
	// record's JSON, such as "key", "origin.offset" or "fields.level".
	Fields []Pair
	// Names must each be the name of a field, whatever its value.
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

// builtinField matches the paths of the values that a record's JSON has outside
// `fields`.
var builtinField = regexp.MustCompile(`^(id|system|key|time|message|origin\.(host|file|topic|partition|offset|key|key_base64))$`)

// fieldNames returns the names within a record's fields that a filter's name may stand for.
func fieldNames(name string) []string {
	if inner, ok := strings.CutPrefix(name, "fields."); ok {
		return []string{name, inner}
	}
	return []string{name}
}

// hasField reports whether the record has a value that accept approves under a
// filter's name.
func hasField(record, fields, name string, accept func(value string) bool) bool {
	names := fieldNames(name)
	for found, value := range leaves(fields, make([]byte, len(name)+1)) {
		if slices.Contains(names, string(found)) && accept(value) {
			return true
		}
	}
	if !builtinField.MatchString(name) {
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

// maxDepth is the deepest nesting that the json format allows. Anything that a
// bolt nests deeper counts as one value, its JSON text.
const maxDepth = 100

// leaves yields the dotted name and the text of each string, number, boolean
// and null under an object. Names are built in buffer and truncated to its
// length, since otherwise a long name would be copied for each value under it.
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
		return classOf(before) == wordChar && classOf(after) == wordChar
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

// A class says how a character takes part in words.
type class int

const (
	wordSeparator class = iota // stands between words
	wordChar                   // a run of these is a word
	ideograph                  // is a word by itself, because its script has no spaces between words
)

var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9', 'A' <= r && r <= 'Z':
		return wordChar
	case r < utf8.RuneSelf, !unicode.In(r, unicode.L, unicode.N, unicode.M):
		return wordSeparator
	case unicode.In(r, unspaced...), r == 'ー': // both kinds of kana share this mark of a long vowel
		return ideograph
	}
	return wordChar
}

// asciiLetters maps each ASCII wordChar to its lower case, and every other byte
// to 0.
var asciiLetters = func() (table [256]byte) {
	for r := range rune(utf8.RuneSelf) {
		if classOf(r) == wordChar {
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
		c := wordSeparator
		if size > 1 {
			r, c = lowerAndClassOf(r)
		}
		if inWord && c != wordChar {
			dst = append(dst, ' ')
		}
		inWord = c == wordChar
		if c != wordSeparator {
			dst = utf8.AppendRune(dst, r)
		}
		if c == ideograph {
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
		return r, ideograph
	}
	r = unicode.ToLower(r)
	return r, classOf(r)
}
