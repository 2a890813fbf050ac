package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

var arrival = time.Date(2026, 9, 9, 0, 0, 0, 0, time.UTC)

func describeParsed(r record.Record) string {
	var fields []string
	for _, f := range r.Fields {
		fields = append(fields, f.Name+"="+f.Value)
	}
	return fmt.Sprintf("%s|%s|%s|%s", r.Time.Format(time.RFC3339Nano), r.Key, r.Message, strings.Join(fields, ";"))
}

func parseFromKafka(t *testing.T, settings, text string) string {
	t.Helper()
	return describeParsed(newHop(t, "json", settings).read(kafka.Record{Topic: "t", Value: []byte(text), Time: arrival}))
}

func TestJSONOfCommonLoggersNeedsNoSetting(t *testing.T) {
	const iso = `"2026-09-08T14:05:06.5Z"`
	for text, fields := range map[string]string{
		`{"ts":1788876306.5,"msg":"hi"}`:                                                        "",
		`{"T":"2026-09-08T16:05:06.500+0200","M":"hi"}`:                                         "",
		`{"time":1788876306500,"msg":"hi"}`:                                                     "",
		`{"time":` + iso + `,"msg":"hi","time":0.25}`:                                           "time=0.25",
		`{"time":1250000000,"@timestamp":` + iso + `,"message":"hi"}`:                           "time=1250000000",
		`{"time":"12ms","timestamp":` + iso + `,"message":"hi"}`:                                "time=12ms",
		`{"@timestamp":` + iso + `,"log":{"level":"info"},"event":{},"message":"hi"}`:           `log={"level":"info"};event={}`,
		`{"instant":{"epochSecond":1788876306,"nanoOfSecond":500000000},"message":"hi"}`:        "",
		`{"timeMillis":1788876306500,"message":"hi"}`:                                           "",
		`{"@t":` + iso + `,"@mt":"hi"}`:                                                         "",
		`{"Timestamp":` + iso + `,"MessageTemplate":"{A}","RenderedMessage":"hi"}`:              "MessageTemplate={A}",
		`{"event":"hi","timestamp":` + iso + `}`:                                                "",
		`{"asctime":"2026-09-08 16:05:06,500","created":1788876306.5,"message":"hi"}`:           "asctime=2026-09-08 16:05:06,500",
		`{"log":"hi\n","time":` + iso + `}`:                                                     "",
		`{"t":{"$date":` + iso + `},"msg":"hi"}`:                                                "",
		`{"message":"hi","datetime":{"date":"2026-09-08 16:05:06.5","timezone":"Europe/Rome"}}`: "",
		`{"date":"2026-09-08","time":"14:05:06.5Z","msg":"hi"}`:                                 "date=2026-09-08",
	} {
		if got, want := parseFromKafka(t, "format: json", text), "2026-09-08T14:05:06.5Z||hi|"+fields; got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestWhatIsNotFoundIsFlagged(t *testing.T) {
	const late = "2026-09-09T00:00:00Z|"
	for _, c := range []struct{ settings, text, want string }{
		{"", `{"msg":"hi","created":1588876306}`, late + "|hi|created=1588876306"},
		{"", `{"msg":"hi","time":"2026-09-08 14:05:06"}`, late + `|hi|time=2026-09-08 14:05:06;time_error=cannot read ` +
			`"2026-09-08 14:05:06" as a time: it names no zone, and the record does not come with its host's: set time.zone`},
		{"time: {zone: Asia/Tokyo}", `{"msg":"hi","time":"2026-09-08 14:05:06"}`, "2026-09-08T05:05:06Z||hi|"},
		{"fields: {time: at}", `{"msg":"hi"}`, late + `|hi|time_error=the record has no member "at", which fields.time names`},
		{"fields: {key: id}", `{"msg":"hi"}`, late + `|hi|fields_error=the record has no member "id", which fields.key names`},
		{"fields: {key: id}", `{"msg":"hi","id":null}`, late + "|hi|id=null"},
		{"fields: {key: a.b.c.d.1}", `{"msg":"hi","a":1,"a.b":{"c.d":[5,6]}}`, late + `6|hi|a=1;a.b={"c.d":[5,6]}`},
		{"clean: [{drop: {field: msg, matches: x}}]", `{"msg":"hi"}`, late + "|hi|msg=hi"},
	} {
		if got := parseFromKafka(t, "format: json, "+c.settings, c.text); got != c.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", c.text, c.settings, got, c.want)
		}
	}
}

func TestASourceThatCannotKnowTheZoneIsRefused(t *testing.T) {
	const bus = "kafka: {brokers: b, topics: t, group: g"
	for source, refused := range map[string]bool{
		"http: {}, format: log4j, pattern: '%d %m'":                         true,
		"http: {}, format: json, time: yyyyMMdd HHmm":                       true,
		bus + ", trust_headers: false}, format: log4j, pattern: '%d %m'":    true,
		bus + "}, format: log4j, pattern: '%d %m'":                          false,
		"http: {}, format: log4j, pattern: '%d %m', time: {zone: UTC}":      false,
		"http: {}, format: log4j, pattern: '%d{ISO8601}{UTC} %m'":           false,
		"http: {}, format: log4j, pattern: '%d{yyyy-MM-dd HH:mm:ssXXX} %m'": false,
		`http: {}, format: json, time: "yyyy-MM-dd'T'HH:mm:ss'Z'"`:          false,
		"http: {}, format: syslog":                                          false,
	} {
		_, err := parseConfig("f", []byte("sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, "+source+"}]"))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "set time.zone") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestTheNextHopParsesJSONOnlyOnce(t *testing.T) {
	const line = `{"ts":"2026-09-08 23:05:06","id":7,"msg":"{\"id\":8}"}`
	shipped := record.Record{ID: "id-1", System: "shop", Time: arrival, Message: line, Raw: []byte(line), Zone: "Asia/Tokyo"}
	relay, store := newHop(t, "json", ""), newHop(t, "json", "format: json, fields: {key: id}")
	const want = `2026-09-08T14:05:06Z|7|{"id":8}|`
	parsed := store.read(store.write(relay.read(relay.write(shipped))))
	if got := describeParsed(parsed); got != want {
		t.Errorf("an unparsed line gives %s", got)
	}
	for name, change := range map[string]func(*record.Record){
		"with no original bytes": func(r *record.Record) { r.OmitRaw = true },
		"with no zone or marker": func(r *record.Record) { r.Zone, r.Parsed = "", false },
	} {
		r := parsed
		change(&r)
		if got := describeParsed(store.read(store.write(r))); got != want {
			t.Errorf("a parsed record %s gives %s", name, got)
		}
	}
}
