package mask

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A layer is a text with some of its escapes decoded. The first layer is the text itself, and each further one decodes
// the layer before it once. So an address is found in ann%40example.com, and a name in JSON within a JSON string.
// What is found in a layer is hidden in the text as it was written.
type layer struct {
	text    string
	escapes escapes // those that were decoded to make it
	known   []span  // the values that have a sensitive name, or that an expression hides
	lowered string
}

const maxLayers = 5

// escapes is a way to escape: the byte that begins one.
type escapes byte

const (
	backslashes escapes = '\\' // of JSON, nginx and syslog
	percents    escapes = '%'  // of URLs and forms
)

// appendLayers appends the layers of text. Backslashes go first, since a log adds them to a URL and not the reverse.
func appendLayers(layers []layer, text string) []layer {
	layers = append(layers, layer{text: text})
	for len(layers) < maxLayers {
		next := layer{text: backslashes.decode(text), escapes: backslashes}
		if len(next.text) == len(text) {
			next = layer{text: percents.decode(text), escapes: percents}
		}
		if len(next.text) == len(text) {
			break
		}
		layers, text = append(layers, next), next.text
	}
	return layers
}

// decode returns text with its escapes decoded, which makes it shorter if it has any.
func (e escapes) decode(text string) string {
	if strings.IndexByte(text, byte(e)) < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for text != "" {
		var n int
		out, n = e.appendNext(out, text)
		text = text[n:]
	}
	return string(out)
}

// appendNext appends what the escape or the byte at the start of s stands for, and returns its length in s.
func (e escapes) appendNext(dst []byte, s string) ([]byte, int) {
	if s[0] != byte(e) {
		return append(dst, s[0]), 1
	}
	next := byteAt(s, 1)
	switch {
	case e == percents:
		if b, ok := hex(s[1:], 2); ok {
			return append(dst, byte(b)), 3
		}
	case next == 'x':
		if b, ok := hex(s[2:], 2); ok {
			return append(dst, byte(b)), 4
		}
	case next == 'u':
		if r, ok := hex(s[2:], 4); ok {
			if rest, paired := strings.CutPrefix(s[6:], `\u`); paired && utf16.IsSurrogate(r) {
				low, _ := hex(rest, 4)
				if both := utf16.DecodeRune(r, low); both != utf8.RuneError {
					return utf8.AppendRune(dst, both), 12
				}
			}
			return utf8.AppendRune(dst, r), 6
		}
	case among(next, "bfnrt"):
		return append(dst, "\b\f\n\r\t"[strings.IndexByte("bfnrt", next)]), 2
	case among(next, `"'\/]`):
		return append(dst, next), 2
	}
	return append(dst, s[0]), 1
}

func hex(s string, digits int) (rune, bool) {
	if len(s) < digits || strings.Trim(s[:digits], "0123456789abcdefABCDEF") != "" {
		return 0, false
	}
	n, err := strconv.ParseUint(s[:digits], 16, 16)
	return rune(n), err == nil
}

// locate turns ordered spans of the decoded text into spans of the written one. An escape is covered whole.
func (e escapes) locate(spans []span, written string) {
	var buf [utf8.UTFMax]byte
	pos, decoded := 0, 0 // the same place in the two texts
	for i, s := range spans {
		from := pos
		for decoded < s.to {
			if decoded <= s.from {
				from = pos
			}
			unit, n := e.appendNext(buf[:0], written[pos:])
			pos, decoded = pos+n, decoded+len(unit)
		}
		spans[i] = span{from, pos}
	}
}

// lower returns the text in lower case, with each character in its place.
func (l *layer) lower() string {
	if l.lowered == "" {
		l.lowered = lower(l.text)
	}
	return l.lowered
}

// lower is strings.ToLower, but for the few characters whose length would change, and for invalid bytes.
func lower(s string) string {
	var out []byte
	for i, r := range s {
		if r < 'A' || 'Z' < r && r < utf8.RuneSelf {
			continue
		}
		if small := unicode.ToLower(r); small != r && utf8.RuneLen(small) == utf8.RuneLen(r) {
			if out == nil {
				out = []byte(s)
			}
			utf8.EncodeRune(out[i:], small)
		}
	}
	if out == nil {
		return s
	}
	return string(out)
}
