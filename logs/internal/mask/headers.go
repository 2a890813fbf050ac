package mask

import "strings"

// This file reads the HTTP headers whose values have spaces, such as Authorization and Cookie.

// schemeLength returns the length of the "Bearer " or "Basic " that s begins
// with, or 0. The scheme is not hidden.
func schemeLength(s string) int { return prefixLength(s, "Bearer ", "Basic ") }

// readHeaderList hides what is in the brackets of Authorization:[Bearer x], as Go and Java print a map of headers. The
// brackets stay, to show where the header ends when the record is masked again.
func (f *finder) readHeaderList(list span) int {
	inner := span{list.from + 1, list.to - 1}
	f.noteForms(f.text[inner.from+schemeLength(f.text[inner.from:inner.to]):inner.to], ofName)
	f.hide(inner, ofName)
	return list.to
}

// header returns the value of an HTTP header: the rest of the line, or of the
// quoted text or the map that the header stands in. Quotes that follow a "="
// belong to the value, as in Digest response="…". If the header is written as
// name=value, the value ends before the next pair that is separated by only a
// space.
func (f *finder) header(m mention, a assignment) span {
	text, pos := f.text, a.value
	listed, inMap, depth, hasPairs := isListed(text, m.from), isInBrackets(text, m.from), 0, false
	for i := pos + f.placeholderLength(text[pos:]); i < len(text); i++ {
		switch rest := text[i:]; {
		case strings.HasPrefix(rest, `="`):
			i, hasPairs = i+2+quotedLength(rest[2:], '"'), true
		case among(rest[0], "\r\n\"\\"), // if the value continues past an escape, a later layer shows that
			rest[0] == '\'' && endsWord(rest[1:], " \r\n"),
			f.separator != "" && strings.HasPrefix(rest, f.separator),
			among(rest[0], "]}") && inMap && depth == 0 && endsWord(rest[1:], " \r\n,]})"),
			strings.HasPrefix(rest, ", ") && listed && (startsHeader(rest[2:], a.sign) || !hasPairs && pairLength(rest[2:], true) > 0),
			rest[0] == ' ' && !among(text[i-1], ";,") && (startsHeader(rest[1:], a.sign) ||
				!a.isColon() && !hasSuffixFold(text[:i], "digest") && pairLength(rest[1:], false) > 0):
			return span{pos, i}
		case rest[0] == '=':
			hasPairs = true
		case among(rest[0], "[{"):
			depth++
		case among(rest[0], "]}"):
			depth = max(depth-1, 0)
		}
	}
	return span{pos, len(text)}
}

// isInBrackets reports whether a list or a map that opened shortly before pos
// is still open.
func isInBrackets(text string, pos int) bool {
	before := text[max(pos-maxTag, 0):pos]
	return strings.Count(before, "[")+strings.Count(before, "{") > strings.Count(before, "]")+strings.Count(before, "}")
}

// readCookieObject reads <Cookie sid=x for h/> and Cookie(name='sid', value='x').
func (f *finder) readCookieObject(m mention) int {
	text, rest := f.text, ahead(f.text, m.to, maxTag)
	n := pairLength(ahead(rest, 1, maxTag), false)
	if n > 0 && rest[0] == ' ' && byteAt(text, m.from-1) == '<' && !hasPrefixFold(rest, " name=") {
		return f.hide(f.word(m.to+1+n, "", pairMarks), ofName)
	}
	if !among(byteAt(rest, 0), "({[") {
		return 0
	}
	n = strings.Index(rest[:structureLength(rest)], "value=")
	if n < 0 {
		return 0
	}
	value, _ := f.memberValue(span{m.to + n, m.to + n + 1})
	return f.hide(value, ofName)
}

var otherHeaders = vocabularyOf(`accept authorization cache-control connection cookie date host origin pragma referer server
	set-cookie traceparent transfer-encoding upgrade user-agent vary via`)

// startsHeader reports whether s begins with the name of a usual header and a sign.
func startsHeader(s, sign string) bool {
	n := skipName(s, 0, isNameByte)
	return strings.HasPrefix(s[n:], sign) && (otherHeaders.has(s[:n]) || prefixLength(s, "x-", "accept-", "content-", "sec-", "if-") > 0)
}
