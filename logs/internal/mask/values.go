package mask

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// quotePairs holds the opening and closing marks of the quotes whose two ends
// differ.
var quotePairs = [...][2]string{{"“", "”"}, {"‘", "’"}, {"「", "」"}, {"『", "』"}, {"【", "】"}, {"《", "》"}, {"«", "»"}}

// quoted returns the span within the quotes that open at pos, and the position
// after them. If the closing quote is missing, the value is the rest of the
// text.
func (f *finder) quoted(pos int) (value span, end int, ok bool) {
	text := f.text
	if _, inString := f.quotes.stringEnd(pos); !inString {
		if closing, opens := f.quotes.stringEnd(pos + 1); opens && closing < len(text) {
			return span{pos + 1, closing}, closing + 1, true
		}
	}
	pos += stringPrefixLength(text[pos:])
	switch quote := byteAt(text, pos); {
	case quote == '"' && strings.HasPrefix(text[pos:], `""`) && strings.HasSuffix(text[:skipBack(text, pos, isBlank)], `"":`) && !among(byteAt(text, pos+2), ",}"): // JSON in a CSV value
		value = span{pos + 2, pos + 2 + lengthTo(text[pos+2:], `""`)}
		return value, min(value.to+2, len(text)), true
	case isQuote(quote):
		value = span{pos + 1, pos + 1 + quotedLength(text[pos+1:], quote)}
		return value, min(value.to+1, len(text)), true
	case quote >= utf8.RuneSelf:
		for _, pair := range quotePairs {
			if rest, ok := strings.CutPrefix(text[pos:], pair[0]); ok {
				value = span{pos + len(pair[0]), pos + len(pair[0]) + lengthTo(rest, pair[1])}
				return value, min(value.to+len(pair[1]), len(text)), true
			}
		}
	}
	return span{}, pos, false
}

// stringPrefixLength returns the length of what a language puts before a string's quote: the b of Python's b'x', or
// PHP's string(1) and s:1:.
func stringPrefixLength(s string) int {
	if among(byteAt(s, 0), "burNE") && isQuote(byteAt(s, 1)) && !endsWord(s[2:], " \r\n,)]}") {
		return 1
	}
	start := skipName(s, 0, isSpace)
	if byteAt(s, start) != 's' {
		return 0
	}
	for _, form := range [...][2]string{{"string(", `) "`}, {"s:", `:"`}} {
		if strings.HasPrefix(s[start:], form[0]) {
			if end := skipName(s, start+len(form[0]), isDigit); strings.HasPrefix(s[end:], form[1]) {
				return end + len(form[1]) - 1
			}
		}
	}
	return 0
}

// annotationLength returns the length of the type that Go's spew puts before a value, such as "(string) (len=4) ".
func annotationLength(s string) int {
	if byteAt(s, 0) != '(' {
		return 0
	}
	head := s[:skipName(s, 0, func(b byte) bool { return isNameByte(b) || among(b, "()[]* =") })]
	if strings.Contains(head, "(len=") && strings.HasSuffix(head, ") ") && among(byteAt(s, len(head)), `"{\`) {
		return len(head)
	}
	return prefixLength(s, "(string) ", "(int) ", "(int64) ")
}

// quotedLength returns the position of the closing quote in s, or len(s). A
// doubled quote, as in SQL, does not close the string. Nor does a quote before
// a letter or a digit, because many programs escape nothing.
func quotedLength(s string, quote byte) int {
	for i := 0; i < len(s); i++ {
		switch next := byteAt(s, i+1); {
		case s[i] == '\\', s[i] == quote && next == quote && !endsWord(s[i+2:], "\t\r\n"):
			i++
		case s[i] == quote && !isAlnum(next):
			return i
		}
	}
	return len(s)
}

func endsWord(s, ends string) bool { return s == "" || among(s[0], ends) }

// structure returns the object or the list that begins at pos.
func (f *finder) structure(pos int) span {
	if _, inString := f.quotes.stringEnd(pos); len(f.quotes) > 0 && !inString {
		return span{pos, f.quotes.structureEnd(f.text, pos)}
	}
	return span{pos, pos + structureLength(f.text[pos:])}
}

// structureLength returns the length of the bracketed text that s begins with,
// such as a JSON object, or len(s) if the bracket is not closed.
func structureLength(s string) int {
	opening, closing := "{[", "}]"
	if s[0] == '(' {
		opening, closing = "(", ")"
	}
	for i, depth := 0, 0; i < len(s); i++ {
		switch b := s[i]; {
		case b == '\\': // the structure is within a string, and a later layer will show it
			i++
		case b == '"' || b == '\'' && among(s[i-1], "([{ ,:="):
			i += 1 + quotedLength(s[i+1:], b)
		case among(b, opening):
			depth++
		case among(b, closing):
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}

// maxObject is the length of the longest object whose members are examined. A
// longer object is hidden whatever it holds.
const maxObject = 512

// object reads a value such as Some(x), Optional[x] or Secret{value=x}. The span is empty if it only describes a secret.
func (f *finder) object(pos int) (span, bool) {
	text := f.text
	if ahead(text, pos, 3) == "[C@" || ahead(text, pos, 3) == "[B@" { // the address of a Java array
		return span{}, skip(text, pos+3, isHex) >= pos+8
	}
	open := skipName(text, pos, func(b byte) bool { return isNameByte(b) || b == '$' })
	if ahead(text, open, 2) == " {" {
		open++
	}
	if !isLetter(byteAt(text, pos)) || !among(byteAt(text, open), "([{") {
		return span{}, false
	}
	end := open + structureLength(ahead(text, open, maxObject))
	if end == open+maxObject {
		return span{pos, open + structureLength(text[open:])}, true
	}
	if !among(text[end-1], ")]}") || f.word(end, "", colonMarks).to > end {
		return span{}, false
	}
	inner := span{open + 1, end - 1}
	if isUpper(text[pos]) && isDescription(text[inner.from:inner.to]) {
		return span{}, true
	}
	if value, _, ok := f.quoted(inner.from); ok && value.to < end {
		inner = value
	}
	f.noteForms(text[inner.from:inner.to], ofSentence)
	return span{pos, end}, true
}

// isDescription reports whether the text within an object holds only metadata:
// members such as a kind and an expiry, or Android's form of an address
// followed by the object that the token refers to.
func isDescription(inner string) bool {
	if n := skip(inner, 0, isHex); n >= 5 && n <= 8 && byteAt(inner, n) == ' ' {
		return strings.Contains(inner, "{")
	}
	for member := range strings.SplitSeq(inner, ",") {
		member = strings.TrimSpace(member)
		n := strings.IndexAny(member, ":=")
		if n < 0 || !isMetadata(member[:n]) || strings.Contains(strings.TrimSpace(member[n+1:]), " ") {
			return false
		}
	}
	return true
}

// block reads a value of several lines: a key in PEM, or a block of YAML.
func (f *finder) block(m mention, pos int) (span, bool) {
	text := f.text
	if strings.HasPrefix(text[pos:], "-----BEGIN ") {
		end := min(pos+lengthTo(text[pos:], "-----END ")+len("-----END "), len(text))
		return span{pos, min(end+lengthTo(text[end:], "-----")+len("-----"), len(text))}, true
	}
	end := skipName(text, pos+1, func(b byte) bool { return among(b, "+-\r") })
	if !among(byteAt(text, pos), "|>") || byteAt(text, end) != '\n' {
		return span{}, false
	}
	depth := m.from - skipBack(text, m.from, isBlank)
	for end < len(text) && skip(text, end+1, isBlank)-(end+1) > depth {
		end += 1 + lengthTo(text[end+1:], "\n")
	}
	return span{pos, end}, true
}

// A markSet says what punctuation can end a value that has no quotes.
type markSet uint8

const (
	noMarks    markSet = iota
	pairMarks          // punctuation before name=value, or at the end of a phrase
	colonMarks         // also punctuation before name:value
)

// word returns the unquoted value at pos, up to white space or any of the
// stops. A password can hold any punctuation, so a punctuation mark ends the
// value only where the text after the mark does not look like more of the
// value.
func (f *finder) word(pos int, stops string, marks markSet) span {
	text := f.text
	i, open := pos+f.placeholderLength(text[pos:]), 0
	for ; i < len(text); i++ {
		b, rest := text[i], text[i:]
		if f.separator != "" && b == f.separator[0] && strings.HasPrefix(rest, f.separator) {
			break
		}
		if isAlnum(b) {
			continue
		}
		if open > 0 && (b == ')' || b == '>') { // the value's own bracket
			open--
			continue
		}
		if b <= ' ' || among(b, stops) || marks != noMarks && endsValue(rest, marks) {
			break
		}
		// A quote that is escaped may open the value, which a later layer will show.
		if n := prefixLength(rest, `"`, `\"`, `\x22`, "&quot;", "&#34;"); n > 0 && (i == pos && n > 1 || !isAlnum(byteAt(rest, n))) {
			break
		}
		if strings.HasPrefix(rest, `\\`) {
			i++
		} else if b == '(' || b == '<' {
			open++
		}
	}
	return span{pos, i}
}

// endsValue reports whether s begins with punctuation that is followed by the
// end of a phrase, or by another pair.
func endsValue(s string, marks markSet) bool {
	if s[0] >= utf8.RuneSelf {
		r, size := utf8.DecodeRuneInString(s)
		return unicode.IsSpace(r) || strings.ContainsRune("，；。、！？（）】」”｜", r) &&
			(!isAlnum(byteAt(s, size)) || pairLength(s[size:], true) > 0)
	}
	if prefixLength(s, "</", "&lt;/", "/>") > 0 {
		return true
	}
	if n := prefixLength(s, `\n`, `\r`, `\t`); n > 0 && isLower(s[1]) {
		return pairLength(s[n:], true) > 0 || prefixLength(s[n:], `\n`, `\t`) > 0
	}
	n := skipName(s, 0, func(b byte) bool { return among(b, ")}]>'") })
	if n > 0 && byteAt(s, n) == '.' && byteAt(s, n+1) <= ' ' {
		return true
	}
	n += prefixLength(s[n:], "&amp;", "&", ",", ";", "|")
	if n == 0 {
		return false
	}
	rest := s[n:]
	if byteAt(rest, 0) <= ' ' || rest[0] == '"' || isUnspaced(firstRune(rest)) || prefixLength(rest, `\"`, "，", "。") > 0 {
		return true
	}
	for words := 1; s[n-1] == ';' && words < 3; words++ { // a connection string's name has spaces: ;User Id=sa
		if end := skipName(rest, 0, isLetter); end > 0 && byteAt(rest, end) == ' ' {
			rest = rest[end+1:]
		}
	}
	// Here "name=" counts even with no value after it. It cannot be the end of
	// base64, which has none of this punctuation.
	return pairLength(rest, marks == colonMarks) > 0 || skipName(rest, 0, isNameByte) > 0 && byteAt(rest, skipName(rest, 0, isNameByte)) == '='
}

// pairLength returns the length of the name and the sign that s begins with, or 0 if it does not begin with a pair.
func pairLength(s string, colon bool) int {
	n := 0
	for n < maxName {
		r, size := utf8.DecodeRuneInString(s[n:])
		if !unicode.IsLetter(r) && r != '_' && r != '@' && (n == 0 || r >= utf8.RuneSelf || !isNameByte(byte(r)) && r != '[' && r != ']') {
			break
		}
		n += size
	}
	if n == 0 {
		return 0
	}
	sign := prefixLength(s[n:], "=", "＝", "：", " = ", " => ", " -> ")
	if colon && sign == 0 {
		sign = prefixLength(s[n:], ":", " : ")
	}
	// In base64, "=" is followed by another or by the end.
	if sign == 0 || s[n] == '=' && (byteAt(s, n+1) == '=' || byteAt(s, n+1) <= ' ' && n > maxPlainWord) {
		return 0
	}
	return n + sign
}

var (
	// outcomes are words that say what became of a value.
	outcomes = vocabularyOf(`failed fails succeeded rejected accepted denied refused expired invalid incorrect wrong
		retrying ok success failure error`)
	// sentenceWords are words with which a sentence continues after a value.
	sentenceWords = vocabularyOf(`from for at in on by to with via and or but of as is was were has had does did not then
		when while using after because where limit user username order status host port ip id request login code result
		session account client server took done`)
)

// maxPhrase is the number of words in the longest value without quotes.
const maxPhrase = 32

// phrase extends the first word of an unquoted value over the following words
// that may belong to it. It never takes the next pair. In a list, where
// punctuation ends the value, it takes every word up to the punctuation.
// Elsewhere it stops at a word that seems to continue the sentence.
func (f *finder) phrase(m mention, first span, marks markSet) span {
	text := f.text
	if f.inPlaceholder(text, first) || startsCommand(text, m.span, first.to) {
		return first
	}
	var (
		listed  = isListed(text, m.from)
		inQuery = among(byteAt(text, m.from-1), "?&")
		plain   = isPlain(text[first.from:first.to]) && !isDigit(text[first.from]) // so far the value reads like a phrase
		digits  = isDigitGroup(strings.TrimPrefix(text[first.from:first.to], "+"))
		open    = !inQuery && !isOption(text, m.span) && (m.password || plain && !m.unspaced) // the next word may belong to the value
		value   = first
		last    = first
	)
	for range maxPhrase {
		if byteAt(text, last.to) != ' ' {
			if listed && !m.unspaced && last.to < len(text) && among(text[last.to], ",;&)}]|") {
				return span{first.from, last.to}
			}
			break
		}
		next := f.word(last.to+1, "", marks)
		word := text[next.from:next.to]
		if word == "" || f.separator == " " || pairLength(text[next.from:], true) > 0 || startsOtherText(word) {
			break
		}
		after := ahead(text, next.to+1, maxName)
		after = after[:lengthTo(after, " ")]
		digits = digits && isDigitGroup(word)
		if methods.has(word) && byteAt(after, 0) == '/' || isMeasure(word, plain) || isDigitGroup(word) && isMeasure(after, false) ||
			!digits && isStatus(word) && (!plain || isDigitGroup(after) || after == "OK") {
			break
		}
		sentenceContinues := outcomes.has(strings.TrimRight(word, ".!")) || !plain && isUnspaced(firstRune(word)) ||
			sentenceWords.has(word) && (!plain || strings.ContainsAny(after, "0123456789=:"))
		open = open && !sentenceContinues
		if last == first && plain && !inQuery && isCredential(text[first.from:first.to], word) {
			f.noteForms(word, ofName)
			value.to = next.to
		} else if open || digits && !inQuery {
			value.to = next.to
		} else if !listed {
			break
		}
		plain, last = plain && isPlain(word), next
	}
	return value
}

// isListed reports whether the name that begins at pos is an item of a list or
// a map.
func isListed(text string, pos int) bool {
	return among(byteAt(text, skipBack(text, pos, isBlank)-1), ",;&({[|")
}

var schemes = vocabularyOf("token jwt oauth apikey api-key key bot ssws splunk dpop negotiate ntlm")

// isCredential reports whether word is the secret and the plain word before it
// is only the scheme, as in "Token 9f2c41".
func isCredential(before, word string) bool {
	return isUpper(before[0]) && looksRandom(word) || schemes.has(before) && !isProseWord(word)
}

var methods = vocabularyOf("get head post put patch delete options")

var units = vocabularyOf("ms us µs μs ns sec secs kb mb gb kib mib bytes")

// isMeasure reports whether a word is a duration or a size, such as 12ms. Among plain words, "80s" is not.
func isMeasure(word string, amongWords bool) bool {
	word = strings.TrimRight(word, ".,;)")
	n := skip(word, 0, func(b byte) bool { return isDigit(b) || b == '.' })
	return n > 0 && (units.has(word[n:]) || (word[n:] == "s" || word[n:] == "B") && (!amongWords || strings.Contains(word, ".")))
}

// isStatus reports whether a word is a status code of HTTP.
func isStatus(word string) bool {
	return len(word) == 3 && all(word, isDigit) && among(word[0], "2345") && word[1] <= '2'
}

func isDigitGroup(word string) bool { return word != "" && len(word) <= 6 && all(word, isDigit) }

// startsOtherText reports whether a word is an option, a bracket, a path, an address, a time or a protocol.
func startsOtherText(word string) bool {
	return among(word[0], "-([{<>|/'\"\\") || strings.HasPrefix(word, "HTTP/") ||
		isDigit(word[0]) && strings.Count(word, ".")+strings.Count(word, ":")+strings.Count(word, "-") > 1
}
