package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"slices"
	"strings"
)

// A keyed hash is written as hashPrefix, the first hashBytes of the HMAC-SHA256 in hexadecimal, and "]". It is a stored
// format: a query finds a record only by making the same text again.
const (
	hashPrefix = "[hmac-"
	hashBytes  = 12
	hashLength = len(hashPrefix) + 2*hashBytes + 1
)

// placeholders makes the text that replaces a hidden value, and recognises the
// placeholders of every mask in the pipeline.
type placeholders struct {
	with  string
	hmac  hash.Hash // or nil
	fixed []string  // the placeholders that are not hashes, longest first
}

func newPlaceholders(rules Rules) placeholders {
	p := placeholders{with: rules.With, fixed: append([]string{rules.With}, rules.Placeholders...)}
	slices.SortFunc(p.fixed, func(a, b string) int { return len(b) - len(a) })
	p.fixed = slices.DeleteFunc(slices.Compact(p.fixed), func(s string) bool { return s == "" })
	if rules.HashKey != nil {
		p.hmac = hmac.New(sha256.New, rules.HashKey)
	}
	return p
}

// Hash returns the text that stands in for a value, and whether that is its keyed hash.
func (m *Masker) Hash(value string) (string, bool) { return m.placeholderOf(value), m.hmac != nil }

// IsHash reports whether s is the text of a keyed hash.
func IsHash(s string) bool {
	return len(s) == hashLength && strings.HasPrefix(s, hashPrefix) && s[hashLength-1] == ']' &&
		all(s[len(hashPrefix):hashLength-1], isHex)
}

// placeholderOf returns the text that replaces a value. A value is hashed with
// its escapes decoded, so that it has one hash however it was written.
func (p *placeholders) placeholderOf(value string) string {
	if p.hmac == nil {
		return p.with
	}
	layers := appendLayers(make([]layer, 0, maxLayers), value)
	p.hmac.Reset()
	_, _ = io.WriteString(p.hmac, strings.TrimSpace(layers[len(layers)-1].text))
	return hashPrefix + hex.EncodeToString(p.hmac.Sum(nil)[:hashBytes]) + "]"
}

// placeholderLength returns the length of the placeholder that s begins with, or 0.
func (p *placeholders) placeholderLength(s string) int {
	if IsHash(ahead(s, 0, hashLength)) {
		return hashLength
	}
	for _, fixed := range p.fixed {
		if strings.HasPrefix(s, fixed) {
			return len(fixed)
		}
	}
	return 0
}

// inPlaceholder reports whether a span of text lies within one placeholder.
func (p *placeholders) inPlaceholder(text string, s span) bool {
	around := func(length int) string {
		if s.to-s.from > length {
			return ""
		}
		return text[max(s.to-length, 0):min(s.from+length, len(text))]
	}
	for _, fixed := range p.fixed {
		if strings.Contains(around(len(fixed)), fixed) {
			return true
		}
	}
	near := around(hashLength)
	at := strings.Index(near, hashPrefix)
	return at >= 0 && IsHash(ahead(near, at, hashLength))
}

// replace returns text with the spans hidden. JSON stays valid: a hidden value
// that was outside a string becomes a string.
func (p *placeholders) replace(text string, spans []span) string {
	var out strings.Builder
	out.Grow(len(text) + len(p.with) + 2)
	isJSON := isStructure(text) && json.Valid([]byte(text))
	pos, inString := 0, false
	for _, s := range spans {
		if s.to <= pos {
			continue
		}
		s.from = max(s.from, pos)
		opening, closing := "", ""
		if isJSON {
			inString = inString != oddQuotes(text[pos:s.from])
			if kept := text[pos:s.from]; !inString {
				s.from = pos + len(strings.TrimRight(kept, numberBytes))
				s.to = len(text) - len(strings.TrimLeft(text[s.to:], numberBytes))
				opening = `"`
			} else {
				s = wholeEscapes(text, pos, s)
			}
			inString = inString != oddQuotes(text[s.from:s.to])
			if !inString {
				closing = `"`
			}
		}
		for _, piece := range [...]string{text[pos:s.from], opening, p.placeholderOf(text[s.from:s.to]), closing} {
			out.WriteString(piece)
		}
		pos = s.to
	}
	out.WriteString(text[pos:])
	return out.String()
}

// wholeEscapes widens a span of JSON that begins or ends within an escape, as
// the address in "\nann@example.com" does. pos must be at or before the span's
// start, and not within an escape.
func wholeEscapes(text string, pos int, s span) span {
	for pos < s.to {
		end := pos + 1
		if text[pos] == '\\' {
			end = pos + len(`\n`)
			if text[pos+1] == 'u' {
				end = pos + len(`\u0000`)
			}
		}
		if pos < s.from && s.from < end {
			s.from = pos
		}
		pos = end
	}
	return span{s.from, pos}
}

const numberBytes = "0123456789+-.eE"

// oddQuotes reports whether s, a piece of JSON, has an odd number of unescaped
// quotes.
func oddQuotes(s string) (odd bool) {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			odd = !odd
		}
	}
	return odd
}
