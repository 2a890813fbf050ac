package kafkaio

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

// The headers in which a record's identity goes from a Kafka sink to a Kafka source. They are a stored format, which
// docs/logs/kafka.md describes and a test pins.
const (
	IDHeader     = "topo.id"
	SystemHeader = "topo.system"
	OriginHeader = "topo.origin"
	TimeHeader   = "topo.time"
	KeyHeader    = "topo.key"
	rawHeader    = "topo.raw"
	zoneHeader   = "topo.zone"
	parsedHeader = "topo.parsed"
	partHeader   = "topo.part"
	// SumHeader is a checksum of the value. Stream processors copy a record's headers to every record that they derive
	// from it, and without the checksum those records would share an id and overwrite each other.
	SumHeader = "topo.crc32"
)

const maxOriginBytes = 1 << 20

// CheckPortable refuses a record whose identity the next hop would not accept. Only a user's bolt can make such a record.
func CheckPortable(r *record.Record) error {
	if r.ID != "" && !portableID(r.ID) {
		return fmt.Errorf("the record's ID is not up to %d bytes of printable text", layout.MaxIDBytes)
	}
	return r.CheckPlace()
}

func portableID(id string) bool {
	for i := range len(id) {
		if id[i]-' ' > '~'-' ' { // not printable ASCII, which the id from a source always is
			return len(id) <= layout.MaxIDBytes && utf8.ValidString(id) && !strings.ContainsFunc(id, unicode.IsControl)
		}
	}
	return id != "" && len(id) <= layout.MaxIDBytes
}

// AppendSum appends the SumHeader of a value.
func AppendSum(dst, value []byte) []byte {
	return strconv.AppendUint(dst, uint64(crc32.ChecksumIEEE(value)), 10)
}

// IdentityHeaders returns the headers that carry the identity of r, whose value in Kafka is given. It appends their
// values to buf in their order, and returns the grown buf.
func IdentityHeaders(buf []byte, r *record.Record, value []byte) ([]byte, []kafkabolt.Header) {
	headers := make([]kafkabolt.Header, 0, 9)
	add := func(key string, grown []byte) {
		headers, buf = append(headers, kafkabolt.Header{Key: key, Value: grown[len(buf):]}), grown
	}
	add(IDHeader, append(buf, r.ID...))
	add(SystemHeader, append(buf, r.System...))
	add(OriginHeader, r.Origin.AppendJSON(buf))
	if r.Time.IsZero() {
		add(TimeHeader, buf)
	} else {
		add(TimeHeader, r.Time.UTC().AppendFormat(buf, time.RFC3339Nano))
	}
	add(SumHeader, AppendSum(buf, value))
	if r.Key != "" {
		add(KeyHeader, append(buf, r.Key...))
	}
	if r.Zone != "" {
		add(zoneHeader, append(buf, r.Zone...))
	}
	if r.Parsed {
		add(parsedHeader, append(buf, "true"...))
	}
	return buf, headers
}

// AppendRawHeader appends the header that holds the record's original bytes, if the value does not hold them. An empty
// header says that the record has none.
func AppendRawHeader(headers []kafkabolt.Header, r *record.Record, asJSON bool) []kafkabolt.Header {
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

// AppendPartHeader marks a part of a split record, for a value that carries no fields. Without the header, the next hop
// would take the part for a whole record, and its mask would miss a secret that lies across the cut.
func AppendPartHeader(headers []kafkabolt.Header, r *record.Record) []kafkabolt.Header {
	first, isPart := r.Field(record.PartOfField)
	if !isPart {
		return headers
	}
	if _, cut := r.Field(record.TruncatedField); cut {
		first += cutSuffix
	}
	return append(headers, kafkabolt.Header{Key: partHeader, Value: []byte(first)})
}

// AdoptIdentity gives r, the record of m, the identity that m's headers carry. It leaves r as it is unless the headers
// are complete, well-formed and made for this value. With an id of its own, r can at worst be a second row, and never
// replaces another record.
//
// Any producer can write such headers, so the id is bound to everything that the producer has chosen. A record that is
// sent again has the same id, and a record that differs in anything has another.
func AdoptIdentity(r *record.Record, m *kafka.Record) {
	if AdoptCarried(r, m) {
		r.ID = boundID(r.ID, m)
	}
}

// AdoptCarried is like AdoptIdentity, but takes the id exactly as the headers give it. It reports whether it has
// changed r.
func AdoptCarried(r *record.Record, m *kafka.Record) bool {
	var id, system, origin, stamp, key, raw, zone, parsed, part, sum *kafka.Header // of several with one key, the last counts
	for i := range m.Headers {
		switch h := &m.Headers[i]; h.Key {
		case IDHeader:
			id = h
		case SystemHeader:
			system = h
		case OriginHeader:
			origin = h
		case TimeHeader:
			stamp = h
		case KeyHeader:
			key = h
		case rawHeader:
			raw = h
		case zoneHeader:
			zone = h
		case parsedHeader:
			parsed = h
		case partHeader:
			part = h
		case SumHeader:
			sum = h
		}
	}
	if id == nil || system == nil || origin == nil || stamp == nil || sum == nil || len(origin.Value) > maxOriginBytes ||
		string(sum.Value) != string(AppendSum(make([]byte, 0, 10), m.Value)) {
		return false
	}
	carried := *r
	carried.ID, carried.System, carried.Time = string(id.Value), string(system.Value), time.Time{}
	if key != nil {
		carried.Key = string(key.Value)
	}
	if zone != nil {
		carried.Zone = record.View(zone.Value)
	}
	var err error
	if len(stamp.Value) > 0 {
		carried.Time, err = time.Parse(time.RFC3339Nano, string(stamp.Value))
		carried.Time = carried.Time.UTC()
	}
	var isOrigin bool
	carried.Origin, isOrigin = record.DecodeOrigin(string(origin.Value))
	if !isOrigin || err != nil || CheckPortable(&carried) != nil ||
		carried.System == "" || !utf8.ValidString(carried.System) || !utf8.ValidString(carried.Key) {
		return false
	}
	// An origin without key_base64 spells a binary key with U+FFFD. Kafka's own key may still have the bytes.
	if own := r.Origin.Key; key == nil && own != carried.Origin.Key && string([]rune(own)) == carried.Origin.Key {
		carried.Origin.Key = own
	}
	carried.OmitRaw = raw != nil && len(raw.Value) == 0
	if carried.IsWrapped() {
		carried.Parsed = parsed != nil
		carried.Raw = nil
		if raw != nil && !carried.OmitRaw {
			carried.Raw = raw.Value
		}
	} else if part != nil {
		first, cut := strings.CutSuffix(string(part.Value), cutSuffix)
		carried.Fields = record.PartFields(record.ValidText(first), cut)
	}
	*r = carried
	return true
}

// headerPrefix begins the names of all the headers that a record's row can depend on.
const headerPrefix = "topo."

// boundID returns the id from the headers of m, with a hash of m's key, value and identity headers.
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

// ToRecord returns the unparsed record of m, without regard to its headers. It copies no text, since the spout never
// changes or reuses a record's bytes.
func ToRecord(m kafka.Record) (r record.Record) {
	r.ID = layout.KafkaID(m.Topic, m.Partition, m.Offset, m.Key, m.Value, m.Time)
	r.Message, r.Raw = record.ValidText(record.View(m.Value)), m.Value
	r.Origin.Topic, r.Origin.Partition, r.Origin.Offset, r.Origin.Key = m.Topic, m.Partition, m.Offset, record.View(m.Key)
	if logtime.InRange(m.Time) { // a producer can send any number
		r.Time = m.Time.UTC()
	}
	if m.Value == nil {
		r.Fields = []record.Field{{Name: record.TombstoneField, Value: "true", JSON: true}}
	}
	return r
}
