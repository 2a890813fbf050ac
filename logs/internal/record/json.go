package record

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/logs/internal/layout"
)

// AppendJSON appends the record's stored form. It is written by hand because it runs for every record in every sink.
func (r *Record) AppendJSON(dst []byte) []byte {
	dst = jsontext.AppendString(append(dst, `{"id":`...), r.ID)
	dst = jsontext.AppendString(append(dst, `,"system":`...), r.System)
	dst = jsontext.AppendString(append(dst, `,"key":`...), r.Key)
	if r.Time.IsZero() {
		dst = append(dst, `,"time":null`...)
	} else {
		dst = append(r.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	}
	dst = jsontext.AppendString(append(dst, `,"message":`...), r.Message)

	dst = append(dst, `,"fields":{`...)
	for i, f := range r.Fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(jsontext.AppendString(dst, f.Name), ':')
		if f.JSON && jsontext.Valid(f.Value) {
			dst = jsontext.AppendValue(dst, f.Value)
		} else {
			dst = jsontext.AppendString(dst, f.Value)
		}
	}

	return append(r.Origin.AppendJSON(append(dst, `},"origin":`...)), '}')
}

// AppendJSON appends the origin as a record's JSON has it.
func (o *Origin) AppendJSON(dst []byte) []byte {
	if o.Topic != "" {
		dst = jsontext.AppendString(append(dst, `{"topic":`...), o.Topic)
		dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(o.Partition), 10)
	} else {
		dst = jsontext.AppendString(append(dst, `{"host":`...), o.Host)
		dst = jsontext.AppendString(append(dst, `,"file":`...), o.File)
	}
	dst = strconv.AppendInt(append(dst, `,"offset":`...), o.Offset, 10)
	if o.Key != "" {
		dst = jsontext.AppendString(append(dst, `,"key":`...), o.Key)
	}
	if !utf8.ValidString(o.Key) { // "key" has U+FFFD for some of its bytes
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"key_base64":"`...), []byte(o.Key)), '"')
	}
	return append(dst, '}')
}

// Decode reverses AppendJSON. A record with no member "version" has version 1, which saves the bytes in each row.
// The record's strings point into text.
func Decode(text string) (r Record, err error) {
	if !jsontext.Valid(text) {
		return Record{}, errors.New("it does not hold JSON")
	}
	var m jsontext.Member
	for members := jsontext.Read(text, jsontext.AnyDepth); members.Next(&m); {
		switch m.Name {
		case "version":
			if err := layout.CheckVersion(integerOf(m)); err != nil {
				return Record{}, fmt.Errorf("it was %w", err)
			}
		case "id":
			r.ID = stringOf(m)
		case "system":
			r.System = stringOf(m)
		case "key":
			r.Key = stringOf(m)
		case "time":
			if !m.JSON || m.Value != "null" {
				r.Time, err = time.Parse(time.RFC3339Nano, stringOf(m))
			}
		case "message":
			r.Message = stringOf(m)
		case "fields":
			for fields := jsontext.Read(m.Value, jsontext.AnyDepth); fields.Next(&m); {
				r.Fields = append(r.Fields, Field(m))
			}
		case "origin":
			r.Origin, _ = DecodeOrigin(m.Value)
		}
	}
	if r.ID == "" {
		return Record{}, errors.New("its JSON has no id")
	}
	return r, err
}

// DecodeOrigin reverses Origin.AppendJSON, and reports whether text is well-formed: every origin has an offset.
func DecodeOrigin(text string) (o Origin, ok bool) {
	var (
		m        jsontext.Member
		exactKey []byte
		err      error
	)
	members := jsontext.Read(text, jsontext.AnyDepth)
	for members.Next(&m) {
		switch m.Name {
		case "host":
			o.Host = stringOf(m)
		case "file":
			o.File = stringOf(m)
		case "topic":
			o.Topic = stringOf(m)
		case "partition":
			o.Partition = int32(integerOf(m))
		case "key":
			o.Key = stringOf(m)
		case "key_base64":
			exactKey, err = base64.StdEncoding.DecodeString(stringOf(m))
		case "offset":
			o.Offset, ok = integerOf(m), m.IsNumber()
		}
	}
	if err != nil {
		return o, false
	}
	o.Key = cmp.Or(string(exactKey), o.Key)
	return o, ok && members.Valid()
}

// stringOf returns "" for a member that is not a string.
func stringOf(m jsontext.Member) string {
	if m.JSON {
		return ""
	}
	return m.Value
}

func integerOf(m jsontext.Member) int64 { return gjson.Parse(m.Value).Int() }

// maxCarriedDepth is how deep the JSON from an earlier hop may be nested.
const maxCarriedDepth = 10_000

// IsWrapped reports whether an unparsed record's text is the JSON of a whole record, as an earlier hop writes it with
// `value: json`. The test is safe because only a record with a carried identity has a system before it is parsed, and
// no log line begins with the id that it will be given. The ids are compared without their bindings, which each hop
// replaces.
func (r *Record) IsWrapped() bool {
	rest, ok := strings.CutPrefix(r.Message, `{"id":`)
	if !ok || r.System == "" {
		return false
	}
	id := layout.SplitID(r.ID)
	quoted := jsontext.AppendString(make([]byte, 0, 64), cmp.Or(id.Place, id.Extra))
	return strings.HasPrefix(rest, string(quoted[:len(quoted)-1]))
}

// Unwrap replaces the text of a wrapped record by the message and the fields that it holds.
func (r *Record) Unwrap() error {
	if format.DeeperThan(maxCarriedDepth, r.Message) {
		return errors.New("the record's JSON is nested too deep")
	}
	inner, err := Decode(r.Message)
	if err != nil {
		return fmt.Errorf("the record's headers are a kafka sink's, but %w", err)
	}
	r.Message, r.Fields = inner.Message, inner.Fields
	if len(r.Raw) == 0 && !r.OmitRaw && r.Message != "" {
		r.Raw = []byte(r.Message)
	}
	return nil
}
