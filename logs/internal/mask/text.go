package mask

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// byteAt returns s[i], or 0 outside s.
func byteAt(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func isDigit(b byte) bool           { return '0' <= b && b <= '9' }
func isUpper(b byte) bool           { return 'A' <= b && b <= 'Z' }
func isLower(b byte) bool           { return 'a' <= b && b <= 'z' }
func isLetter(b byte) bool          { return isLower(b | 0x20) }
func isAlnum(b byte) bool           { return isDigit(b) || isLetter(b) }
func isHex(b byte) bool             { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'f' }
func isBlank(b byte) bool           { return b == ' ' || b == '\t' }
func isSpace(b byte) bool           { return isBlank(b) || b == '\r' || b == '\n' }
func isQuote(b byte) bool           { return b == '"' || b == '\'' || b == '`' }
func isJoiner(b byte) bool          { return b == '_' || b == '-' || b == '.' }
func isNameByte(b byte) bool        { return isAlnum(b) || isJoiner(b) }
func among(b byte, set string) bool { return strings.IndexByte(set, b) >= 0 }

// isUnspaced reports whether r is of a script that puts no space between its words.
func isUnspaced(r rune) bool {
	return r >= 0xe00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

func firstRune(s string) rune {
	r, _ := utf8.DecodeRuneInString(s)
	return r
}

// maxName is the greatest length of a name, a tag or a label.
const maxName = 96

// skip returns the position of the first byte from pos on that is not of the
// class.
func skip(s string, pos int, class func(byte) bool) int {
	for pos < len(s) && class(s[pos]) {
		pos++
	}
	return pos
}

// skipName is like skip, but skips at most maxName bytes.
func skipName(s string, pos int, class func(byte) bool) int {
	return skip(s[:min(len(s), pos+maxName)], pos, class)
}

// skipBack returns the start of the run of the class's bytes that ends at pos.
// It skips at most maxName bytes.
func skipBack(s string, pos int, class func(byte) bool) int {
	for limit := max(pos-maxName, 0); pos > limit && class(s[pos-1]); {
		pos--
	}
	return pos
}

func all(s string, class func(byte) bool) bool { return skip(s, 0, class) == len(s) }

// ahead returns up to n bytes of s from pos on.
func ahead(s string, pos, n int) string { return s[min(pos, len(s)):min(pos+n, len(s))] }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// prefixLength returns the length of the first of the prefixes that s begins with, or 0.
func prefixLength(s string, prefixes ...string) int {
	for _, prefix := range prefixes {
		if hasPrefixFold(s, prefix) {
			return len(prefix)
		}
	}
	return 0
}

// lengthTo returns the position of the first occurrence of end in s, or len(s).
func lengthTo(s, end string) int {
	before, _, _ := strings.Cut(s, end)
	return len(before)
}

// A vocabulary is a set of words in lower case.
type vocabulary map[string]bool

func vocabularyOf(words string) vocabulary {
	v := vocabulary{}
	for word := range strings.FieldsSeq(words) {
		v[word] = true
	}
	return v
}

// has reports whether the word is in the set, in any letter case.
func (v vocabulary) has(word string) bool {
	var lowered [24]byte
	if len(word) > len(lowered) {
		return false
	}
	for i := range len(word) {
		lowered[i] = fold(word[i])
	}
	return v[string(lowered[:len(word)])]
}

func fold(b byte) byte {
	if isUpper(b) {
		return b | 0x20
	}
	return b
}
