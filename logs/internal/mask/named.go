package mask

import (
	"strings"
	"unicode/utf8"
)

// A finder finds the values that have a sensitive name, in one layer.
type finder struct {
	*Masker
	layer    *layer
	text     string // the layer's, up to where a value must end
	outline  outline
	unclosed int // the XML elements whose end tag was looked for in vain
	rowsEnd  int // the place after the last row of an SQL INSERT that was read
}

// A mention is a sensitive name in a text, with the other words that make one name with it.
type mention struct {
	*name
	span          // of all its words, such as "--db-password"
	exact    bool // it has no other words
	relation relation
}

// findNamed notes the values in the last of a text's layers that have a sensitive name, or a marker, before them.
func (m *Masker) findNamed(layers []layer) {
	l := &layers[len(layers)-1]
	x, folded := m.names, l.text
	if x.empty {
		return
	}
	if x.nonASCII {
		folded = l.lower()
	}
	f := &m.finder
	*f = finder{Masker: m, layer: l, text: l.text}
	for pos := x.next(folded, 0); pos < len(folded); {
		next := pos + 1
		for _, n := range x.byFirst[folded[pos]] {
			if end := n.match(l.text, folded, pos); end > 0 {
				f.text, f.outline = l.text, outlineOf(layers)
				next = max(next, f.read(n, span{pos, end}))
			}
		}
		pos = x.next(folded, next)
	}
	*f = finder{}
}

// hide notes a value, and returns the place from which to search on.
func (f *finder) hide(value span, why evidence) int {
	if value.empty() {
		return 0
	}
	if !f.inPlaceholder(f.text, value) {
		f.layer.known = append(f.layer.known, value)
		f.noteSecret(f.text[value.from:value.to], why)
	}
	return value.to
}

// read hides the value of a name that stands at a span. Like the methods that it calls, it returns the place from which
// to search on, which is 0 if there is no value.
func (f *finder) read(n *name, at span) int {
	if n.kind == marker {
		f.confine(at.to, false)
		return n.read(f, at)
	}
	if n.isPluralAt(f.text, at.to) {
		f.confine(at.to+1, true)
		return f.readCollection(at.to + 1)
	}
	end, rel := n.suffix(f.text, at.to)
	if rel == unrelated {
		return 0
	}
	f.confine(end, true)
	start := skipBack(f.text, at.from, isNameByte)
	m := mention{n, span{start, end}, start == at.from && end == at.to, rel}
	switch n.kind {
	case cookieName, paramName:
		return f.readParameter(m)
	case shortName:
		// PWD=/home/ann is a folder.
		if rest := f.text[end:]; byteAt(rest, 0) != '=' || byteAt(rest, 1) == '/' || ahead(rest, 2, 2) == `:\` {
			return 0
		}
	}
	if next := f.readElement(m); next > 0 {
		return next
	}
	if next, assigned := f.readAssignment(m); assigned {
		return next
	}
	if next := f.readPair(m); next > 0 || rel != same {
		return next
	}
	if isOption(f.text, m.span) {
		return f.readArgument(m.to)
	}
	return f.readApposition(m)
}

// confine ends the text with the JSON string that holds a name which ends at pos. A name that may be a member's, and ends
// its string, has its value outside it.
func (f *finder) confine(pos int, member bool) {
	if end, inString := f.outline.stringEnd(pos); inString && (!member || end > pos && f.text[pos:end] != "]") {
		f.text = f.text[:end]
	}
}

// readCollection reads the value of a name in the plural, which ends at pos. Only a list or an object holds secrets.
func (f *finder) readCollection(pos int) int {
	a, ok := f.assignmentAt(pos)
	if !ok || !isCollection(f.text[a.value:]) {
		return 0
	}
	return f.hide(f.structure(a.value), ofSentence)
}

// isCollection reports whether s begins with a list or an object that is not empty.
func isCollection(s string) bool { return isStructure(s) && !among(byteAt(s, 1), "]}") }

func (f *finder) readParameter(m mention) int {
	if byteAt(f.text, m.to) != '=' {
		return 0
	}
	pos := m.to + 1
	if m.kind == paramName {
		return f.hide(f.word(pos, "&", noMarks), ofName)
	}
	if value, _, ok := f.quoted(pos); ok && f.text[pos] == '"' {
		return f.hide(value, ofName)
	}
	return f.hide(f.word(pos, ";", noMarks), ofName)
}

// An assignment is a name and the sign that gives it a value.
type assignment struct {
	sign   string
	quoted bool // the name is in quotes
	spaced bool // there is space before the sign
	value  int  // the place after the sign and the space that follows it
}

// assignmentAt reads what follows a name that ends at pos: the end of its quotes or brackets, and a sign.
func (f *finder) assignmentAt(pos int) (a assignment, ok bool) {
	text := f.text
	if isQuote(byteAt(text, pos)) {
		a.quoted, pos = true, skip(ahead(text, 0, pos+2), pos, isQuote) // CSV doubles them
	}
	pos += prefixLength(text[pos:], "”", "」", "】", "’")
	if rest := ahead(text, pos, maxName); byteAt(rest, 0) == ':' { // PHP's [password:protected] => …
		if inner, _, found := strings.Cut(rest, "]"); found && (hasSuffixFold(inner, ":private") || inner == ":protected") {
			pos += len(inner)
		}
	}
	if byteAt(text, pos) == ']' { // user[password]=…
		pos++
	}
	if index := skipName(text, pos+1, isNameByte); byteAt(text, pos) == '[' && ahead(text, index, 2) == "]=" {
		pos = index + 1
	}
	space := isBlank
	if a.quoted {
		space = isSpace
	}
	at := skip(text, pos, space)
	if b := byteAt(text, at); b != ':' && b != '=' && b != '-' && b < utf8.RuneSelf {
		return a, false
	}
	a.sign = text[at : at+prefixLength(text[at:], "=>", "->", ":=", "== ", "=", ":", "：", "＝", "→", "为：", "是：", "为:", "是:")]
	a.spaced, a.value = at > pos, skip(text, at+len(a.sign), space)
	a.value += prefixLength(text[a.value:], "\u3000", "\u00a0")
	// Token::parse and token://host assign nothing.
	return a, a.sign != "" && (a.sign != ":" || prefixLength(text[at:], "://") == 0 && (ahead(text, at, 2) != "::" || !isLetter(byteAt(text, at+2))))
}

func (a assignment) isColon() bool {
	return strings.HasSuffix(a.sign, ":") || strings.HasSuffix(a.sign, "：")
}

// readAssignment reads name=value and its like, and reports whether the name is followed by a sign.
func (f *finder) readAssignment(m mention) (next int, assigned bool) {
	a, ok := f.assignmentAt(m.to)
	if !ok {
		return 0, false
	}
	sentence := a.isColon() && !a.quoted
	if m.relation == possible && sentence || f.isSyntaxToken(m) {
		return 0, true
	}
	// In "password= user=ann" and "password: user: ann" the password is empty.
	if rest := f.text[a.value:]; !a.quoted && isBlank(f.text[a.value-1]) {
		if n := pairLength(rest, true); n > 0 && (rest[n-1] == '=' && a.sign == "=" && !a.spaced || rest[n-1] == ':' && byteAt(rest, n) == ' ') {
			return 0, true
		}
	}
	return f.readValue(m, a), true
}

var syntaxErrors = vocabularyOf("unexpected unrecognized unrecognised")

// isSyntaxToken reports whether the name is a parser's word for a piece of its input, as in "Unexpected token '<'".
func (f *finder) isSyntaxToken(m mention) bool {
	return m.text == "token" && byteAt(f.text, m.from-1) == ' ' &&
		syntaxErrors.has(f.text[skipBack(f.text, m.from-1, isLetter):m.from-1])
}

// readValue hides the value of an assignment, in whichever form it has.
func (f *finder) readValue(m mention, a assignment) int {
	text, pos := f.text, a.value
	why := ofName
	if a.isColon() && !a.quoted {
		why = ofSentence
	}
	if !a.quoted && endsOuterString(text[pos:]) {
		return 0
	}
	if value, _, ok := f.quoted(pos); ok {
		return f.hide(value, ofName)
	}
	if value, ok := f.block(m, pos); ok {
		return f.hide(value, ofName)
	}
	if value, ok := f.object(pos); ok {
		return f.hide(value, why)
	}
	if isStructure(text[pos:]) {
		value := f.structure(pos)
		if !a.quoted { // a password can begin with a bracket, as {bcrypt}… does
			value.to = f.word(value.to, "", pairMarks).to
		}
		return f.hide(value, ofName)
	}
	if n := prefixLength(text[pos:], "Bearer ", "Basic "); n > 0 && pos+n < len(text) {
		return f.hide(f.word(pos+n, "", pairMarks), ofName)
	}
	if m.kind == headerName && !a.quoted {
		return f.hide(f.header(pos, !a.isColon()), why)
	}
	stops, marks := "", pairMarks
	if a.quoted {
		stops = ",}]"
	} else if a.isColon() {
		marks = colonMarks
	}
	first := f.word(pos, stops, marks)
	if word := text[first.from:first.to]; isNoValue(word) || !m.exact && isFlag(word) ||
		(word == "YES" || word == "NO") && hasSuffixFold(text[:m.from], "using ") { // as MySQL says
		return 0
	}
	if a.quoted || first.empty() {
		return f.hide(first, why)
	}
	if whole := f.phrase(m, first, marks); whole != first {
		f.hide(first, why) // which may be all of the secret, and stand elsewhere by itself
		return f.hide(whole, why)
	}
	return f.hide(first, why)
}

// endsOuterString reports whether the quote that s begins with ends a JSON string, as in {"prompt":"Password: ","n":1}.
func endsOuterString(s string) bool {
	return prefixLength(s, `","`, `", "`) > 0 || len(s) > 1 && len(s) < 8 && s[0] == '"' && strings.Trim(s[1:], "}]") == ""
}

// isNoValue reports whether a word is a parameter of an SQL statement, or the address of a Java object.
func isNoValue(word string) bool {
	class, address, _ := strings.Cut(word, "@")
	if dot := strings.LastIndexByte(class, '.'); len(address) >= 5 && len(address) <= 8 && all(address, isHex) {
		return dot > 0 && isLower(class[0]) && isUpper(byteAt(class, dot+1)) && strings.Count(class, ".") > 1
	}
	return word == "?" || len(word) == 2 && word[0] == '$' && isDigit(word[1])
}

// readApposition reads a value that follows its name with no sign: PASSWORD 'x', setPassword("x"), password [x1], or
// "the password is x1". Without quotes it must not look like a word of the sentence.
func (f *finder) readApposition(m mention) int {
	text := f.text
	if byteAt(text, m.from-1) == '/' || f.isSyntaxToken(m) { // the end of a path
		return 0
	}
	pos := skip(text, m.to, isBlank)
	pos += prefixLength(text[pos:], "is ", "was ", "to ", "为", "是")
	bracket := byteAt(text, pos)
	if bracket == '(' || bracket == '[' {
		pos++
	}
	if pos == m.to && byteAt(text, pos) < utf8.RuneSelf || endsOuterString(text[pos:]) {
		return 0
	}
	if value, _, ok := f.quoted(pos); ok && byteAt(text, value.from) > ' ' {
		if m.credential || m.password || m.unspaced || bracket == '(' {
			return f.hide(value, ofSentence)
		}
		return 0
	}
	if pos == m.to || !m.credential && !m.password && (m.text != "pin" || !m.exact) || pos == m.to+1 && bracket == '(' {
		return 0
	}
	word := f.word(pos, "", colonMarks)
	value := text[word.from:word.to]
	numbered := m.text != "pin" && !m.password && all(value, isDigit) && len(value) < maxPlainWord // as in "token 1042 expired"
	if len(value) <= maxName && (numbered || !looksRandom(value) || pairLength(text[pos:], true) > 0) {
		return 0
	}
	return f.hide(word, ofSentence)
}

// looksRandom reports whether a word has a digit, and is no count, date, address, path or amount.
func looksRandom(word string) bool {
	word = strings.TrimRight(word, ".")
	if all(word, isDigit) {
		return len(word) >= minRepeat
	}
	unit := word[skip(word, 0, isDigit):]
	return len(word) >= 6 && isAlnum(word[0]) && strings.ContainsAny(word, "0123456789") && !strings.ContainsAny(word, ":/[") &&
		!all(word, func(b byte) bool { return !isLetter(b) }) && (len(unit) > 2 || !all(unit, isLetter)) && !isNoValue(word)
}
