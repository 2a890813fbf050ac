package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fileTypes holds the extensions of files and systemd units. A name such as
// logo@2x.png is not an e-mail address.
var fileTypes = vocabularyOf("png jpg jpeg gif svg webp css js json jar tgz service socket slice scope timer")

func findEmails(spans []span, l *layer) []span {
	text := l.text
	for at := 0; ; at++ {
		n := strings.IndexByte(text[at:], '@')
		if n < 0 {
			return spans
		}
		at += n
		if _, isHost := slices.BinarySearch(l.hosts, at); isHost {
			continue
		}
		from, to := mailboxStart(text, at), domainEnd(text, at+1)
		if n := stringPrefixLength(text[from:at]); n > 0 && byteAt(text, to) == '\'' { // b'ann@example.com'
			from += n + 1
		}
		if from < at && to > at+1 {
			spans = append(spans, span{from, to})
		}
	}
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

// mailboxStart returns the start of an address's local part, given the position
// of its "@". Chinese text puts no space before an address, so Chinese
// characters belong to the address only if they run up to the "@".
func mailboxStart(text string, at int) int {
	if byteAt(text, at-1) == '"' { // "ann lee"@example.com
		if open := skipBack(text, at-1, func(b byte) bool { return b != '"' }); byteAt(text, open-1) == '"' && open < at-1 && isAlnum(text[open]) {
			return open - 1
		}
	}
	from, unspaced := at, true
	for {
		r, size := utf8.DecodeLastRuneInString(text[:from])
		before, _ := utf8.DecodeLastRuneInString(text[:from-size])
		switch {
		case isUnspaced(r) && !unspaced:
			return from
		case r == '%' && from+2 <= at && all(text[from:from+2], isHex): // the next layer shows whether the escaped byte belongs to it
			return from + 2
		case r == '\\' && from+5 <= at && text[from] == 'u' && all(text[from+1:from+5], isHex):
			return from + 5
		case isWordRune(r), strings.ContainsRune("._%+-", r), (r == '\'' || r == '’') && from < at && unicode.IsLetter(before):
			from, unspaced = from-size, unspaced && isUnspaced(r)
		default:
			return from
		}
	}
}

// domainEnd returns the end of the domain that begins at pos, or 0 if there is
// none. The domain ends with its last label that begins with two letters, which
// must not be its first label.
func domainEnd(text string, pos int) (end int) {
	last := ""
	for first := true; ; first = false {
		start, unspaced := pos, isUnspaced(firstRune(text[pos:]))
		for {
			r, size := utf8.DecodeRuneInString(text[pos:])
			if !isWordRune(r) && r != '-' || !first && !unspaced && isUnspaced(r) {
				break
			}
			pos += size
		}
		label := strings.TrimRight(text[start:pos], "-")
		r, size := utf8.DecodeRuneInString(label)
		second := firstRune(label[size:])
		// After an address in Latin letters, ".请查收" is the next sentence.
		if !first && unicode.IsLetter(r) && isWordRune(second) && !unicode.IsDigit(second) && (end == 0 || !unspaced) {
			end, last = start+len(label), label
		}
		if label == "" || byteAt(text, pos) != '.' {
			break
		}
		pos++
	}
	if fileTypes.has(last) {
		return 0
	}
	return end
}
