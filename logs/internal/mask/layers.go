package mask

import (
	"html"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A layer is a text with some of its escapes decoded. The first layer is the
// text as written, and each further layer decodes one kind of escape in the
// layer before it. That is how an address is found in ann%40example.com, and a
// name in JSON within a JSON string. A span that is found in a layer is mapped
// back and hidden in the text as written.
type layer struct {
	text    string
	escapes escapes // the kind that was decoded to make this layer
	// coloured says that the text has colour codes, which can split a name. The
	// next layer, which lacks them, is searched instead.
	coloured      bool
	known         []span // the values that have a sensitive name, or that an expression hides
	hosts         []int  // the position of each "@" that ends the password of a URL, in order
	lowered       string
	quotes        quoteIndex
	quotesIndexed bool // quotes has been computed
}

const maxLayers = 7

// escapes is a kind of escape sequence, identified by the byte that begins it.
type escapes byte

const (
	colours     escapes = 0x1b // a terminal's colour codes, which decode to nothing
	backslashes escapes = '\\' // of JSON, nginx and syslog
	entities    escapes = '&'  // of HTML and XML
	percents    escapes = '%'  // of URLs and forms
)

// appendLayers appends the layers of text. Escapes are decoded in the reverse of the order in which they are usually
// added: a log adds backslashes to a page, and a page adds entities to a URL.
func appendLayers(layers []layer, text string) []layer {
	layers = append(layers, layer{text: text})
	for decoded := true; decoded && len(layers) < maxLayers; {
		decoded = false
		for _, e := range [...]escapes{colours, backslashes, entities, percents} {
			if next := e.decode(text); len(next) < len(text) {
				layers[len(layers)-1].coloured = e == colours
				layers, text, decoded = append(layers, layer{text: next, escapes: e}), next, true
				break
			}
		}
	}
	return layers
}

// decode returns text with its escapes decoded, which makes it shorter if it has any.
func (e escapes) decode(text string) string {
	if !e.mayBeIn(text) {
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

// mayBeIn is a quick test that lets most texts skip decoding.
func (e escapes) mayBeIn(text string) bool {
	sign := byte(e)
	if e == colours {
		sign = '['
	}
	for pos := 0; ; pos++ {
		n := strings.IndexByte(text[pos:], sign)
		if n < 0 {
			return false
		}
		pos += n
		switch {
		case e == colours && (!among(byteAt(text, pos-1), "\x1bbB3e[") || colourLength(text[pos:]) == 0):
		case e == entities && entityLength(text[pos:]) == 0:
		default:
			return true
		}
	}
}

// colourLength returns the length of what follows the escape character in a colour code, such as "[1;31m", or 0.
func colourLength(s string) int {
	end := skipName(s, 1, func(b byte) bool { return isDigit(b) || b == ';' || b == ':' })
	if byteAt(s, 0) != '[' || !among(byteAt(s, end), "mK") {
		return 0
	}
	return end + 1
}

// entityLength returns the length of the HTML entity that s seems to begin
// with, or 0. s begins with "&".
func entityLength(s string) int {
	end := skip(ahead(s, 0, 12), 2, isAlnum)
	if next := byteAt(s, 1); !isLetter(next) && next != '#' || byteAt(s, end) != ';' {
		return 0
	}
	return end + 1
}

// appendUncoloured is appendNext for colours. It knows the ways in which logs spell the escape character.
func appendUncoloured(dst []byte, s string) ([]byte, int) {
	if strings.HasPrefix(s, `\\`) {
		return append(dst, s[:2]...), 2
	}
	if b := s[0]; b == byte(colours) || b == '\\' || b == '#' || b == '^' {
		lead := prefixLength(s, "\x1b", `\u001b`, `\x1b`, `\033`, `\e`, "#033", "^[")
		if n := colourLength(s[lead:]); lead > 0 && n > 0 {
			return dst, lead + n
		}
	}
	return append(dst, s[0]), 1
}

// appendNext decodes the escape or the byte at the start of s and appends it to
// dst. It also returns how many bytes of s it has read.
func (e escapes) appendNext(dst []byte, s string) ([]byte, int) {
	if e == colours {
		return appendUncoloured(dst, s)
	}
	if s[0] != byte(e) {
		return append(dst, s[0]), 1
	}
	next := byteAt(s, 1)
	switch {
	case e == entities:
		entity := s[:entityLength(s)]
		if text := html.UnescapeString(entity); utf8.RuneCountInString(text) == 1 {
			return append(dst, text...), len(entity)
		}
	case e == percents:
		if b, ok := parseHex(s[1:], 2); ok {
			return append(dst, byte(b)), 3
		}
	case next == 'x':
		if b, ok := parseHex(s[2:], 2); ok {
			return append(dst, byte(b)), 4
		}
	case next == 'u':
		if r, ok := parseHex(s[2:], 4); ok {
			if rest, paired := strings.CutPrefix(s[6:], `\u`); paired && utf16.IsSurrogate(r) {
				low, _ := parseHex(rest, 4)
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

func parseHex(s string, digits int) (rune, bool) {
	if len(s) < digits || !all(s[:digits], isHex) {
		return 0, false
	}
	n, err := strconv.ParseUint(s[:digits], 16, 16)
	return rune(n), err == nil
}

// locate converts sorted spans of the decoded text, in place, to spans of the
// written text. A span that touches an escape covers all of it.
func (e escapes) locate(spans []span, written string) {
	var buf [utf8.UTFMax]byte
	pos, decoded := 0, 0 // the same position in the written and the decoded text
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

// lower returns the layer's text in lower case, with every character at the
// same position.
func (l *layer) lower() string {
	if l.lowered == "" {
		l.lowered = lower(l.text)
	}
	return l.lowered
}

// lower is like strings.ToLower, but keeps every position: it leaves alone
// invalid bytes and the few characters whose length would change.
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
