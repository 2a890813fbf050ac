package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/jsontext"
)

// Limits on one JSON record.
const (
	MaxDepth   = 100
	MaxMembers = 10_000 // at the top level
)

// JSON is the format of records that are one JSON object each. Numbers and
// nested values keep their text, except that NaN and the infinities become
// strings.
type JSON struct{}

// Split implements Format.
func (JSON) Split(dst []Member, text string) ([]Member, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	members, ok := splitObject(dst, text)
	if ok {
		return members, nil
	}
	if DeeperThan(MaxDepth, text) {
		return dst, fmt.Errorf("the record's JSON is nested more than %d deep", MaxDepth)
	}
	text = withoutHexEscapes(text)
	quoted := replaceNonFinite(text, strconv.Quote)
	members, ok = splitObject(dst, quoted)
	switch {
	case ok:
		return members, nil
	case !jsontext.Valid(quoted):
		// Replacing them with numbers of the same length keeps the error's byte
		// offset right.
		return members, whyNotJSON(replaceNonFinite(text, func(word string) string { return strings.Repeat("1", len(word)) }))
	case len(members)-len(dst) > MaxMembers:
		return members, fmt.Errorf("the record's JSON has more than %d members", MaxMembers)
	}
	return members, errors.New("the record is JSON, but not an object: each record must be one {…}")
}

// splitObject appends the members of text, and reports whether it is an object within the limits.
func splitObject(dst []Member, text string) (_ []Member, ok bool) {
	object, limit := jsontext.Read(text, MaxDepth), len(dst)+MaxMembers
	if !object.IsObject() {
		return dst, false
	}
	for m := new(Member); object.Next(m); {
		if dst = appendMember(dst, m.Name, m.Value, m.JSON); len(dst) > limit {
			return dst, false
		}
	}
	return dst, object.Valid()
}

// Names implements Format.
func (JSON) Names() ([]string, bool) { return nil, false }

// DeeperThan reports whether text, taken as JSON, nests more than limit objects and arrays.
func DeeperThan(limit int, text string) bool {
	if strings.Count(text, "{")+strings.Count(text, "[") <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case quoted && b == '\\':
			i++
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
	}
	return depth > limit
}

// withoutHexEscapes rewrites \xHH, which nginx puts in its "JSON" logs for quotes and for each byte beyond ASCII.
func withoutHexEscapes(text string) string {
	if !strings.Contains(text, `\x`) {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' || i+4 > len(text) {
			out = append(out, text[i])
			continue
		}
		b, err := strconv.ParseUint(text[i+2:i+4], 16, 8)
		switch {
		case text[i+1] != 'x' || err != nil:
			out, i = append(out, text[i:i+2]...), i+1
		case b < 0x80:
			out, i = append(append(out, `\u00`...), text[i+2:i+4]...), i+3
		default:
			out, i = append(out, byte(b)), i+3
		}
	}
	return strings.ToValidUTF8(string(out), "\ufffd")
}

// nonFinite lists the words for numbers that JSON lacks, as Python, JavaScript, C and Go write them after a sign.
var nonFinite = []string{"NaN", "Infinity", "nan", "inf", "Inf"}

var (
	bareWordClass  = classOf(wordBytes + "+-.")
	jsonSpaceClass = classOf(" \t\r\n")
)

// replaceNonFinite replaces each value such as NaN or -Infinity that stands outside a string.
func replaceNonFinite(text string, replacement func(word string) string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		if text[i] == '"' {
			i += 1 + bareQuote(text[i+1:]) + 1
			continue
		}
		end := i + max(1, bareWordClass.span(text[i:]))
		word, unsigned := text[i:end], text[i:end]
		if word[0] == '-' || word[0] == '+' {
			unsigned = word[1:]
		}
		if slices.Contains(nonFinite, unsigned) && !strings.HasPrefix(text[end+jsonSpaceClass.span(text[end:]):], ":") {
			out.WriteString(text[copied:i])
			out.WriteString(replacement(word))
			copied = end
		}
		i = end
	}
	if copied == 0 {
		return text
	}
	out.WriteString(text[copied:])
	return out.String()
}

// RegistryHeader returns the length of the header that a schema registry's serializer has put before a JSON object, or
// 0. The header is a zero byte and the schema's id, of four bytes or, from Apicurio, of eight. It is not UTF-8, so it
// must be removed before the value is taken for text.
func RegistryHeader(value []byte) int {
	for _, n := range [...]int{5, 9} {
		if len(value) > n+1 && value[0] == 0 && value[n] == '{' && value[n+1] >= '\t' {
			return n
		}
	}
	return 0
}

// whyNotJSON asks the standard parser, which is slower but says what is wrong and where.
func whyNotJSON(text string) error {
	switch strings.TrimSpace(text) {
	case "":
		return errors.New("the record is not JSON: it is empty")
	case "[", "{", "[{":
		return errors.New("the record is only the first line of JSON that has several: write one object a line")
	}
	if strings.HasPrefix(text, "\x00\x00") {
		return errors.New("the record is not JSON: it begins like a schema registry's header, and Avro and Protobuf are not read")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return fmt.Errorf("the record is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return errors.New("the record is not JSON")
}
