package record

import (
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"
)

// View returns b as a string, without a copy. The bytes must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ValidText replaces invalid UTF-8 with U+FFFD. It runs on every record's text, so unlike printable.UTF8 it validates
// with SIMD instructions.
func ValidText(s string) string {
	if utf8.Valid(unsafe.Slice(unsafe.StringData(s), len(s))) {
		return s
	}
	return strings.ToValidUTF8(s, "\ufffd")
}
