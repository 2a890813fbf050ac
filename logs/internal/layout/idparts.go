package layout

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// MaxIDBytes is the length of the longest id. Elasticsearch takes no longer one.
const MaxIDBytes = 512

const (
	placeLength   = 33 // ORIGIN-OFFSET
	contentDigits = 12
	bindingDigits = 20

	contentSign, bindingSign = "-", "."
	maskedSign               = "m" // follows either, if the hash is of the record as masked
)

// An ID is a record's id, taken apart. Joined in their order, the parts are the id.
type ID struct {
	// Place is ORIGIN-OFFSET. It is empty for an id of another form, which a bolt
	// or a producer has chosen.
	Place string
	// Content is the hash that the record's first source has added, with its
	// separator, or "".
	Content string
	// Extra is the text that a bolt has added after Content, or the whole of an
	// id of another form.
	Extra string
	// Binding is the hash that a Kafka source adds to an id that it takes from
	// the headers, with its separator, or "".
	Binding string
	// Tail is the text that a bolt has added after Binding.
	Tail string
}

// SplitID takes any text apart as an id.
func SplitID(text string) (id ID) {
	if len(text) >= placeLength && text[16] == '-' && isHex(text[:16]) && isHex(text[17:placeLength]) {
		id.Place, text = text[:placeLength], text[placeLength:]
		id.Content, text = cutHash(text, contentSign, contentDigits)
	}
	id.Extra = text
	for at := strings.LastIndex(text, bindingSign); at >= 0; at = strings.LastIndex(text[:at], bindingSign) {
		if binding, tail := cutHash(text[at:], bindingSign, bindingDigits); binding != "" {
			id.Extra, id.Binding, id.Tail = text[:at], binding, tail
			break
		}
	}
	return id
}

// cutHash returns the hash at the start of text, with its separator, and the
// rest of text.
func cutHash(text, sign string, digits int) (hash, rest string) {
	rest, ok := strings.CutPrefix(text, sign)
	rest = strings.TrimPrefix(rest, maskedSign)
	if !ok || len(rest) < digits || !isHex(rest[:digits]) {
		return "", text
	}
	return text[:len(text)-len(rest)+digits], rest[digits:]
}

// notHex is 1 for each byte but the digits of an id. A table is faster than a test that branches on random digits.
var notHex = func() (table [256]byte) {
	for b := range table {
		if !strings.ContainsRune("0123456789abcdef", rune(b)) {
			table[b] = 1
		}
	}
	return table
}()

func isHex(s string) bool {
	var other byte
	for i := range len(s) {
		other |= notHex[s[i]]
	}
	return other == 0
}

// Numbers returns the origin and the offset. An id of another form gets two numbers from a hash of its own text.
func (id ID) Numbers() (origin, offset uint64) {
	var b [sha256.Size]byte
	if id.Place == "" {
		b = sha256.Sum256([]byte(id.Extra))
	} else { // SplitID has checked the digits
		_, _ = hex.Decode(b[:8], []byte(id.Place[:16]))
		_, _ = hex.Decode(b[8:], []byte(id.Place[17:]))
	}
	return binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])
}

// HasHash reports whether some part of the id depends on what the record holds.
func (id ID) HasHash() bool { return id.Content != "" || id.Binding != "" }

// Masked reports whether the id has a hash, and all its hashes were computed
// from the masked record.
func (id ID) Masked() bool {
	masked := func(hash string) bool { return hash == "" || hash[1:2] == maskedSign }
	return id.HasHash() && masked(id.Content) && masked(id.Binding)
}

// Bind returns the id with a binding to content, which replaces any binding
// from an earlier hop. The hash is cryptographic, because it must withstand a
// producer who searches for other content with the same id.
func (id ID) Bind(content []byte) string {
	return withHash(id.Place+id.Content+id.Extra, bindingSign, bindingDigits, content, id.Tail)
}

// Mask returns the id with its hashes replaced by a hash of the masked record.
// The original hashes would let anyone test guesses at a hidden value.
func (id ID) Mask(masked []byte) string {
	switch {
	case id.Binding != "":
		return withHash(id.Place+id.Extra, bindingSign+maskedSign, bindingDigits, masked, id.Tail)
	case id.Content != "":
		return withHash(id.Place, contentSign+maskedSign, contentDigits, masked, id.Extra)
	}
	return id.Place + id.Extra
}

// At returns an id from SenderID with a hash that also covers a time, for records that differ in nothing else.
func (id ID) At(t time.Time) string {
	return withHash(id.Place, contentSign, contentDigits, strconv.AppendInt([]byte(id.Content), t.UnixMilli(), 10), "")
}

// withHash joins head, sign, a hash of the bytes and tail. It truncates head if
// the id would be too long.
func withHash(head, sign string, digits int, data []byte, tail string) string {
	if room := max(0, MaxIDBytes-len(sign)-digits-len(tail)); len(head) > room {
		head = strings.ToValidUTF8(head[:room], "")
	}
	sum := sha256.Sum256(data)
	var buf [80]byte
	return string(append(hex.AppendEncode(append(append(buf[:0], head...), sign...), sum[:digits/2]), tail...))
}
