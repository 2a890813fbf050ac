package mask

import (
	"strings"
	"unicode/utf8"
)

// A finder finds the values that have a sensitive name, in one layer.
type finder struct {
	*Masker
	layer    *layer
	text     string // the layer's text, cut where the present value must end
	quotes   quoteIndex
	unclosed int // how many XML elements had no end tag
	rowsEnd  int // the position after the last row of SQL that was read
	linesEnd int // the position after the last line of YAML that was read

	parameters []int // the positions of the SQL parameters, such as "?", that stand for secrets
}

// A mention is an occurrence of a sensitive name, together with the other words
// of the identifier that it is in.
type mention struct {
	*name
	span          // the whole identifier, such as "--db-password"
	exact    bool // the identifier has no other words
	relation relation
}

// findNamed notes the values that follow a sensitive name or a marker in the
// last of the layers.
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
		next, second := pos+1, uint32(1)<<(byteAt(folded, pos+1)&31)
		for _, n := range x.byFirst[folded[pos]] {
			if n.secondBytes&second == 0 {
				continue
			}
			if end := n.match(l.text, folded, pos); end > 0 {
				f.text, f.quotes = l.text, quoteIndexOf(layers)
				next = max(next, f.read(n, span{pos, end}))
			}
		}
		pos = x.next(folded, next)
	}
	f.readParameters()
	*f = finder{}
}

// hide notes a value as a secret, and returns the position at which the search
// resumes.
func (f *finder) hide(value span, reason evidence) int {
	if value.empty() {
		return 0
	}
	if !f.inPlaceholder(f.text, value) {
		f.layer.known = append(f.layer.known, value)
		f.noteSecret(f.text[value.from:value.to], reason)
	}
	return value.to
}

// read hides the value of the name at the span. Like the other read methods, it
// returns the position at which the search resumes, or 0 if there is no value.
func (f *finder) read(n *name, at span) int {
	if n.kind == marker {
		f.limitToString(at.to, false)
		return n.read(f, at)
	}
	if n.isPluralAt(f.text, at.to) {
		f.limitToString(at.to+1, true)
		return f.readPlural(mention{n, span{skipBack(f.text, at.from, isNameByte), at.to + 1}, false, same})
	}
	end, rel := n.suffix(f.text, at.to)
	if rel == unrelated {
		return 0
	}
	f.limitToString(end, true)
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
		// pass=3 is a count, and proxy_pass=http://h an address.
		if value := f.text[end+1 : skipName(f.text, end+1, isAlnum)]; n.text == "pass" &&
			(len(value) < minRepeat && value != "" && all(value, isDigit) || isFlag(value) || hasPrefixFold(f.text[end+1+len(value):], "://")) {
			return 0
		}
	}
	if next := f.readElement(m); next > 0 {
		return next
	}
	if next := f.readRejected(m); next > 0 {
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
	if n.text == "cookie" {
		if next := f.readCookieObject(m); next > 0 {
			return next
		}
	}
	return f.readUnassigned(m)
}

// limitToString cuts f.text at the end of the JSON string, if any, that holds
// the name which ends at pos. If member is set and the name ends its string,
// the text is not cut, because the name may be a member's, whose value is
// outside the string.
func (f *finder) limitToString(pos int, member bool) {
	if end, inString := f.quotes.stringEnd(pos); inString && (!member || end > pos && f.text[pos:end] != "]") {
		f.text = f.text[:end]
	}
}

// upTo returns a copy of the finder whose text ends at end or before, so that a look-ahead reads a bounded number of
// bytes.
func (f *finder) upTo(end int) *finder {
	bounded := *f
	bounded.text = ahead(f.text, 0, end)
	return &bounded
}

// readPlural reads the value of a plural name such as "tokens", which is often
// only a count or the rest of a sentence.
func (f *finder) readPlural(m mention) int {
	a, ok := f.assignmentAt(m.to)
	if !ok || f.placeholderLength(f.text[a.value:]) > 0 {
		return 0
	}
	pos := a.value + annotationLength(f.text[a.value:])
	if isCollection(f.text[pos:]) {
		return f.hide(f.structure(pos), ofSentence)
	}
	near := f.upTo(pos + maxName) // enough to tell what kind of value it is
	value, _, quoted := near.quoted(pos)
	if !quoted {
		value = near.word(pos, ",}]", pairMarks)
	}
	word := f.text[value.from:value.to]
	if isStructure(f.text[pos:]) || word != "" && (!m.holdsSecrets(word) || !quoted && a.isColon() && isPlain(word)) {
		return 0
	}
	next, _ := f.readAssignment(m)
	return next
}

// holdsSecrets reports whether the value of the name's plural can be secret,
// and is not just a count, a state or a path.
func (n *name) holdsSecrets(value string) bool {
	if value == "" || isStructure(value) {
		return isCollection(value)
	}
	number := skip(value, 0, func(b byte) bool { return isDigit(b) || among(b, ".,/%+-~") })
	isCount := number > 0 && len(value) <= number+2 && (!n.password || len(value) < minRepeat)
	return !isCount && !isFlag(value) && !metadataWords.has(value) && !isProseWord(value) && value[0] != '/'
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

// An assignment describes the sign, such as "=" or ":", between a name and its
// value.
type assignment struct {
	sign   string
	quoted bool // the name is in quotes
	spaced bool // there is space before the sign
	value  int  // the position after the sign and any space that follows it
}

// assignmentAt reads the closing quotes or brackets and the sign after a name
// that ends at pos. ok is false if there is no sign.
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

// readAssignment reads name=value, name: value and similar forms, and reports
// whether a sign follows the name.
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
	text, pos := f.text, a.value+annotationLength(f.text[a.value:])
	reason := ofName
	if a.isColon() && !a.quoted {
		reason = ofSentence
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
	if a.isColon() && !a.quoted && endsLine(text[pos:]) {
		f.readLinesBelow(m, pos)
		return 0
	}
	if a.isColon() && isBlank(text[pos-1]) && f.readProse(m, pos) {
		return 0
	}
	if value, ok := f.object(pos); ok {
		return f.hide(value, reason)
	}
	if isStructure(text[pos:]) {
		value := f.structure(pos)
		if !a.quoted { // a password can begin with a bracket, as {bcrypt}… does
			value.to = f.word(value.to, "", pairMarks).to
		}
		if m.kind == headerName && !a.quoted && text[pos] == '[' && text[value.to-1] == ']' {
			return f.readHeaderList(value)
		}
		return f.hide(value, ofName)
	}
	if n := schemeLength(text[pos:]); n > 0 && pos+n < len(text) {
		return f.hide(f.word(pos+n, "", pairMarks), ofName)
	}
	if m.kind == headerName && !a.quoted {
		return f.hide(f.header(m, a), reason)
	}
	stops, marks := "", pairMarks
	if a.quoted {
		stops = ",}]"
	} else if a.isColon() {
		marks = colonMarks
	}
	first := f.word(pos, stops, marks)
	if n := parameterLength(text[pos:]); n > 0 &&
		(pos+n == first.to || among(text[pos+n], `)]'"\`) && endsWord(text[pos+n+1:], " \r\n,;)]n")) {
		f.parameters = append(f.parameters, pos)
		return 0
	}
	if word := text[first.from:first.to]; isNoValue(word) || !m.exact && isFlag(word) ||
		(word == "YES" || word == "NO") && hasSuffixFold(text[:m.from], "using ") { // MySQL's "using password: YES"
		return 0
	}
	if a.quoted || first.empty() {
		return f.hide(first, reason)
	}
	if whole := f.phrase(m, first, marks); whole != first {
		f.hide(first, reason) // the first word may be the whole secret, and occur elsewhere by itself
		return f.hide(whole, reason)
	}
	return f.hide(first, reason)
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
	return isParameter(word)
}
