package search

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/layout"
)

// A document is the record's JSON with these members added:
//
//	order         the time and the id, as in a row key. A date holds only milliseconds, and cannot break ties.
//	words         the words that Filter.Text looks among. The standard analyzer would keep "java.lang.Error" in one
//	              piece, and a server need have no other, so they are split here.
//	pairs         NAME=VALUE for each value in `fields`. So any field can be searched, and none needs a mapping.
//	raw           the original bytes, or raw_base64 if they are not UTF-8
//	fields_json   the whole of `fields` as a string, if it has members that a server would refuse to parse
const (
	maxPair     = 200      // bytes; a longer pair is cut
	maxPart     = 10 << 20 // a record's JSON, or its original bytes, as in the sinks with tables
	maxDocument = 64 << 20
)

// Document returns the document of a record, which is given as JSON. Its raw bytes may be empty.
func Document(record, raw []byte, t time.Time) ([]byte, error) {
	if len(record) > maxPart || len(raw) > maxPart {
		return nil, errors.New("the record is too large: its JSON and its original bytes may be 10 MiB each")
	}
	r := gjson.ParseBytes(record)
	fields := r.Get("fields")
	doc := make([]byte, 0, 2*len(record)+len(fields.Raw)+len(raw)+128)

	if parsable(fields, 0) {
		doc = append(doc, record[:len(record)-1]...)
	} else {
		doc = appendParsable(append(doc, record[:fields.Index]...), fields)
		doc = append(doc, record[fields.Index+len(fields.Raw):len(record)-1]...)
		doc = gjson.AppendJSONString(append(doc, `,"fields_json":`...), fields.Raw)
	}

	order := string(layout.AppendTime(nil, t)) + "|" + r.Get("id").Str
	doc = gjson.AppendJSONString(append(doc, `,"order":`...), order)

	doc = append(doc, `,"words":"`...)
	for s := range texts(r) {
		doc = appendWords(doc, s)
	}

	doc = append(doc, `","pairs":[`...)
	for name, value := range leaves(fields, maxPair) {
		if doc[len(doc)-1] != '[' {
			doc = append(doc, ',')
		}
		if doc = gjson.AppendJSONString(doc, Pair{name, value}.term()); len(doc) > maxDocument {
			break
		}
	}
	doc = append(doc, ']')

	switch {
	case !utf8.Valid(raw):
		doc = append(base64.StdEncoding.AppendEncode(append(doc, `,"raw_base64":"`...), raw), '"')
	case len(raw) > 0:
		doc = gjson.AppendJSONString(append(doc, `,"raw":`...), string(raw))
	}
	if len(doc) > maxDocument {
		return nil, errors.New("the record is too large: with its search terms, its document is over 64 MiB")
	}
	return append(doc, '}'), nil
}

// restore reverses Document. The record's JSON may keep the added members.
func restore(doc []byte) (record, raw []byte, err error) {
	var fields gjson.Result
	record = doc
	for name, value := range gjson.ParseBytes(doc).ForEach {
		switch name.Str {
		case "fields":
			fields = value
		case "fields_json":
			record = slices.Concat(doc[:fields.Index], []byte(value.Str), doc[fields.Index+len(fields.Raw):])
		case "raw":
			raw = []byte(value.Str)
		case "raw_base64":
			if raw, err = base64.StdEncoding.DecodeString(value.Str); err != nil {
				return nil, nil, fmt.Errorf("its raw_base64 is damaged: %w", err)
			}
		}
	}
	return record, raw, nil
}

// term returns the pair as `pairs` holds it.
func (p Pair) term() string {
	term := p.Name + "=" + p.Value[:min(len(p.Value), maxPair)]
	return strings.ToValidUTF8(term[:min(len(term), maxPair)], "")
}

// exact reports whether no other pair has the same term.
func (p Pair) exact() bool {
	term := p.Name + "=" + p.Value
	return len(term) <= maxPair-utf8.UTFMax && strings.Count(term, "=") == 1
}

// parsable reports whether every server can parse a value. Even where nothing is mapped, they refuse a name that occurs
// twice in an object, some refuse a name that is blank or has a blank part between dots, and the JSON parsers of the
// newer ones bound the lengths of names and numbers, and the depth.
func parsable(v gjson.Result, depth int) bool {
	const maxNumber, maxNesting = 100, 16
	switch {
	case v.Type == gjson.Number:
		return len(v.Raw) <= maxNumber
	case v.Type != gjson.JSON:
		return true
	case depth > maxNesting:
		return false
	}
	seen := map[string]bool{}
	for name, inner := range v.ForEach {
		if v.IsObject() {
			if seen[name.Str] || !parsableName(name.Str) {
				return false
			}
			seen[name.Str] = true
		}
		if !parsable(inner, depth+1) {
			return false
		}
	}
	return true
}

func parsableName(name string) bool {
	const maxLength, maxDots = 255, 8
	// Half of a surrogate pair has been decoded as U+FFFD.
	if len(name) > maxLength || strings.Count(name, ".") > maxDots || strings.ContainsRune(name, utf8.RuneError) {
		return false
	}
	for part := range strings.SplitSeq(name, ".") {
		if strings.TrimFunc(part, func(r rune) bool { return r <= ' ' || r > '~' && classOf(r) == gap }) == "" {
			return false
		}
	}
	return true
}

// appendParsable appends the members of fields that a server can parse, so that users' mappings still apply to them.
func appendParsable(dst []byte, fields gjson.Result) []byte {
	dst = append(dst, '{')
	seen := map[string]bool{}
	for name, value := range fields.ForEach {
		if seen[name.Str] || !parsableName(name.Str) || !parsable(value, 1) {
			continue
		}
		if len(seen) > 0 {
			dst = append(dst, ',')
		}
		seen[name.Str] = true
		dst = append(append(append(dst, name.Raw...), ':'), value.Raw...)
	}
	return append(dst, '}')
}
