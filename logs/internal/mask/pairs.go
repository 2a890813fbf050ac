package mask

import "strings"

// This file reads the forms in which no sign follows the name: XML elements,
// and pairs whose name and value are separate members or list items.

// maxTag is how many bytes are searched for the end of a tag, or for the other
// member of a pair.
const maxTag = 512

// maxUnclosed is how many times the rest of a text is searched for an end tag
// without success. After that, all the rest is hidden, which keeps the time
// linear.
const maxUnclosed = 8

// readElement reads <name>value</name>, with any prefix and attributes.
func (f *finder) readElement(m mention) int {
	text, start := f.text, m.from
	if byteAt(text, start-1) == ':' {
		start = skipBack(text, start-1, isNameByte)
	}
	if byteAt(text, start-1) != '<' || !isSpace(byteAt(text, m.to)) && byteAt(text, m.to) != '>' {
		return 0
	}
	end, ok := tagEnd(text, m.to)
	if !ok {
		return 0
	}
	if value, ok := f.memberValue(span{m.to, end}); ok {
		return f.hide(value, ofName)
	}
	return f.readContent(text[start:m.to], end)
}

// tagEnd returns the position after the ">" of the tag that contains pos.
func tagEnd(text string, pos int) (int, bool) {
	tag := ahead(text, pos, maxTag)
	for i := 0; i < len(tag) && tag[i] != '<'; i++ {
		switch b := tag[i]; {
		case b == '>':
			return pos + i + 1, true
		case isQuote(b) && byteAt(tag, i-1) == '=':
			i += 1 + lengthTo(tag[i+1:], tag[i:i+1])
		}
	}
	return 0, false
}

// readContent hides an element's content, given the position after its start
// tag.
func (f *finder) readContent(tag string, pos int) int {
	text := f.text
	if text[pos-2] == '/' {
		return 0
	}
	pos = skip(text, pos, isSpace)
	if n := prefixLength(text[pos:], "<![CDATA["); n > 0 {
		end := pos + n + lengthTo(text[pos+n:], "]]>")
		for strings.HasPrefix(text[end:], "]]><![CDATA[") { // which is how "]]>" is written
			end += len("]]>") + lengthTo(text[end+len("]]>"):], "]]>")
		}
		return f.hide(span{pos + n, end}, ofName)
	}
	end := len(text)
	if f.unclosed < maxUnclosed {
		end = pos + lengthTo(text[pos:], "</"+tag+">")
		if end == len(text) {
			f.unclosed++
			end = pos + lengthTo(text[pos:], "<")
		}
	}
	return f.hide(span{pos, pos + len(strings.TrimRight(text[pos:end], " \t\r\n"))}, ofName)
}

var (
	nameMembers  = vocabularyOf("name key k field param parameter header property attribute variable id type path")
	valueMembers = vocabularyOf("value values val v newvalue oldvalue new_value old_value defaultvalue stringvalue string content")
)

// IsNameMember reports whether a field of that name may hold the name of a pair, as in {"name":…,"value":…}.
func IsNameMember(field string) bool {
	return nameMembers.has(field) || hasSuffixFold(field, "name") || hasSuffixFold(field, "key")
}

// IsValueMember reports whether a field of that name holds the value of a pair.
func IsValueMember(field string) bool {
	return valueMembers.has(field) || hasSuffixFold(field, "value")
}

// readPair reads the forms in which the sensitive name is itself a value, such
// as {"name":"password","value":"x"}.
func (f *finder) readPair(m mention) int {
	text, name := f.text, m.span
	if quote := byteAt(text, name.to); isQuote(quote) {
		name.from = skipBack(text, name.from, func(b byte) bool { return isNameByte(b) || among(b, "[:/") })
		if byteAt(text, name.from-1) != quote {
			return 0
		}
		name = span{name.from - 1, name.to + 1}
	} else if ahead(text, name.to, 2) == `]"` { // name="user[password]"
		name = span{max(skipBack(text, name.from, func(b byte) bool { return isNameByte(b) || among(b, "[]") })-1, 0), name.to + 2}
	}
	sign := skipBack(text, name.from, isSpace)
	switch before := byteAt(text, sign-1); {
	case before == ',' && !isOption(text, m.span):
		return f.readFlatList(m, name)
	case before == '(' || before == '[' || (before == 'b' || before == 'u') && byteAt(text, sign-2) == '(':
		if next := f.readTuple(name); next > 0 || isOption(text, m.span) {
			return next
		}
		return f.readFlatList(m, name)
	case before == ':' && ahead(text, name.to, 3) == ";s:": // PHP's s:8:"password";s:1:"x"
		value, _, _ := f.quoted(name.to + 1)
		return f.hide(value, ofName)
	case before == ':' || before == '=' || before == '>':
		end := skipBack(text, sign, func(b byte) bool { return among(b, ":=> \"'") })
		start := skipBack(text, end, isNameByte)
		if !IsNameMember(text[start:end]) {
			return 0
		}
		if ahead(text, name.to, 2) == "</" {
			return f.readNextElement(name.to)
		}
		return f.readMembers(span{start, name.to})
	}
	return 0
}

// readTuple reads ("name", "value"), ["name", "value"] and (name,value). Three
// or more items are taken for a list of names.
func (f *finder) readTuple(name span) int {
	text := f.text
	if byteAt(text, name.to) != ',' {
		return 0
	}
	value, end, quoted := f.quoted(skip(text, name.to+1, isBlank))
	if !quoted { // Scala's tuple has no space. A column of SQL or a parameter of a function is a plain word.
		value = f.word(name.to+1, ",)", noMarks)
		end = value.to
	}
	long := value.to-value.from > maxName
	if !long && (!among(byteAt(text, end), ")]") || !quoted && !isQuote(text[name.from]) && !looksRandom(text[value.from:value.to])) {
		return 0
	}
	return f.hide(value, ofName)
}

// readFlatList reads a list in which names and values alternate, such as Node's
// ["Host", "h", "Cookie", "a=1"]. It skips a list that has only names, where
// the items on both sides of the sensitive name look like names.
func (f *finder) readFlatList(m mention, name span) int {
	text := f.text
	if byteAt(text, name.to) != ',' {
		return 0
	}
	pos := skip(text, name.to+1, isSpace)
	if n := schemeLength(text[pos:]); n > 0 {
		return f.hide(f.word(pos+n, ",]", pairMarks), ofName)
	}
	before := text[max(name.from-maxTag, 0):name.from]
	if !isQuote(text[name.from]) || m.kind != headerName && !m.unspaced && !strings.ContainsAny(before, "[(") {
		return 0
	}
	value, _, quoted := f.quoted(pos)
	item := text[value.from:value.to]
	before = strings.TrimRight(before, ", \t\r\n")
	if n := len(before) - 1; n > 0 && isQuote(before[n]) {
		before = before[strings.LastIndexByte(before[:n], before[n])+1 : n]
	} else {
		before = ""
	}
	if !quoted || looksLikeName(item) && (looksLikeName(before) || f.Covers(item)) {
		return 0
	}
	return f.hide(value, ofName)
}

// looksLikeName reports whether an item of a list could be the name of a field or a header, such as address2 or User-Agent.
func looksLikeName(item string) bool {
	if n := len(item) - 1; n > 0 && isDigit(item[n]) {
		item = item[:n]
	}
	return len(item) <= 2*maxPlainWord && all(item, func(b byte) bool { return isLetter(b) || isJoiner(b) })
}

// readNextElement reads <name>password</name><value>x</value>, starting at the
// end tag of the first element.
func (f *finder) readNextElement(pos int) int {
	text := f.text
	pos, ok := tagEnd(text, pos+1)
	pos = skip(text, pos, isSpace)
	if !ok || byteAt(text, pos) != '<' {
		return 0
	}
	tag := text[pos+1 : skipName(text, pos+1, func(b byte) bool { return isNameByte(b) || b == ':' })]
	end, ok := tagEnd(text, pos+1)
	if !ok || !IsValueMember(tag[strings.IndexByte(tag, ':')+1:]) {
		return 0
	}
	return f.readContent(tag, end)
}

// readMembers finds the value that belongs to a member such as name="password": another member of the same object or
// tag, the content of that element, or the body of a part of a multipart form.
func (f *finder) readMembers(member span) int {
	text := f.text
	inForm := hasSuffixFold(text[:skipBack(text, member.from, isBlank)], "form-data;")
	for _, lineEnd := range [...]string{"\r\n", "\n"} {
		if n := strings.Index(ahead(text, member.to, maxTag), lineEnd+lineEnd); n == 0 || n > 0 && inForm {
			body := member.to + n + 2*len(lineEnd)
			return f.hide(span{body, body + lengthTo(text[body:], lineEnd+"--")}, ofName)
		}
	}
	next := 0
	for pos := f.afterOwnName(member); ; { // old_value and new_value both count
		value, ok := f.memberValue(span{pos, min(pos+maxTag, len(text))})
		if !ok || value.empty() {
			break
		}
		next = f.hide(value, ofName)
		pos = min(next+1, len(text))
		if !isQuote(byteAt(text, next)) {
			pos = next
		}
	}
	if next > 0 {
		return next
	}
	opening := bracketBefore(text, member.from)
	if opening < 0 || among(text[opening], "})") {
		return 0
	}
	// The value may come before the name. Ending the text at the name bounds the
	// time that reading it takes.
	if value, ok := f.upTo(member.from).memberValue(span{opening + 1, member.from}); ok {
		f.hide(value, ofName)
		return member.to
	}
	if closing, inString := f.quotes.stringEnd(opening); inString && closing < len(text) { // a tag cannot continue after its string
		return 0
	}
	if end, ok := tagEnd(text, member.to); ok && text[opening] == '<' {
		if tag := text[opening+1 : skipName(text, opening+1, func(b byte) bool { return isNameByte(b) || b == ':' })]; !strings.EqualFold(tag, "input") {
			return f.readContent(tag, end)
		}
	}
	return 0
}

// bracketBefore returns the position of the last bracket before a member that
// begins at pos, or -1. A bracket in the quoted value of the previous member
// does not count.
func bracketBefore(text string, pos int) int {
	from := max(pos-maxTag, 0)
	if isQuote(byteAt(text, pos-1)) {
		pos--
	}
	pos = skipBack(text, pos, func(b byte) bool { return isSpace(b) || b == ',' })
	if pos > from && isQuote(text[pos-1]) {
		pos = from + strings.LastIndexByte(text[from:pos-1], text[pos-1])
	}
	n := strings.LastIndexAny(text[from:max(pos, from)], "{}<()")
	if n < 0 {
		return -1
	}
	return from + n
}

// afterOwnName returns the position from which to search for a member's value:
// the member's end, or in <input type="password" name="p" value="x"> the
// position after "name=".
func (f *finder) afterOwnName(member span) int {
	tag := ahead(f.text, member.to, maxTag)
	before, _, found := strings.Cut(tag[:lengthTo(tag, ">")], " name=")
	if !found || !hasPrefixFold(f.text[member.from:], "type=") || strings.Contains(before, "value=") {
		return member.to
	}
	return member.to + len(before) + len(" name=")
}

// memberValue returns the value of the first member called "value" that begins within a span. It gives up at the end of
// the object or the tag, and at the name of another pair.
func (f *finder) memberValue(within span) (span, bool) {
	text := f.text
	for pos := within.from; pos < within.to && !among(text[pos], "{}<>()"); {
		end := skipName(text, pos, isNameByte)
		if end == pos {
			pos++
			continue
		}
		member := text[pos:end]
		if closing, inString := f.quotes.stringEnd(end); inString && closing > end && closing < len(text) {
			pos = closing // the word is in the value of another member
			continue
		}
		a, assigned := f.assignmentAt(end)
		pos = end
		switch {
		case !assigned:
		case strings.EqualFold(member, "name") || strings.EqualFold(member, "key"):
			return span{}, false
		case !IsValueMember(member):
			pos = a.value
		case isStructure(text[a.value:]):
			return f.structure(a.value), true
		default:
			if value, _, ok := f.quoted(a.value); ok {
				return value, true
			}
			if a.quoted {
				return f.word(a.value, ",}]", pairMarks), true
			}
			first := f.word(a.value, "", colonMarks)
			if first.empty() {
				return first, true
			}
			return f.phrase(mention{name: &name{password: true}, span: span{end - len(member), end}}, first, colonMarks), true
		}
	}
	return span{}, false
}
