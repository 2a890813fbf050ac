package logs

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
)

// MarshalJSON returns the record as one line of JSON, with the members id, system, key, time, message, fields and
// origin. The time is RFC 3339 in UTC, or null. Control characters are escaped, so the line is safe on a terminal.
func (r Record) MarshalJSON() ([]byte, error) { return r.appendJSON(nil), nil }

// appendJSON is written by hand because it runs for every record in every sink.
func (r *Record) appendJSON(dst []byte) []byte {
	dst = appendString(append(dst, `{"id":`...), r.ID)
	dst = appendString(append(dst, `,"system":`...), r.System)
	dst = appendString(append(dst, `,"key":`...), r.Key)
	if r.Time.IsZero() {
		dst = append(dst, `,"time":null`...)
	} else {
		dst = append(r.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	}
	dst = appendString(append(dst, `,"message":`...), r.Message)

	dst = append(dst, `,"fields":{`...)
	for i, f := range r.Fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(appendString(dst, f.Name), ':')
		if f.JSON && gjson.Valid(f.Value) {
			dst = appendValue(dst, f.Value)
		} else {
			dst = appendString(dst, f.Value)
		}
	}

	return append(r.Origin.appendJSON(append(dst, `},"origin":`...)), '}')
}

func (o *Origin) appendJSON(dst []byte) []byte {
	if o.Topic != "" {
		dst = appendString(append(dst, `{"topic":`...), o.Topic)
		dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(o.Partition), 10)
	} else {
		dst = appendString(append(dst, `{"host":`...), o.Host)
		dst = appendString(append(dst, `,"file":`...), o.File)
	}
	dst = strconv.AppendInt(append(dst, `,"offset":`...), o.Offset, 10)
	if o.Key != "" {
		dst = appendString(append(dst, `,"key":`...), o.Key)
	}
	if !utf8.ValidString(o.Key) { // "key" has U+FFFD for some of its bytes
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"key_base64":"`...), []byte(o.Key)), '"')
	}
	return append(dst, '}')
}

func appendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for len(s) > 0 {
		n := 0
		for n < len(s) && s[n]-' ' <= '~'-' ' && s[n] != '"' && s[n] != '\\' {
			n++
		}
		if dst, s = append(dst, s[:n]...), s[n:]; s == "" {
			break
		}
		r, size := utf8.DecodeRuneInString(s)
		if i := strings.IndexByte("\"\\\n\r\t", s[0]); i >= 0 {
			dst = append(dst, '\\', `"\nrt`[i])
		} else {
			dst = appendRune(dst, r)
		}
		s = s[size:]
	}
	return append(dst, '"')
}

// appendValue appends valid JSON on one line. Line ends and tabs can only stand between its tokens, and other control
// characters only inside its strings.
func appendValue(dst []byte, value string) []byte {
	for _, r := range value {
		if r >= ' ' {
			dst = appendRune(dst, r)
		}
	}
	return dst
}

// appendRune escapes what would steer a terminal or reorder the text around it.
func appendRune(dst []byte, r rune) []byte {
	if r < ' ' || r > '~' && r <= '\u2069' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
		return fmt.Appendf(dst, `\u%04x`, r)
	}
	return utf8.AppendRune(dst, r)
}

// decodeRecord reverses appendJSON. A record with no member "version" has version 1, which saves the bytes in each row.
func decodeRecord(data []byte) (Record, error) {
	text := string(data)
	if !gjson.Valid(text) {
		return Record{}, errors.New("it does not hold JSON")
	}
	var (
		r   Record
		err error
	)
	for name, value := range gjson.Parse(text).ForEach {
		switch name.Str {
		case "version":
			if err := layout.CheckVersion(value.Int()); err != nil {
				return Record{}, fmt.Errorf("it was %w", err)
			}
		case "id":
			r.ID = value.Str
		case "system":
			r.System = value.Str
		case "key":
			r.Key = value.Str
		case "time":
			if value.Type != gjson.Null {
				r.Time, err = time.Parse(time.RFC3339Nano, value.Str)
			}
		case "message":
			r.Message = value.Str
		case "fields":
			for name, value := range value.ForEach {
				r.Fields = append(r.Fields, fieldOf(name.Str, value))
			}
		case "origin":
			r.Origin, _ = originOf(value)
		}
	}
	if r.ID == "" {
		return Record{}, errors.New("its JSON has no id")
	}
	return r, err
}

// originOf reverses Origin.appendJSON, and reports whether the object is well-formed: every origin has an offset.
func originOf(object gjson.Result) (o Origin, ok bool) {
	var (
		exactKey []byte
		damaged  bool
	)
	for name, value := range object.ForEach {
		switch name.Str {
		case "host":
			o.Host = value.Str
		case "file":
			o.File = value.Str
		case "topic":
			o.Topic = value.Str
		case "partition":
			o.Partition = int32(value.Int())
		case "key":
			o.Key = value.Str
		case "key_base64":
			var err error
			if exactKey, err = base64.StdEncoding.DecodeString(value.Str); err != nil {
				exactKey, damaged = nil, true
			}
		case "offset":
			o.Offset, ok = value.Int(), value.Type == gjson.Number
		}
	}
	o.Key = cmp.Or(string(exactKey), o.Key)
	return o, ok && !damaged
}

func fieldOf(name string, value gjson.Result) Field {
	if value.Type == gjson.String {
		return Field{Name: name, Value: value.Str}
	}
	return Field{Name: name, Value: value.Raw, JSON: true}
}
