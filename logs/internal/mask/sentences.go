package mask

import (
	"strings"
	"unicode/utf8"
)

// This file distinguishes a secret from the other words of a sentence that
// names it.

// readUnassigned reads a value that follows its name with no sign: PASSWORD
// 'x', setPassword("x"), password [x1], or "the password is x1". An unquoted
// value counts only if it does not look like a word of the sentence.
func (f *finder) readUnassigned(m mention) int {
	text := f.text
	if byteAt(text, m.from-1) == '/' || f.isSyntaxToken(m) { // the end of a path
		return 0
	}
	if m.credential || m.password {
		if next := max(f.readAfterPhrase(m), f.readSetting(m)); next > 0 {
			return next
		}
	}
	pos := skip(text, skipLinkingWords(text, m.to), isBlank)
	if prefixLength(text[pos:], "| ", "...") > 0 { // a table
		pos = skip(text, skipName(text, pos, func(b byte) bool { return b == '|' || b == '.' }), isBlank)
	}
	setOff := pos > m.to && text[m.to:pos] != " " // by more than the space between two words of a sentence
	if setOff && ahead(text, pos, len("from ")) == "from " {
		return f.readChange(pos + len("from "))
	}
	pos += prefixLength(text[pos:], "为", "是")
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
	random := looksRandom(value) || m.password && setOff && isMixed(value)
	if len(value) <= maxName && (numbered || !random || pairLength(text[pos:], true) > 0) {
		return 0
	}
	return f.hide(word, ofSentence)
}

// looksRandom reports whether a word has a digit, and is not a count, a date,
// an address, a path or an amount.
func looksRandom(word string) bool {
	word = strings.TrimRight(word, ".")
	if all(word, isDigit) {
		return len(word) >= minRepeat
	}
	unit := word[skip(word, 0, isDigit):]
	return len(word) >= 6 && isAlnum(word[0]) && strings.ContainsAny(word, "0123456789") && !strings.ContainsAny(word, ":/[") &&
		!all(word, func(b byte) bool { return !isLetter(b) }) && (len(unit) > 2 || !all(unit, isLetter)) && !isNoValue(word)
}

// isMixed reports whether a word, however short, has letters with digits between them.
func isMixed(word string) bool {
	return isLetter(byteAt(word, 0)) && strings.ContainsAny(strings.TrimRight(word, "0123456789."), "0123456789") &&
		!strings.ContainsAny(word, ":/[")
}

var (
	// links are words that can stand between a name and its value.
	linkingWords = vocabularyOf(`is was are has have been will be now provided given supplied specified presented entered used received
		found obtained generated created issued assigned set reset changed updated`)
	// changes are the linking words after which "to" leads to the value.
	changes = vocabularyOf("set reset changed updated")
	// subjects name something other than the secret, as in "password reset for user: kim".
	subjects = vocabularyOf("account client customer email mail login tenant app application job session request")
)

// wordAfter returns the letters that follow one space at pos, and their end.
func wordAfter(text string, pos int) (string, int) {
	if byteAt(text, pos) != ' ' {
		return "", pos
	}
	end := skipName(text, pos+1, isLetter)
	return text[pos+1 : end], end
}

// wordBefore returns the letters that precede one space before pos, and their start.
func wordBefore(text string, pos int) (string, int) {
	if byteAt(text, pos-1) != ' ' {
		return "", pos
	}
	start := skipBack(text, pos-1, func(b byte) bool { return isLetter(b) || b == '\'' })
	return text[start : pos-1], start
}

// skipLinkingWords returns the end of the words, such as "has been set to", that follow a name which ends at pos.
func skipLinkingWords(text string, pos int) int {
	last := "set"
	for range 5 {
		word, end := wordAfter(text, pos)
		if !linkingWords.has(word) && (word != "to" || !changes.has(last)) || !among(byteAt(text, end), " :") {
			break
		}
		last, pos = word, end
	}
	return pos
}

// readChange reads the "x1 to y2" of "password changed from x1 to y2".
func (f *finder) readChange(pos int) int {
	before := f.word(pos, "", noMarks)
	if before.to-before.from <= maxName && ahead(f.text, before.to, len(" to ")) != " to " {
		return 0
	}
	after := f.word(min(before.to+len(" to "), len(f.text)), "", colonMarks)
	if after.to-before.from <= maxName && !looksRandom(f.text[before.from:before.to]) && !looksRandom(f.text[after.from:after.to]) {
		return 0
	}
	return max(f.hide(before, ofSentence), f.hide(after, ofSentence))
}

// readAfterPhrase reads a value whose colon comes some words after its name:
// "API key provided: x", or "a password is generated for root@localhost: x".
func (f *finder) readAfterPhrase(m mention) int {
	text := f.text
	pos := skipLinkingWords(text, m.to)
	if word, end := wordAfter(text, pos); word == "for" || word == "of" {
		for words := 0; words < 3 && byteAt(text, end) == ' '; words++ {
			pos = end + 1
			end = skipName(text, pos, func(b byte) bool { return b > ' ' && !among(b, ":,;=(") })
		}
		if owner := text[pos:end]; subjects.has(owner) || isMetadata(owner) {
			return 0
		}
		pos = skipLinkingWords(text, end)
	}
	if pos == m.to || ahead(text, pos, 2) != ": " {
		return 0
	}
	pos = skip(text, pos+1, isBlank)
	if endsOuterString(text[pos:]) {
		return 0
	}
	if value, _, ok := f.quoted(pos); ok {
		return f.hide(value, ofSentence)
	}
	value := f.word(pos+schemeLength(text[pos:]), "", noMarks)
	if !m.password || !endsLine(text[value.to:]) { // a generated password can end in punctuation
		value = f.word(value.from, "", colonMarks)
		value.to = value.from + len(strings.TrimRight(text[value.from:value.to], "."))
	}
	word := text[value.from:value.to]
	isLast := m.password && endsLine(text[value.to:]) && !isProseWord(word) && !isFlag(word) && !isMeasure(word, false)
	if len(word) > maxName || isLast || looksRandom(word) && pairLength(text[pos:], true) == 0 || isMixed(word) ||
		len(word) > maxPlainWord && all(word, func(b byte) bool { return isNameByte(b) && b != '.' }) && !hasSuffixFold(word, "exception") {
		return f.hide(value, ofSentence)
	}
	return 0
}

// encodings are the words and digits that name a password's encoding in a
// network device's configuration, as in Cisco's "password 7 x".
var encodings = vocabularyOf("0 4 5 6 7 8 9 enc encrypted cipher simple irreversible-cipher plaintext ciphertext sha512")

// readSetting reads a command of a network device: "username kim password 0 x", or "enable secret x".
func (f *finder) readSetting(m mention) int {
	text, pos := f.text, m.to+1
	if !m.password || byteAt(text, m.to) != ' ' {
		return 0
	}
	end := skipName(text, pos, isNameByte)
	encoded := encodings.has(text[pos:end]) && byteAt(text, end) == ' '
	if encoded {
		pos = end + 1
	}
	before := text[max(m.from-maxName, 0):m.from]
	_, user, hasUser := strings.Cut(before, "username ")
	user, rest, _ := strings.Cut(user, " ")
	isCommand := hasUser && !sentenceWords.has(user) && (rest == "" || prefixLength(rest, "privilege ", "algorithm-type ") > 0) ||
		strings.HasSuffix(before, ":enable ") || strings.TrimSpace(before) == "enable"
	if !encoded && !isCommand {
		return 0
	}
	if value, _, ok := f.quoted(pos); ok {
		return f.hide(value, ofName)
	}
	value := f.word(pos, "", pairMarks)
	word := text[value.from:value.to]
	if len(word) <= maxName && (isProseWord(word) || linkingWords.has(word) || metadataWords.has(word) ||
		!isCommand && isPlain(word) && (text[m.to+1] != '0' || !endsLine(text[value.to:]))) {
		return 0
	}
	return f.hide(value, ofSentence)
}

var (
	// causes are words that are common in the cause of an error.
	causes = vocabularyOf(`access already authentication authorization bad base64 be been blank broken call can can't canceled
		cancelled cannot certificate closed connect connection contain contains context could couldn't database deadline decode
		decryption dial doesn't econnrefused econnreset email empty enoent eof etimedout exceeded exception exist exists exit expected fatal field file forbidden found http
		i/o illegal input insufficient internal jwt key length long lookup malformed many match mismatch missing must network
		no not operation parse permission pipe reached read required reset resource response revoked rpc sent service short should
		signature such tcp timed timeout token too unable unauthenticated unauthorized unavailable unexpected unknown
		unreachable unsupported validation value verification warn warning weak`)
	// fetches are verbs for getting a secret. A program that has failed at one has no secret to log.
	fetches = vocabularyOf(`get getting fetch fetching read reading load loading retrieve retrieving obtain obtaining acquire
		acquiring request requesting refresh refreshing renew renewing create creating generate generating issue issuing find
		finding resolve resolving`)
	failures        = vocabularyOf("failed fail failure error unable cannot can't couldn't not")
	sentenceOpeners = vocabularyOf("the this an it you your please")
)

func isProseWord(word string) bool {
	word = strings.TrimRight(word, ".,;:!")
	return causes.has(word) || outcomes.has(word) || sentenceWords.has(word)
}

// failureBefore reports whether the words before a name describe a failure, as
// "failed to store the" does, and whether their verb is one of fetches.
func failureBefore(text string, pos int) (failed, fetched bool) {
	for words := range 6 {
		var word string
		word, pos = wordBefore(text, pos)
		switch {
		case words > 0 && failures.has(word):
			return true, fetched
		case word == "" || word != "to" && sentenceWords.has(word): // "failed to get the page with token: x"
			return false, false
		}
		fetched = fetched || fetches.has(word)
	}
	return false, false
}

// beginsProse reports whether the first two words after a name and a colon
// continue the sentence. A password can consist of plain words, so it needs
// more evidence than a token does.
func (f *finder) beginsProse(m mention, first, second string) bool {
	isCause := causes.has(first) || outcomes.has(first)
	isWords := second != "" && isPlain(first) && (!isDigit(byteAt(first, 0)) || isStatus(first))
	failed, fetched := failureBefore(f.text, m.from)
	switch path, wraps := strings.CutSuffix(first, ":"); {
	case schemes.has(first) && !isProseWord(second) && !isPlain(second):
		return false
	case isCause && (m.unspaced || fetched || isProseWord(second)), isWords && fetched, sentenceWords.has(first) && second == "not":
		return true
	case wraps: // a Go package has wrapped the error, as in "crypto/bcrypt: too short"
		return second != "" && strings.Contains(path, "/") && isPlain(strings.ReplaceAll(path, "/", ""))
	}
	return m.unspaced && isWords && !isDigit(byteAt(first, 0)) && isPlain(second) &&
		(sentenceOpeners.has(first) || failed && !sentenceWords.has(second) && !outcomes.has(second))
}

// readProse reports whether the text at pos, after a name and a colon, is prose
// and not a value, as in "failed to refresh token: connection refused". If so,
// it still hides any word of the prose that looks random.
func (f *finder) readProse(m mention, pos int) bool {
	const marks = `.,;!"`
	line := ahead(f.text, pos, 2*maxName)
	line = line[:skip(line, 0, func(b byte) bool { return b >= ' ' })]
	first, rest, _ := strings.Cut(line, " ")
	second, _, _ := strings.Cut(rest, " ")
	if schemeLength(line) > 0 || !f.beginsProse(m, strings.TrimRight(first, marks), strings.TrimRight(second, marks)) {
		return false
	}
	before := ""
	for word := range strings.SplitSeq(line, " ") {
		if word == "" || startsOtherText(word) || pairLength(word, true) > 0 {
			break
		}
		if looksRandom(word) && !isProseWord(word) && !sentenceWords.has(before) && !subjects.has(before) {
			f.hide(f.upTo(pos+maxAuthority).word(pos, "", colonMarks), ofSentence)
		}
		before, pos = word, pos+len(word)+1
	}
	return true
}
