package mask

import "strings"

// This file distinguishes telephone and card numbers from digits that fit their
// patterns by chance.

var (
	// personalLabels are labels for a number that belongs to a person.
	personalLabels = vocabularyOf("tel phone mobile mob cell fax sms call card cc pan visa id sfz no user")
	// idLabels are labels for a number that is only an id, with or without one of
	// idSuffixes.
	idLabels = vocabularyOf(`order ord trade invoice tracking shipment transaction txn tx trace span block blk seq sequence
		serial offset size bytes length timestamp ts nanos duration elapsed checksum`)
	// idOwners label an id only with a suffix: a request can hold a telephone
	// number, but a request_id is not one.
	idOwners   = vocabularyOf("request req message msg event job task session payment product item correlation")
	idSuffixes = vocabularyOf("id no num number nr sn")
)

// isInLongerID reports whether the letters and digits around a number make it
// part of a longer id. A plain word before or after the number, as in
// tel13800138000, does not.
func isInLongerID(text string, s span) bool {
	before, after := text[skipBack(text, s.from, isAlnum):s.from], text[s.to:skipName(text, s.to, isAlnum)]
	switch rest := before + after; {
	case rest == "", !isDigit(text[s.from]), after == "" && personalLabels.has(before):
		return false
	case before == "" && prefixLength(after, "x", "ext") > 0 && len(after) <= 8: // an extension
		return false
	default:
		return before != "" && (after != "" || all(before, isUpper)) || all(rest, isHex) || !all(rest, isLetter)
	}
}

// isInLongerNumber reports whether a number is a part of a decimal, a negative number, a version or a date.
func isInLongerNumber(text string, s span, ungrouped bool) bool {
	before, after := byteAt(text, s.from-1), byteAt(text, s.to)
	joinedBefore, joinedAfter := isDigit(byteAt(text, s.from-2)), isDigit(byteAt(text, s.to+1))
	if !isDigit(text[s.from]) {
		return false
	}
	if ungrouped {
		whole := ahead(text, s.to, 2) == ".0" && !isDigit(byteAt(text, s.to+2)) // a spreadsheet has added ".0"
		return before == '.' && joinedBefore || after == '.' && joinedAfter && !whole ||
			before == '-' && among(byteAt(text, s.from-2), "=:_")
	}
	// The digits before the groups may be a country code, and the digits after a
	// card's groups may be its expiry date.
	code := text[skipBack(text, max(s.from-1, 0), isAlnum):max(s.from-1, 0)]
	return among(before, ".-") && joinedBefore && code != "1" && code != "86" && code != "0086" && len(code) <= minDistinct &&
		!all(code, func(b byte) bool { return b == '0' }) && byteAt(text, s.from-len(code)-2) != '-' ||
		after == '.' && joinedAfter
}

// isInSeries reports whether a card's groups of four digits are part of a
// longer series, such as a row of readings. One extra group does not count,
// since it may be a year or an expiry date, and nor do four, which may be
// another card.
func isInSeries(text string, s span) bool {
	separator, more := text[s.from+4], 0
	for pos := s.from - 5; more < 16 && pos >= 0 && text[pos+4] == separator && skipBack(text, pos+4, isAlnum) == pos &&
		all(text[pos:pos+4], isDigit); pos -= 5 {
		more++
	}
	for pos := s.to; more < 16 && byteAt(text, pos) == separator && skipName(text, pos+1, isDigit) == pos+5; pos += 5 {
		more++
	}
	return more%4 > 1
}

// isLabelledAsID reports whether a number is labelled as an id: by the name
// before it, or by the field's name if the number is the field's whole value.
func isLabelledAsID(text string, s span, field string) bool {
	name := text[:skipBack(text, s.from, func(b byte) bool { return among(b, " \"':=#_-") })]
	if s.to-s.from == len(text) {
		name = field
	}
	name = strings.TrimSuffix(name, "：")
	for _, label := range [...]string{"订单", "单号", "订单编号", "流水号", "交易号"} {
		if strings.HasSuffix(name, label) {
			return true
		}
	}
	name, word := cutLastWord(name)
	if idSuffixes.has(word) {
		_, word = cutLastWord(strings.TrimRight(name, "_-. "))
		return idLabels.has(word) || idOwners.has(word)
	}
	stem := word[:max(len(word)-2, 0)] // orderid
	return idLabels.has(word) || idSuffixes.has(word[len(stem):]) && (idLabels.has(stem) || idOwners.has(stem))
}

// cutLastWord splits a name such as order_no or traceId before its last word.
func cutLastWord(name string) (rest, word string) {
	start := len(name)
	for limit := skipBack(name, start, isLetter); start > limit; {
		start--
		if isWordEdge(name, start) {
			break
		}
	}
	return name[:start], name[start:]
}
