// Package jsontext reads and writes the JSON of log records, which is most of
// the pipeline's work on a record.
//
// The reader validates a text in the same pass that splits it, where gjson
// takes two passes. The writer escapes the characters that can control a
// terminal, which JSON libraries leave as they are. Both scan strings eight
// bytes at a time. Fuzz tests compare them with gjson and with a simple
// encoder.
package jsontext

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// These have the same value in each byte of a word.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// word returns the first eight bytes of s, the first one lowest. It compiles to one load.
func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// specials sets the high bit of the first byte of w that is a quote, a
// backslash or a control character, and of no earlier byte. The bits of later
// bytes are meaningless, because the subtractions borrow from them.
func specials(w uint64) uint64 {
	return (((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones) | (w - ' '*ones)) &^ w & highs
}

func isSpecial(c byte) bool { return c == '"' || c == '\\' || c < ' ' }

// nextSpecial returns the position of the first quote, backslash or byte below a space from i on, or else len(s).
func nextSpecial(s string, i int) int {
	for ; i+8 <= len(s); i += 8 {
		if found := specials(word(s[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && !isSpecial(s[i]) {
		i++
	}
	return i
}

// nextUnprintable is like nextSpecial, but also stops at any byte that is not printable ASCII.
func nextUnprintable(s string, i int) int {
	for ; i+8 <= len(s); i += 8 {
		w := word(s[i:])
		if found := specials(w) | (w|(w+ones))&highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && printable[s[i]] {
		i++
	}
	return i
}

var printable = func() (table [256]bool) {
	for c := range byte('~' + 1) {
		table[c] = !isSpecial(c)
	}
	return table
}()

// AppendString appends s as a JSON string that is safe on a terminal. Each byte that is not UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	copied := 0
	for i := nextUnprintable(s, 0); i < len(s); {
		c := s[i]
		if printable[c] {
			i = nextUnprintable(s, i)
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if size > 1 && !unsafeOnTerminal(r) {
			i += size
			continue
		}
		dst = append(dst, s[copied:i]...)
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = appendRune(dst, r)
		}
		i += size
		copied = i
	}
	return append(append(dst, s[copied:]...), '"')
}

// AppendValue appends valid JSON, made single-line and safe for a terminal. In
// valid JSON, line ends and tabs occur only between tokens, so they are
// dropped. Other unsafe characters occur only inside strings, so they are
// escaped.
func AppendValue(dst []byte, value string) []byte {
	copied := 0
	for i := 0; i < len(value); {
		if value[i]-' ' <= '~'-' ' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(value[i:])
		if size == 1 || unsafeOnTerminal(r) {
			dst = append(dst, value[copied:i]...)
			if r >= ' ' {
				dst = appendRune(dst, r)
			}
			copied = i + size
		}
		i += size
	}
	return append(dst, value[copied:]...)
}

// unsafeOnTerminal reports whether r can control a terminal, or reorder the
// text around it.
func unsafeOnTerminal(r rune) bool {
	const arabicLetterMark = '\u061c'
	return r < ' ' || '~' < r && r < '\u00a0' || r == arabicLetterMark ||
		'\u200e' <= r && r <= '\u2069' && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func appendRune(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	if unsafeOnTerminal(r) {
		return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
	}
	return utf8.AppendRune(dst, r)
}

// escaped gives the byte that a backslash and one letter stand for, or 0.
var escaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// stringEnd returns the position after the string whose opening quote is at i, or -1 if it is not valid.
func stringEnd(s string, i int) (end int, hasEscapes bool) {
	for i++; ; hasEscapes = true {
		i = nextSpecial(s, i)
		switch {
		case i < len(s) && s[i] == '"':
			return i + 1, hasEscapes
		case i+1 >= len(s) || s[i] != '\\':
			return -1, false
		case escaped[s[i+1]] != 0:
			i += 2
		case codeUnit(s[i:]) >= 0:
			i += 6
		default:
			return -1, false
		}
	}
}

// codeUnit returns the value of the \uXXXX that s begins with, or -1.
func codeUnit(s string) rune {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return -1
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	if err != nil {
		return -1
	}
	return rune(n)
}

// unescape decodes what stands between the quotes of a valid string. Half of a surrogate pair becomes U+FFFD.
func unescape(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			out.WriteString(s)
			return out.String()
		}
		out.WriteString(s[:i])
		if c := escaped[s[i+1]]; c != 0 {
			out.WriteByte(c)
			s = s[i+2:]
			continue
		}
		r := codeUnit(s[i:])
		s = s[i+6:]
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, codeUnit(s)); r != utf8.RuneError {
				s = s[6:]
			}
		}
		out.WriteRune(r)
	}
}
