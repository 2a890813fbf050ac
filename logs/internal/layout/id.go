// Package layout defines the stored formats of the log pipeline: record ids, table names, row keys and rows.
//
// Stored data and other people's programs depend on every byte of them. docs/logs/storage.md describes them, and the
// tests pin them.
package layout

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// FileID returns the id of the line at an offset of the file that was assigned the given origin.
func FileID(origin uint64, offset int64) string {
	var buf [33]byte
	return string(appendPlace(buf[:0], origin, offset))
}

// FileIDPrefix returns the text that all the ids of a file begin with.
func FileIDPrefix(origin uint64) string { return string(append(appendHex(nil, origin, 8), '-')) }

// KafkaID returns the id of a Kafka record. A nil key or value differs from an
// empty one, and a zero time means none.
//
// The partition and the offset keep identical records apart, and make a
// replayed record overwrite its own row. The hash of the content keeps the
// records of a recreated topic, which reuses its offsets, from overwriting
// different records.
func KafkaID(topic string, partition int32, offset int64, key, value []byte, t time.Time) string {
	var buf [50]byte
	var h xxhash.Digest
	millis := int64(-1)
	if !t.IsZero() {
		millis = t.UnixMilli()
	}
	head := binary.BigEndian.AppendUint64(buf[:0], uint64(millis))
	head = binary.BigEndian.AppendUint32(head, kafkaLength(key))
	head = binary.BigEndian.AppendUint32(head, kafkaLength(value))
	h.Reset()
	_, _ = h.Write(head)
	_, _ = h.Write(key)
	_, _ = h.Write(value)

	return string(appendHex(append(appendPlace(buf[:0], KafkaOrigin(topic, partition), offset), '-'), h.Sum64(), 6))
}

// KafkaOrigin returns the origin in the ids of a partition's records.
func KafkaOrigin(topic string, partition int32) uint64 {
	var buf [128]byte
	return xxhash.Sum64(strconv.AppendInt(append(append(buf[:0], topic...), '/'), int64(partition), 10))
}

// SenderID returns the id of a record that its sender has numbered under a key.
// The key may have several parts.
//
// The hash of the content keeps a different record from overwriting this one
// when a key is reused, as when a counter restarts or a file is rotated.
func SenderID(key []string, number int64, content []byte) string {
	var buf [50]byte
	var h xxhash.Digest
	h.Reset()
	for _, part := range key {
		_, _ = h.Write(binary.BigEndian.AppendUint32(buf[:0], uint32(len(part))))
		_, _ = h.WriteString(part)
	}
	return string(appendHex(append(appendPlace(buf[:0], h.Sum64(), number), '-'), xxhash.Sum64(content), 6))
}

// AppendFramed appends the length of b and then b, so that different lists of
// parts never encode to the same bytes. The length distinguishes nil from
// empty.
func AppendFramed(dst, b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, kafkaLength(b)), b...)
}

func kafkaLength(b []byte) uint32 {
	if b == nil {
		return 1<<32 - 1
	}
	return uint32(len(b))
}

func appendPlace(dst []byte, origin uint64, offset int64) []byte {
	return appendHex(append(appendHex(dst, origin, 8), '-'), uint64(offset), 8)
}

// appendHex appends the n high bytes of v in hexadecimal.
func appendHex(dst []byte, v uint64, n int) []byte {
	end := len(dst) + 2*n
	dst = binary.BigEndian.AppendUint64(dst, hexDigits(uint32(v>>32)))
	return binary.BigEndian.AppendUint64(dst, hexDigits(uint32(v)))[:end]
}

// hexDigits returns the eight digits of v, one in each byte. Every record has an id, and encoding/hex is much slower.
func hexDigits(v uint32) uint64 {
	const ones = 0x0101010101010101
	x := uint64(v)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	letters := (x + 6*ones) >> 4 & ones
	return x + '0'*ones + letters*('a'-'9'-1)
}

// MaxIDBytes is the length of the longest id. Elasticsearch takes no longer one.
const MaxIDBytes = 512

const (
	placeLength   = 33 // ORIGIN-OFFSET
	contentDigits = 12
	bindingDigits = 20

	contentSign, bindingSign = "-", "."
	maskedSign               = "m" // follows either, if the hash is of the record as masked
	numberSign               = "~" // no component's name has it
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
	return withHash(id.Place, contentSign, contentDigits, strconv.AppendInt([]byte(id.Content), t.UnixNano(), 10), id.Extra)
}

// Numbered returns the id of the nth record that a bolt emits under one id for one input, for n from 2. The bolt's name
// keeps it apart from the records that an earlier or a later bolt has numbered.
//
// An id that the bolt has chosen stays as it is. That is an id which the input does not have, and which neither a source
// nor Numbered can have made.
func Numbered(text string, ofInput bool, bolt string, n int) string {
	if !ofInput && !SplitID(text).isGenerated() {
		return text
	}
	text = fmt.Sprintf("%s%s%s%s%04d", text, numberSign, bolt, numberSign, n)
	if len(text) > MaxIDBytes {
		return withHash(text, numberSign, bindingDigits, []byte(text), "")
	}
	return text
}

func (id ID) isGenerated() bool {
	added := id.Extra
	if id.Binding != "" {
		added = id.Tail
	}
	return (id.Place != "" || id.Binding != "") && (added == "" || strings.HasPrefix(added, numberSign))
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
