package stage

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

// filesStages returns the stages of a files source that has these settings.
func filesStages(t testing.TB, settings string) *Stages {
	t.Helper()
	doc, err := conf.Parse("f", []byte("{files: {paths: x}, "+settings+"}"))
	if err != nil {
		t.Fatal(err)
	}
	m := doc.Root().Map()
	m.Get("files")
	s := &Stages{Parsing: ReadParsing(m)}
	s.OwnOrigin = true
	s.ReadCleaning(m, &s.Parsing)
	m.Close()
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	return s
}

func newTestParser(t testing.TB, settings string) *Parser {
	t.Helper()
	p, err := filesStages(t, settings).NewParser()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParsing(t *testing.T) {
	const broker = "2020-01-05T00:00:00Z"
	for _, c := range []struct{ settings, text, want string }{
		{"format: text", "a\xffb", "other||" + broker + "|a\ufffdb|" +
			"[{encoding_error it has bytes that are not of the source's encoding false}]"},
		{`system: "x-{topic}", add_fields: {type: 航班}`, "hi", "x-bus||" + broker + "|hi|[{type 航班 false}]"},
		{"format: json", `{"system":"a","key":9007199254740993,"time":1582768800000,"message":"m","n":1.0}`,
			"a|9007199254740993|2020-02-27T02:00:00Z|m|[{n 1.0 true}]"},
		{"format: json", `{"system":" ","key":null}`, `other||` + broker + `|{"system":" ","key":null}|[{key null true}]`},
		{"format: json, add_fields: {b: mine}", `{"message":"1","a":1,"b":2,"a":3,"message":""}`,
			"other||" + broker + "||[{a 3 true} {b mine false}]"},
		{"format: json, system: fixed", `{"system":"a","message":"m"}`, "fixed||" + broker + "|m|[{system a false}]"},
		{"format: json, system: fallback, fields: {system: type}", `{"type":"a","message":"m"}`, "a||" + broker + "|m|[]"},
		{"format: json, system: fallback, fields: {system: type}", `{"message":"m"}`, "fallback||" + broker + "|m|[]"},
		{"format: json, systems: [a]", `{"system":"b","message":"m"}`, "other||" + broker + "|m|[{system b false}]"},
		{"format: json, fields: {system: meta.app, key: a.b}", `{"meta":{"app":"x"},"a.b":7,"message":"m"}`,
			"x|7|" + broker + `|m|[{meta {"app":"x"} true}]`},
		{"format: json, time: epoch_s", `{"time":"soon","message":"m"}`, "other||" + broker +
			`|m|[{time soon false} {time_error cannot read "soon" as epoch_s: it is not a number false}]`},
		{`format: regex, pattern: '^(?P<time>.{15}) (?P<key>\w+) (?P<pid>\d+)', time: {layout: "MMM d HH:mm:ss", zone: "+08:00"}`,
			"Dec 31 23:00:00 u 12", "other|u|2019-12-31T15:00:00Z|Dec 31 23:00:00 u 12|[{pid 12 false}]"},
	} {
		r := kafkaio.ToRecord(kafka.Record{Topic: "bus", Value: []byte(c.text), Time: brokerTime})
		err := newTestParser(t, c.settings).Parse(&r)
		got := fmt.Sprintf("%s|%s|%s|%s|%v", r.System, r.Key, r.Time.Format(time.RFC3339), r.Message, r.Fields)
		if err != nil || got != c.want || string(r.Raw) != c.text {
			t.Errorf("%s, with %s: %v\n got %s\nwant %s", c.text, c.settings, err, got, c.want)
		}
	}
}

func TestATombstoneIsNotAnEmptyValue(t *testing.T) {
	p := newTestParser(t, "format: json")
	tombstone := kafkaio.ToRecord(kafka.Record{Topic: "bus", Partition: 2, Offset: 7, Key: []byte("k")})
	if err := p.Parse(&tombstone); err != nil {
		t.Fatal(err)
	}
	want := `{"id":"` + tombstone.ID + `","system":"other","key":"","time":null,"message":"","fields":{"tombstone":true},` +
		`"origin":{"topic":"bus","partition":2,"offset":7,"key":"k"}}`
	if got := string(tombstone.AppendJSON(nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if empty := kafkaio.ToRecord(kafka.Record{Value: []byte{}}); p.Parse(&empty) == nil {
		t.Error("an empty value passed for JSON")
	}
}

func TestAFileNamesItsSystem(t *testing.T) {
	p := newTestParser(t, `system: "{file}"`)
	for path, want := range map[string]string{"/a.b/my app.log.1": "my app", "/x/syslog": "syslog", "/.app.log": "app"} {
		if got := (&record.Origin{File: path}).ExpandSystem(p.fallback); got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
}

// FuzzRecordJSON checks that whatever is parsed is stored as valid JSON, safe for a terminal, and reads back the same.
func FuzzRecordJSON(f *testing.F) {
	f.Add([]byte(`{"key":"\u001b[2J\u0085","time":"2020-01-01T00:00:00.5Z","a":{"b":`+"\n"+`"\u009b`+"\u009b\"}}"), int64(0))
	f.Add([]byte("\xff\x00\"\\\u202e\x7f"), int64(1<<62))
	parsers := []*Parser{newTestParser(f, "format: json"), newTestParser(f, "format: text")}
	f.Fuzz(func(t *testing.T, value []byte, millis int64) {
		for _, p := range parsers {
			r := kafkaio.ToRecord(kafka.Record{Topic: "t", Offset: 3, Value: value, Time: time.UnixMilli(millis)})
			if p.Parse(&r) != nil {
				continue
			}
			line := r.AppendJSON(nil)
			if !json.Valid(line) || strings.ContainsFunc(string(line), unicode.IsControl) {
				t.Fatalf("the JSON is %q", line)
			}
			back, err := record.Decode(string(line))
			back.Raw, back.Parsed = r.Raw, r.Parsed
			sameField := cmp.Comparer(func(a, b record.Field) bool {
				return a == b || a.JSON && b.JSON && a.Name == b.Name &&
					string(jsontext.AppendValue(nil, a.Value)) == string(jsontext.AppendValue(nil, b.Value))
			})
			if diff := cmp.Diff(r, back, sameField); err != nil || diff != "" {
				t.Fatalf("%v\n%s", err, diff)
			}
		}
	})
}

var brokerTime = time.Date(2020, 1, 5, 0, 0, 0, 0, time.UTC)

func TestASchemaRegistrysHeaderIsSkipped(t *testing.T) {
	const object = `{"key":"7"}`
	p := newTestParser(t, "format: json")
	for _, header := range []string{"\x00\x00\x00\x00\x07", "\x00\x00\x01\x86\xa1", "\x00\x00\x00\n{", "\x00\x00\x00\x00\x00\x00\x00\x01\xff"} {
		r := kafkaio.ToRecord(kafka.Record{Value: []byte(header + object)})
		if err := p.Parse(&r); err != nil || r.Key != "7" || r.Message != object || len(r.Fields) > 0 || string(r.Raw) != header+object {
			t.Errorf("after %q: %+v, %v", header, r, err)
		}
	}
}

func TestParsingLog4jAllocatesOnlyTheFields(t *testing.T) {
	p := newTestParser(t, hadoopSettings)
	for _, text := range []string{hadoopLine, hadoopLine + "\njava.io.IOException\n\tat a.B.c(B.java:3)"} {
		allocations := testing.AllocsPerRun(100, func() {
			if r := (record.Record{Message: text}); p.Parse(&r) != nil || len(r.Fields) != 3 {
				t.Fatalf("it is parsed as %+v", r.Fields)
			}
		})
		if allocations > 1 {
			t.Errorf("%v allocations for %q", allocations, text)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for _, c := range []struct{ name, settings, text string }{
		{"log4j", hadoopSettings, hadoopLine},
		{"regex", `format: regex, pattern: '^(?P<time>\S+ \S+) (?P<level>\w+) \[(?P<thread>.*?)\] (?P<logger>\S+): (?P<message>.*)'`,
			hadoopLine},
		{"nginx", "format: nginx", `192.0.2.7 - - [14/Mar/2026:09:02:11 +0800] "GET /orders/7731?full=1 HTTP/1.1" 200 612 ` +
			`"https://example.com/" "Mozilla/5.0 (X11; Linux x86_64)"`},
		{"syslog", "format: syslog", "<38>Jan  4 09:02:11 web1 sshd[4711]: Accepted publickey for ann from 192.0.2.7 port 50022"},
		{"nginx_lua", "format: delimited, preset: nginx_lua", "14/Mar/2026:09:02:11 +0800#CS#GET /orders/7731 HTTP/1.1#CS#GET#CS#" +
			"#CS##CS#https://example.com/#CS#192.0.2.7#CS#Mozilla/5.0#CS#2026-03-14T09:02:11+08:00#CS#10.0.0.1#CS#lang=en"},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := newTestParser(b, c.settings)
			b.ReportAllocs()
			b.SetBytes(int64(len(c.text)))
			for b.Loop() {
				if r := (record.Record{Message: c.text, Time: brokerTime}); p.Parse(&r) != nil || p.SawBadTime {
					b.Fatal("it is not parsed")
				}
			}
		})
	}
}

// FuzzIdentityHeaders gives a Kafka source what looks like an earlier hop's record. Whatever it takes from the headers
// and the value must leave a record that can be stored, and found again.
func FuzzIdentityHeaders(f *testing.F) {
	f.Add("a", "shop", `{"host":"h","file":"/f","offset":1}`, "2020-01-01T00:00:00Z", "k", `{"id":"a","fields":{"b":[1]}}`)
	f.Add("\x00", "", `{"topic":"t","partition":1e99,"offset":-1}`, "", "\xff", "text")
	p := newTestParser(f, "format: text")
	f.Fuzz(func(t *testing.T, id, system, origin, stamp, key, value string) {
		m := kafka.Record{Topic: "t", Value: []byte(value)}
		for name, text := range map[string]string{
			kafkaio.IDHeader: id, kafkaio.SystemHeader: system, kafkaio.OriginHeader: origin, kafkaio.TimeHeader: stamp, kafkaio.KeyHeader: key,
			kafkaio.SumHeader: string(kafkaio.AppendSum(nil, m.Value)),
		} {
			m.Headers = append(m.Headers, kafka.Header{Key: name, Value: []byte(text)})
		}
		r := kafkaio.ToRecord(m)
		kafkaio.AdoptIdentity(&r, &m)
		if p.Parse(&r) != nil {
			return
		}
		err := r.MakeStorable(nil)
		if _, ordered := layout.Order(layout.RowKey(r.Key, r.Time, r.ID)); err != nil || !ordered ||
			!json.Valid(r.AppendJSON(nil)) {
			t.Fatalf("%+v cannot be stored: %v", r, err)
		}
	})
}

const (
	hadoopSettings = `format: log4j, pattern: '%d{ISO8601} %p [%t] %c: %m%n', system: hadoop, time: {zone: Asia/Shanghai}`
	hadoopLine     = "2026-03-14 09:02:11,753 INFO [IPC Server handler 19 on 8020] com.example.shop.OrderService: " +
		"placed order A-7731 for 249.00 from 192.0.2.17, by card"
)
