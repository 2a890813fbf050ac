package logs

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/spout/kafka"
)

// The headers in which a record's identity goes from a Kafka sink to a Kafka source. They are a stored format, which
// docs/logs/kafka.md describes and a test pins.
const (
	idHeader     = "topo.id"
	systemHeader = "topo.system"
	originHeader = "topo.origin"
	timeHeader   = "topo.time"
	keyHeader    = "topo.key"
	rawHeader    = "topo.raw"
	zoneHeader   = "topo.zone"
	parsedHeader = "topo.parsed"
	partHeader   = "topo.part"
	// sumHeader ties the others to the value. Stream processors copy a record's headers to all that they derive from it,
	// and records that shared an id would overwrite each other.
	sumHeader = "topo.crc32"
)

const maxOriginBytes = 1 << 20

// checkPortable refuses a record that a bolt has made such that the next hop would not take its identity.
func checkPortable(r *Record) error {
	switch {
	case r.ID == "":
		return errors.New("the record has no ID: keep the one that its source gave it")
	case !portableID(r.ID):
		return fmt.Errorf("the record's ID is not up to %d bytes of printable text", maxIDBytes)
	case !logtime.InRange(r.Time):
		return errors.New("the record's time is not between the years 1 and 9999")
	}
	return nil
}

func portableID(id string) bool {
	for i := range len(id) {
		if id[i]-' ' > '~'-' ' { // which no source's own id has
			return len(id) <= maxIDBytes && utf8.ValidString(id) && !strings.ContainsFunc(id, unicode.IsControl)
		}
	}
	return id != "" && len(id) <= maxIDBytes
}

func appendSum(dst, value []byte) []byte {
	return strconv.AppendUint(dst, uint64(crc32.ChecksumIEEE(value)), 10)
}

// identityHeaders returns the headers of r, whose value in Kafka is given, but for rawHeader. It appends their values
// to buf, in their order.
func identityHeaders(buf []byte, r *Record, value []byte) ([]byte, []kafkabolt.Header) {
	headers := make([]kafkabolt.Header, 0, 9)
	add := func(key string, grown []byte) {
		headers, buf = append(headers, kafkabolt.Header{Key: key, Value: grown[len(buf):]}), grown
	}
	add(idHeader, append(buf, r.ID...))
	add(systemHeader, append(buf, r.System...))
	add(originHeader, r.Origin.appendJSON(buf))
	if r.Time.IsZero() {
		add(timeHeader, buf)
	} else {
		add(timeHeader, r.Time.UTC().AppendFormat(buf, time.RFC3339Nano))
	}
	add(sumHeader, appendSum(buf, value))
	if r.Key != "" {
		add(keyHeader, append(buf, r.Key...))
	}
	if r.Zone != "" {
		add(zoneHeader, append(buf, r.Zone...))
	}
	if r.Parsed {
		add(parsedHeader, append(buf, "true"...))
	}
	return buf, headers
}

func appendRawHeader(headers []kafkabolt.Header, r *Record, asJSON bool) []kafkabolt.Header {
	switch {
	case r.OmitRaw || len(r.Raw) == 0 && r.Message != "":
		headers = append(headers, kafkabolt.Header{Key: rawHeader})
	case asJSON && string(r.Raw) != r.Message:
		headers = append(headers, kafkabolt.Header{Key: rawHeader, Value: r.Raw})
	}
	return headers
}

// cutSuffix ends the partHeader of a record that was cut.
const cutSuffix = " cut"

// appendPartHeader is for a value that has no fields. Without the header, the next hop would take a part of a record for
// a whole one, and its mask would miss a secret that lies across the cut.
func appendPartHeader(headers []kafkabolt.Header, r *Record) []kafkabolt.Header {
	first, isPart := r.Field(partOfField)
	if !isPart {
		return headers
	}
	if _, cut := r.Field(truncatedField); cut {
		first += cutSuffix
	}
	return append(headers, kafkabolt.Header{Key: partHeader, Value: []byte(first)})
}

// partFields reverses appendPartHeader.
func partFields(header string) (fields []Field) {
	first, cut := strings.CutSuffix(header, cutSuffix)
	if cut {
		fields = append(fields, Field{Name: truncatedField, Value: "true", JSON: true})
	}
	return append(fields, Field{Name: partOfField, Value: validText(first)})
}

// adoptIdentity gives the record of m the identity that its headers carry. Unless they are whole, well-formed and made
// for this value, it leaves r as it is: with an id of its own it can be a second row, but never replace another.
//
// Any producer can write such headers, so the id is bound to all that the producer has chosen. A record that is sent
// again has the same id, and one that differs in anything has another.
func adoptIdentity(r *Record, m *kafka.Record) {
	if adoptCarried(r, m) {
		r.ID = boundID(r.ID, m)
	}
}

// adoptCarried is adoptIdentity with the id as it stands in the headers. It reports whether it has taken them.
func adoptCarried(r *Record, m *kafka.Record) bool {
	var id, system, origin, stamp, key, raw, zone, parsed, part, sum *kafka.Header // of several with one key, the last counts
	for i := range m.Headers {
		switch h := &m.Headers[i]; h.Key {
		case idHeader:
			id = h
		case systemHeader:
			system = h
		case originHeader:
			origin = h
		case timeHeader:
			stamp = h
		case keyHeader:
			key = h
		case rawHeader:
			raw = h
		case zoneHeader:
			zone = h
		case parsedHeader:
			parsed = h
		case partHeader:
			part = h
		case sumHeader:
			sum = h
		}
	}
	if id == nil || system == nil || origin == nil || stamp == nil || sum == nil || len(origin.Value) > maxOriginBytes ||
		string(sum.Value) != string(appendSum(make([]byte, 0, 10), m.Value)) {
		return false
	}
	carried := *r
	carried.ID, carried.System, carried.Time = string(id.Value), string(system.Value), time.Time{}
	if key != nil {
		carried.Key = string(key.Value)
	}
	if zone != nil {
		carried.Zone = view(zone.Value)
	}
	var err error
	if len(stamp.Value) > 0 {
		carried.Time, err = time.Parse(time.RFC3339Nano, string(stamp.Value))
		carried.Time = carried.Time.UTC()
	}
	var isOrigin bool
	carried.Origin, isOrigin = decodeOrigin(string(origin.Value))
	if !isOrigin || err != nil || checkPortable(&carried) != nil ||
		carried.System == "" || !utf8.ValidString(carried.System) || !utf8.ValidString(carried.Key) {
		return false
	}
	// An origin without key_base64 spells a binary key with U+FFFD. Kafka's own key may still have the bytes.
	if own := r.Origin.Key; key == nil && own != carried.Origin.Key && string([]rune(own)) == carried.Origin.Key {
		carried.Origin.Key = own
	}
	carried.OmitRaw = raw != nil && len(raw.Value) == 0
	if carried.isWrapped() {
		carried.Parsed = parsed != nil
		carried.Raw = nil
		if raw != nil && !carried.OmitRaw {
			carried.Raw = raw.Value
		}
	} else if part != nil {
		carried.Fields = partFields(string(part.Value))
	}
	*r = carried
	return true
}

// headerPrefix begins the names of all the headers that a record's row can depend on.
const headerPrefix = "topo."

// boundID returns the id from the headers of m, bound to its key, its value and those headers.
func boundID(id string, m *kafka.Record) string {
	var buf [1024]byte
	content := layout.AppendFramed(layout.AppendFramed(buf[:0], m.Key), m.Value)
	for _, h := range m.Headers {
		if strings.HasPrefix(h.Key, headerPrefix) {
			content = layout.AppendFramed(layout.AppendFramed(content, []byte(h.Key)), h.Value)
		}
	}
	return layout.SplitID(id).Bind(content)
}

// maxCarriedDepth is how deep the JSON from an earlier hop may be nested.
const maxCarriedDepth = 10_000

// isWrapped reports whether an unparsed record's text is the whole record as an earlier hop wrote it, with
// `value: json`. Only a record with a carried identity has a system before it is parsed, and no log line begins with
// the id that it will be given. The ids are compared up to the binding, which each hop replaces.
func (r *Record) isWrapped() bool {
	rest, ok := strings.CutPrefix(r.Message, `{"id":`)
	if !ok || r.System == "" {
		return false
	}
	id := layout.SplitID(r.ID)
	quoted := jsontext.AppendString(make([]byte, 0, 64), cmp.Or(id.Place, id.Extra))
	return strings.HasPrefix(rest, string(quoted[:len(quoted)-1]))
}

// unwrap replaces the text of a wrapped record by the message and the fields that it holds.
func (r *Record) unwrap() error {
	if format.DeeperThan(maxCarriedDepth, r.Message) {
		return errors.New("the record's JSON is nested too deep")
	}
	inner, err := decodeRecord(r.Message)
	if err != nil {
		return fmt.Errorf("the record's headers are a kafka sink's, but %w", err)
	}
	r.Message, r.Fields = inner.Message, inner.Fields
	if len(r.Raw) == 0 && !r.OmitRaw && r.Message != "" {
		r.Raw = []byte(r.Message)
	}
	return nil
}
