package search

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/jsontext"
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
//
// In some indices it also has a stamp: see ageFromField.
const (
	maxPair     = 200      // bytes; a longer pair is cut
	maxPart     = 10 << 20 // a record's JSON, or its original bytes, as in the sinks with tables
	maxDocument = 64 << 20
	maxScratch  = 1 << 20 // the largest document whose buffers an Encoder keeps
)

// An Encoder makes documents, on one goroutine. Its zero value is ready.
type Encoder struct {
	doc, pairs, term []byte
	name             [maxPair]byte
	names            []string // of the members of the objects that are being checked
}

// Document returns the document for a record, given the record's JSON, its
// original bytes (which may be empty) and its time.
func (e *Encoder) Document(record, raw string, t time.Time) ([]byte, error) {
	if len(record) > maxPart || len(raw) > maxPart {
		return nil, errors.New("the record is too large: its JSON and its original bytes may be 10 MiB each")
	}
	r, doc := partsOf(record), e.doc[:0]

	if e.parsable(r.fields, 0) {
		doc = append(doc, record[:len(record)-1]...)
	} else {
		at := gjson.Get(record, "fields").Index
		doc = e.appendParsable(append(doc, record[:at]...), r.fields)
		doc = append(doc, record[at+len(r.fields):len(record)-1]...)
		doc = jsontext.AppendString(append(doc, `,"fields_json":`...), r.fields)
	}

	doc = layout.AppendTime(append(doc, `,"order":"`...), t)
	quote := len(doc)
	doc = jsontext.AppendString(doc, r.id)
	doc[quote] = '|'

	doc = appendWords(appendWords(append(doc, `,"words":"`...), r.message), r.key)
	pairs := e.pairs[:0]
	for name, value := range leaves(r.fields, e.name[:]) {
		if len(pairs) > 0 {
			pairs = append(pairs, ',')
		}
		e.term = appendTerm(e.term[:0], name, value)
		doc, pairs = appendWords(doc, value), jsontext.AppendString(pairs, string(e.term))
		if len(pairs) > maxDocument {
			break
		}
	}
	doc = append(append(append(doc, `","pairs":[`...), pairs...), ']')

	switch {
	case !utf8.ValidString(raw):
		doc = append(base64.StdEncoding.AppendEncode(append(doc, `,"raw_base64":"`...), []byte(raw)), '"')
	case len(raw) > 0:
		doc = jsontext.AppendString(append(doc, `,"raw":`...), raw)
	}
	if len(doc) > maxDocument {
		return nil, errors.New("the record is too large: with its search terms, its document is over 64 MiB")
	}
	if doc = append(doc, '}'); len(doc) > maxScratch {
		*e = Encoder{}
		return doc, nil
	}
	e.doc, e.pairs = doc, pairs
	return slices.Clone(doc), nil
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

// term returns the pair in the form that the member `pairs` holds.
func (p Pair) term() string { return string(appendTerm(nil, []byte(p.Name), p.Value)) }

func appendTerm(dst, name []byte, value string) []byte {
	start := len(dst)
	dst = append(append(append(dst, name...), '='), value[:min(len(value), maxPair)]...)
	dst = dst[:min(len(dst), start+maxPair)]
	if term := dst[start:]; !utf8.Valid(term) {
		dst = append(dst[:start], bytes.ToValidUTF8(term, nil)...)
	}
	return dst
}

// exact reports whether no other pair has the same term.
func (p Pair) exact() bool {
	term := p.Name + "=" + p.Value
	return len(term) <= maxPair-utf8.UTFMax && strings.Count(term, "=") == 1
}

// parsable reports whether every server can parse an object or an array. Even
// where nothing is mapped, servers reject a name that occurs twice in an
// object. Some reject a name that is blank or has a blank part between dots,
// and newer servers limit the depth and the lengths of names and numbers.
func (e *Encoder) parsable(container string, depth int) bool {
	const maxNesting = 16
	if depth > maxNesting {
		return false
	}
	outer := len(e.names)
	defer func() { e.names = slices.Delete(e.names, outer, len(e.names)) }()
	var m jsontext.Member
	for members := jsontext.Read(container, jsontext.AnyDepth); members.Next(&m); {
		if members.IsObject() {
			if !parsableName(m.Name) {
				return false
			}
			e.names = append(e.names, m.Name)
		}
		if !e.parsableValue(m, depth+1) {
			return false
		}
	}
	names := e.names[outer:]
	slices.Sort(names)
	return len(slices.Compact(names)) == len(names)
}

func (e *Encoder) parsableValue(m jsontext.Member, depth int) bool {
	const maxNumber = 100
	if m.Nests() {
		return e.parsable(m.Value, depth)
	}
	return !m.IsNumber() || len(m.Value) <= maxNumber
}

func parsableName(name string) bool {
	const maxLength, maxDots = 255, 8
	if name != "" && len(name) <= maxLength && !strings.ContainsFunc(name, func(r rune) bool { return r <= '.' || r > '~' }) {
		return true
	}
	// Half of a surrogate pair has been decoded as U+FFFD.
	if len(name) > maxLength || strings.Count(name, ".") > maxDots || strings.ContainsRune(name, utf8.RuneError) {
		return false
	}
	for part := range strings.SplitSeq(name, ".") {
		if strings.TrimFunc(part, func(r rune) bool { return r <= ' ' || r > '~' && classOf(r) == wordSeparator }) == "" {
			return false
		}
	}
	return true
}

// appendParsable appends the members of fields that a server can parse, so that users' mappings still apply to them.
func (e *Encoder) appendParsable(dst []byte, fields string) []byte {
	dst = append(dst, '{')
	seen := map[string]bool{}
	for name, value := range gjson.Parse(fields).ForEach {
		member := jsontext.Member{Value: value.Raw, JSON: true}
		if seen[name.Str] || !parsableName(name.Str) || !e.parsableValue(member, 1) {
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

// A document that cannot age with its index has a stamp, which consists of
// these members.
const (
	// ageFromField is what delete_after counts from: the end of the record's period if that is plausible, or else the
	// record's arrival.
	ageFromField = "age_from"
	// outlierField flags a document in the outliers index.
	outlierField = "outlier"
	// periodField names the period to whose index the outlier moves, once that
	// index exists.
	periodField = "period"
)

var stampMappings = object{
	ageFromField: object{"type": "date"}, outlierField: object{"type": "boolean"}, periodField: object{"type": "keyword"},
}

// dateLayout is read alike by every server, for the years 1 to 9999.
const dateLayout = "2006-01-02T15:04:05.000Z"

func date(t time.Time) string { return t.UTC().Format(dateLayout) }

// agesByDocument reports whether the index's period says nothing about the age of its documents.
func (a address) agesByDocument(now time.Time) bool { return !a.Period.dated() || a.Period.ahead(now) }

// stamp returns the JSON members, each preceded by a comma, that a record of
// the given period needs in the index.
func (a address) stamp(period Period, now time.Time) []byte {
	const start = `,"` + ageFromField + `":%q`
	const flag = `,"` + outlierField + `":true`
	switch {
	case !a.agesByDocument(now):
		return nil
	case a.Period.Name != outliers:
		return fmt.Appendf(nil, start, date(now))
	case period.plausible(now):
		return fmt.Appendf(nil, start+flag+`,"`+periodField+`":%q`, date(period.End), period.Name)
	}
	return fmt.Appendf(nil, start+flag, date(now))
}

func withStamp(doc, stamp []byte) []byte {
	if len(stamp) == 0 {
		return doc
	}
	return slices.Concat(doc[:len(doc)-1], stamp, []byte("}"))
}

// cutStamp reverses withStamp.
func cutStamp(doc []byte) (plain, stamp []byte) {
	for name, value := range gjson.ParseBytes(doc).ForEach {
		if stampMappings[name.Str] != nil {
			stamp = fmt.Appendf(stamp, ",%s:%s", name.Raw, value.Raw)
		} else {
			plain = fmt.Appendf(plain, ",%s:%s", name.Raw, value.Raw)
		}
	}
	return slices.Concat([]byte("{"), plain[min(1, len(plain)):], []byte("}")), stamp
}
