package logs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// A hop is a Kafka sink and a source that reads what it writes.
type hop struct {
	*testing.T
	maker  *sink.MessageMaker
	input  *source.Kafka
	parser *stage.Parser
}

func newHop(t *testing.T, value, src string) hop {
	cfg := mustConfig(t, fmt.Sprintf(`
sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, %s}]
sinks: [{name: out, kafka: {brokers: b, topic: "log.{system}", value: %s}}]`, src, value))
	out := cfg.Sinks[0].spec.Output.(*sink.Kafka)
	s, _, err := out.Resolve()
	p, parserErr := cfg.Sources[0].spec.NewParser()
	if err != nil || parserErr != nil {
		t.Fatal(err, parserErr)
	}
	return hop{t, out.NewMessageMaker(s.Topics), cfg.Sources[0].spec.Input.(*source.Kafka), p}
}

func (h hop) write(r record.Record) kafka.Record {
	h.Helper()
	out, err := h.maker.Message(&r)
	if err != nil {
		h.Fatal(err)
	}
	m := kafka.Record{Topic: out.Topic, Offset: 99, Time: time.Now(), Key: out.Key, Value: out.Value}
	m.Headers = append(m.Headers, out.Headers...)
	return m
}

func (h hop) read(m kafka.Record) record.Record {
	h.Helper()
	r := h.input.Record(m)
	if err := h.parser.Parse(&r); err != nil {
		h.Fatal(err)
	}
	return r
}

func (h hop) expect(in, want record.Record) {
	h.Helper()
	got := h.read(h.write(in))
	got.ID = strings.TrimSuffix(got.ID, layout.SplitID(got.ID).Binding)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		h.Error(diff)
	}
}

func shopRecord() record.Record {
	return record.Record{
		ID: "id-1", System: "shop", Key: "k", Time: time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC), Message: "hi",
		Origin: record.Origin{Host: "web1", File: "/a.log", Offset: 12}, Raw: []byte("hi"),
	}
}

func TestKafkaHeadersAreAStoredFormat(t *testing.T) {
	r := shopRecord()
	r.Raw = []byte("INFO hi")
	m := newHop(t, "json", "").write(r)
	got := fmt.Sprintf("%s %s %s\n%s", m.Topic, m.Key, m.Value, m.Headers)
	const origin = `{"host":"web1","file":"/a.log","offset":12}`
	want := `log.shop k {"id":"id-1","system":"shop","key":"k","time":"2001-02-03T04:05:06.000000007Z","message":"hi",` +
		`"fields":{},"origin":` + origin + "}\n[{topo.id id-1} {topo.system shop} {topo.origin " + origin + "} " +
		"{topo.time 2001-02-03T04:05:06.000000007Z} {topo.crc32 4247847309} {topo.key k} {topo.raw INFO hi}]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAJSONValueComesOutAsTheSameRecord(t *testing.T) {
	for name, change := range map[string]func(*record.Record){
		"plain":    func(*record.Record) {},
		"bare":     func(r *record.Record) { r.System, r.Key, r.Time = record.OtherSystem, "", time.Time{} },
		"own raw":  func(r *record.Record) { r.Raw = []byte("\xb5\xc7 hi") },
		"no raw":   func(r *record.Record) { r.Raw, r.OmitRaw = nil, true },
		"odd text": func(r *record.Record) { r.ID, r.System, r.Message = `"航"`, "航 班\n", "{\"key\":1}\x1b" },
		"of Kafka": func(r *record.Record) {
			r.Key, r.Origin = "", record.Origin{Topic: "t", Partition: 3, Offset: 1 << 60, Key: "own"}
		},
		"tombstone": func(r *record.Record) {
			r.Message, r.Raw, r.Fields = "", nil, []record.Field{{Name: record.TombstoneField, Value: "true", JSON: true}}
		},
		"fields": func(r *record.Record) {
			r.Fields = []record.Field{
				{Name: "n", Value: "9007199254740993", JSON: true}, {Name: "time", Value: "soon"}, {Name: "id", Value: `{"a":[1]}`, JSON: true},
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := shopRecord()
			change(&r)
			for _, source := range []string{"format: json", "format: text", "format: json, fields: {key: id, message: time}"} {
				newHop(t, "json", source).expect(r, r)
			}
		})
	}
}

func TestABinaryKeySurvivesEveryHop(t *testing.T) {
	for _, value := range []string{"json", "raw", "flume"} {
		h := newHop(t, value, "")
		for _, key := range []string{"\x00\x00\x00\xc8", "\x00\x00\x00\xc9", "\x00\x00\x00\ufffd", "航\xe7\x8f", "\xff\xfe"} {
			m := kafka.Record{Topic: "t", Key: []byte(key), Value: []byte("hi")}
			for n := range 4 {
				r := h.read(m)
				if n == 2 { // as a bolt might
					r.Key = r.Origin.Key
				}
				if m = h.write(r); string(m.Key) != key || r.Origin.Key != key {
					t.Fatalf("value: %s, hop %d: %q became %q, and in the origin %q", value, n+1, key, m.Key, r.Origin.Key)
				}
			}
		}
	}
}

func TestABinaryKeyIsAStoredFormat(t *testing.T) {
	const (
		key    = "\x00\xc8\xc8"
		asText = `{"topic":"t","partition":0,"offset":7,"key":"\u0000` + "\ufffd\ufffd\""
	)
	h := newHop(t, "raw", "")
	m := h.write(h.read(kafka.Record{Topic: "t", Offset: 7, Key: []byte(key), Value: []byte("hi")}))
	origin := &m.Headers[slices.IndexFunc(m.Headers, func(h kafka.Header) bool { return h.Key == kafkaio.OriginHeader })]
	if want := asText + `,"key_base64":"AMjI"}`; string(origin.Value) != want {
		t.Errorf("got  %s\nwant %s", origin.Value, want)
	}

	origin.Value = []byte(asText + "}")
	if got := h.read(m).Origin; got != (record.Origin{Topic: "t", Offset: 7, Key: key}) {
		t.Errorf("without key_base64, the origin is %#v", got)
	}
	m.Key = []byte("\xffanother")
	if got := h.read(m).Origin.Key; got != "\x00\ufffd\ufffd" {
		t.Errorf("without key_base64 and under another key, the origin's is %q", got)
	}
}

func TestALaterHopParsesWhatAnEarlierOneShips(t *testing.T) {
	in := shopRecord()
	in.Message = `{"type":"crm","message":"inner"}`
	in.Raw = []byte(in.Message)
	h := newHop(t, "raw", "format: json, fields: {system: type}")

	want := in
	want.Message, want.Fields, want.Parsed = "inner", []record.Field{{Name: "type", Value: "crm"}}, true
	h.expect(in, want)

	in.System, want.System, want.Fields = record.OtherSystem, "crm", nil
	h.expect(in, want)

	in, want = shopRecord(), shopRecord()
	want.Key, want.Message, want.Parsed = "h", "i", true
	newHop(t, "json", `format: regex, pattern: "(?P<key>.)(?P<message>.)"`).expect(in, want)
}

func TestRawValues(t *testing.T) {
	h, r := newHop(t, "raw", ""), shopRecord()
	r.Raw, r.OmitRaw = []byte("secret"), true
	for _, h := range []hop{h, newHop(t, "json", "")} {
		if m := h.write(r); strings.Contains(fmt.Sprintf("%s %s", m.Value, m.Headers), "secret") || !h.read(m).OmitRaw {
			t.Errorf("keep_raw: false gives %s, %s", m.Value, m.Headers)
		}
	}
	for _, value := range [][]byte{nil, {}} {
		r := h.read(kafka.Record{Topic: "t", Key: []byte("own"), Value: value})
		if m := h.write(r); m.Value == nil != (value == nil) || string(m.Key) != "own" {
			t.Errorf("%#v is passed on as %#v, with the key %q", value, m.Value, m.Key)
		}
	}
}

func TestForeignHeadersDoNoHarm(t *testing.T) {
	h := newHop(t, "raw", "")
	good := h.write(shopRecord())
	ignored := func(what string, m kafka.Record) {
		t.Helper()
		if diff := cmp.Diff(kafkaio.ToRecord(m), h.input.Record(m)); diff != "" {
			t.Errorf("%.80s: %.500s", what, diff)
		}
	}
	for key, values := range map[string][]string{
		kafkaio.IDHeader:     {"", "a\x00b", "\xff", strings.Repeat("x", 513)},
		kafkaio.SystemHeader: {"", "\xff"},
		kafkaio.OriginHeader: {"", "7", "{}", `{"offset":"1"}`, `{"offset":1`, `{"offset":1,"key_base64":"?"}`, strings.Repeat("[", 1<<20)},
		kafkaio.TimeHeader:   {"yesterday", "0000-01-01T00:00:00Z", "9999-12-31T23:59:59-01:00"},
		kafkaio.SumHeader:    {"", "1"},
	} {
		m := good
		m.Headers = slices.DeleteFunc(slices.Clone(good.Headers), func(h kafka.Header) bool { return h.Key == key })
		ignored("without "+key, m)
		for _, value := range values {
			m.Headers = append(slices.Clone(good.Headers), kafka.Header{Key: key, Value: []byte(value)})
			ignored(key+"="+value, m)
		}
	}
	derived := good
	derived.Value = []byte("another value under copied headers")
	ignored("a derived record", derived)

	h.input = mustConfig(t, `
sources: [{name: in, kafka: {brokers: b, topics: t, group: g, trust_headers: false}}]
sinks: [{name: out, sqlite: {path: p}}]`).Sources[0].spec.Input.(*source.Kafka)
	ignored("trust_headers: false", good)
}

func TestARecordWithoutAnIdentityIsRefused(t *testing.T) {
	for _, r := range []record.Record{{}, {ID: "a\nb"}, {ID: "a", Time: time.Date(10000, 1, 2, 0, 0, 0, 0, time.UTC)}} {
		if _, err := newHop(t, "json", "").maker.Message(&r); !topology.IsPermanent(err) {
			t.Errorf("%+v gives %v", r, err)
		}
	}
}

func TestKafkaMistakes(t *testing.T) {
	const head = "sources: [{name: in, kafka: {brokers: b, topics: t, group: g}}]\nsinks: "
	const sink = "[{name: out, kafka: {brokers: b, topic: u}}]\n"
	for text, want := range map[string]string{
		"[{name: out, kafka: {brokers: b}}]":                                  `f:2: sinks[0].kafka: "topic" is required`,
		"[{name: out, kafka: {brokers: b, topic: '{system}'}}]":               "name any topic",
		"[{name: out, kafka: {brokers: b, topic: u, value: jsno}}]":           `did you mean "json"`,
		"[{name: out, kafka: {brokers: b, topic: u, properties: {acks: 2}}}]": "use all, 1 or 0",
		"[{name: out, kafka: {brokers: b, topic: t}}]":                        "its sink out writes to",
		sink + "dead_letters: {kafka: {brokers: b, topic: t}}":                "the dead letters go to",
		sink + "dead_letters: {kafka: {brokers: b, topic: 'd.{system}'}}":     "not a topic's name",
		sink + "dead_letters: {kafka: }":                                      `"brokers" is required`,
		sink + "dead_letters: {maxsize: 1GiB}":                                `f:3: dead_letters: unknown key "maxsize"`,
		sink + "dead_letters: {max_size: lots}":                               "expected a size",
	} {
		if _, err := parseConfig("f", []byte(head+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestASourceMustNotReadWhatThePipelineWrites(t *testing.T) {
	for _, c := range []struct {
		reads, system, sink, dead string
		loops                     bool
	}{
		{`topics: [out]`, "", "out", "dead", true},
		{`topics: ["${T}"]`, "", "${T}", "dead", true},
		{`topics: [log.shop]`, "shop", "log.{system}", "dead", true},
		{`pattern: 'log\..*'`, "", "log.{system}", "dead", true},
		{`pattern: 'log\..*'`, "{topic}", "log.{system}", "dead", true},
		{`pattern: 'log\..*'`, "", "log.clean", "dead", true},
		{`pattern: 'log\..*'`, "", "out", "log.dead", true},
		{`topics: [log.raw]`, "shop", "log.{system}", "dead", false},
		{`pattern: 'log\..*'`, "", "clean.log.{system}", "dead", false},
	} {
		_, err := parseConfig("f", fmt.Appendf(nil, `
sources: [{name: in, system: %q, kafka: {brokers: "b:1", group: g, %s}}]
sinks: [{name: out, kafka: {brokers: "b:1", topic: %q}}]
dead_letters: {kafka: {brokers: "b:1", topic: %q}}`, c.system, c.reads, c.sink, c.dead))
		if c.loops && !strings.Contains(fmt.Sprint(err), "go round for ever") || !c.loops && err != nil {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAPartOfACutRecordStaysOneThroughAHop(t *testing.T) {
	part := shopRecord()
	part.ID = layout.FileID(1, 4096)
	part.Fields = []record.Field{{Name: record.TruncatedField, Value: "true", JSON: true}, {Name: record.PartOfField, Value: layout.FileID(1, 0)}}
	for _, value := range []string{"json", "raw"} {
		newHop(t, value, "format: text").expect(part, part)

		masking := newHop(t, value, "clean: [{mask: {fields: pin}}]")
		r := masking.input.Record(masking.write(part))
		if err := masking.parser.Parse(&r); !errors.Is(err, stage.ErrCutSecret) {
			t.Errorf("value: %s: a source with a mask gives %v", value, err)
		}
	}
}
