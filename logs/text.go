package logs

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/logs/internal/conf"
)

func readEncoding(m *conf.Map) encoding.Encoding {
	return conf.Convert(m.Get("encoding"), unicode.UTF8, func(name string) (encoding.Encoding, error) {
		enc, err := htmlindex.Get(name)
		if canonical, _ := htmlindex.Name(enc); err != nil || canonical == "replacement" ||
			strings.HasPrefix(canonical, "utf-16") {
			return nil, fmt.Errorf("cannot read the encoding %.80q: use one in which a newline is one byte, such as "+
				"utf-8, gbk, big5, shift_jis or windows-1252", name)
		}
		return enc, nil
	})
}

// textDecoder returns a function, for one goroutine, that makes UTF-8 of a record's Raw. The two may share their memory.
func textDecoder(enc encoding.Encoding) func([]byte) string {
	if enc == unicode.UTF8 {
		return func(raw []byte) string { return validText(view(raw)) }
	}
	decoder := enc.NewDecoder()
	return func(raw []byte) string {
		text, _ := decoder.Bytes(raw) // it replaces what is invalid, and does not fail
		return string(text)
	}
}

// view returns b as a string, without a copy. The bytes must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// validText replaces invalid UTF-8, and keeps the rest.
func validText(s string) string {
	if utf8.Valid(unsafe.Slice(unsafe.StringData(s), len(s))) {
		return s
	}
	return strings.ToValidUTF8(s, "\ufffd")
}

// whyGarbled returns the sign that an unparsed record was read in the wrong encoding, or "".
func whyGarbled(r *Record) string {
	switch text := r.Message; {
	case len(text) > 3 && text[1] == 0 && text[3] == 0 && text[0] != 0 && text[2] != 0:
		return "it looks like UTF-16, which is not the source's encoding"
	case text == view(r.Raw): // as nearly always, and they share their memory, so this reads nothing
	case strings.Contains(text, "\ufffd") && strings.Count(text, "\ufffd") > strings.Count(view(r.Raw), "\ufffd"): // more than its writer put there
		return "it has bytes that are not of the source's encoding"
	}
	return ""
}

// whatIsUnseen returns what can make a text fail to parse although it looks right, or "".
func whatIsUnseen(text string) string {
	switch {
	case strings.Contains(text, "\u00a0"):
		return "it has a no-break space"
	case strings.Contains(text, "\x1b["):
		return "it has a terminal's colour codes"
	}
	return ""
}
