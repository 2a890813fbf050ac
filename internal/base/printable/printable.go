// Package printable makes text from users and workers safe to show on a terminal, or to send as UTF-8, and
// shortens long texts and lists.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as one line, with control characters and invalid bytes written as Go escapes.
func Line(s string) string { return escape(s, "") }

// Text is like Line, but keeps newlines and tabs.
func Text(s string) string { return escape(s, "\n\t") }

// UTF8 replaces each run of invalid bytes in s with U+FFFD, as a protobuf or JSON string requires. It returns s
// itself if s is valid.
func UTF8(s string) string {
	if utf8.ValidString(s) { // much faster than the scan in ToValidUTF8
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// Ellipsis marks where a text has been cut. A supervisor looks for it, to hide the part of a secret that a cut has
// left.
const Ellipsis = "…"

// Clip returns s if it has at most limit bytes. Otherwise it returns the whole characters within the first limit
// bytes, followed by an Ellipsis.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > max(0, limit-utf8.UTFMax+1) && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + Ellipsis
}

// List joins the first few items with commas, and counts the rest, as in "a, b and 3 more". It escapes nothing.
func List(items []string, few int) string {
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}

// JSON rewrites the control characters that JSON allows inside strings as \u escapes. The document's meaning
// stays the same.
func JSON(doc string) string {
	var b strings.Builder
	for _, r := range doc {
		if r > '~' && controls(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if invalid || controls(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// controls reports whether r controls a terminal, or reorders the text around it.
func controls(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
