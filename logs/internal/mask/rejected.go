package mask

import "strings"

// This file reads the messages in which a validator or a database quotes a
// value that it has rejected.

// readRejected reads a value that the word "value" or "input" ties to a name.
func (f *finder) readRejected(m mention) int {
	if m.relation != same {
		return 0
	}
	f.readValueBefore(m)
	if next := f.readValueAfter(m); next > 0 {
		return next
	}
	return f.readInput(m)
}

// valueLeads are the words between a name and "value".
var valueLeads = vocabularyOf("rejected invalid illegal bad wrong unexpected with has had got a an the")

// readValueAfter reads Spring's "field 'password': rejected value [x]", and `"password" with value "x"`.
func (f *finder) readValueAfter(m mention) int {
	text := f.text
	word, pos := "", skip(ahead(text, 0, m.to+2), m.to, func(b byte) bool { return isQuote(b) || b == ':' })
	for words := 0; word != "value"; words++ {
		word, pos = wordAfter(text, pos)
		if words > 3 || word != "value" && !valueLeads.has(word) {
			return 0
		}
	}
	start := pos
	pos = skipName(text, pos, func(b byte) bool { return b == ':' || b == ' ' })
	if pos == start || endsOuterString(text[pos:]) {
		return 0
	}
	if value, end, ok := f.quoted(pos); ok {
		f.hide(value, ofName)
		return end
	}
	if byteAt(text, pos) != '[' {
		if value := f.word(pos, "", colonMarks); value.to > pos+maxName || looksRandom(text[pos:value.to]) {
			return f.hide(value, ofSentence)
		}
		return 0
	}
	n := strings.Index(ahead(text, pos, maxTag), "]; codes") // the value's own brackets are not escaped
	if n < 0 {
		n = len(strings.TrimSuffix(text[pos:pos+structureLength(text[pos:])], "]"))
	}
	if !isFlag(text[pos+1 : pos+n]) {
		f.hide(span{pos + 1, pos + n}, ofName)
	}
	return pos + n
}

// nameKinds are the words that can stand between "for" and a name.
var nameKinds = vocabularyOf("the key field column property parameter option argument configuration setting attribute header flag")

// readValueBefore reads "Invalid value 'x' for field 'password'", and MySQL's "Duplicate entry 'x' for key 'token'".
func (f *finder) readValueBefore(m mention) {
	text, pos := f.text, m.from
	if isQuote(byteAt(text, pos-1)) {
		pos--
	}
	for word, words := "", 0; word != "for"; words++ {
		word, pos = wordBefore(text, pos)
		if words > 2 || word != "for" && !nameKinds.has(word) {
			return
		}
	}
	from, end := max(pos-maxTag, 0), max(pos-1, 0)
	from = min(max(from, f.quotes.stringStart(end)), end)
	start := -1
	for _, lead := range [...]string{"value ", "value: ", "entry "} {
		if n := strings.LastIndex(text[from:end], lead); n >= 0 {
			start = max(start, from+n+len(lead))
		}
	}
	if start < 0 {
		return
	}
	switch value := text[start:end]; {
	case len(value) > 1 && (isQuote(value[0]) && value[len(value)-1] == value[0] || value[0] == '[' && value[len(value)-1] == ']'):
		f.hide(span{start + 1, end - 1}, ofName)
	case !isPlain(value) && !strings.ContainsAny(value, " \n\"\\"):
		f.hide(span{start, end}, ofSentence)
	}
}

// readInput reads the two forms of Pydantic's errors: {'loc': ('body',
// 'password'), …, 'input': 'x'}, and a line with only the name followed by a
// line with input_value='x'.
func (f *finder) readInput(m mention) int {
	text, rest := f.text, ahead(f.text, m.to, maxTag)
	var label string
	switch quote := byteAt(rest, 0); {
	case quote == '\n':
		label, rest = "input_value=", rest[:1+lengthTo(rest[1:], "\n")]
	case isQuote(quote) && prefixLength(rest[1:], ")", "]", ",)") > 0:
		label, rest = rest[:1]+"input"+rest[:1]+":", rest[:lengthTo(rest, rest[:1]+"loc"+rest[:1])]
	default:
		return 0
	}
	n := strings.Index(rest, label)
	if n < 0 {
		return 0
	}
	value, _, _ := f.quoted(skip(text, m.to+n+len(label), isBlank))
	return f.hide(value, ofName)
}
