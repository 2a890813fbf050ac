package logs

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/spout/kafka"
)

func newTestParser(t testing.TB, settings string) *parser {
	t.Helper()
	cfg := mustConfig(t, "sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, files: {paths: x}, "+settings+"}]")
	p, err := conf.Resolve(cfg.Sources[0].parsing.newParser)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var brokerTime = time.Date(2020, 1, 5, 0, 0, 0, 0, time.UTC)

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
		r := recordOfKafka(kafka.Record{Topic: "bus", Value: []byte(c.text), Time: brokerTime})
		err := newTestParser(t, c.settings).parse(&r)
		got := fmt.Sprintf("%s|%s|%s|%s|%v", r.System, r.Key, r.Time.Format(time.RFC3339), r.Message, r.Fields)
		if err != nil || got != c.want || string(r.Raw) != c.text {
			t.Errorf("%s, with %s: %v\n got %s\nwant %s", c.text, c.settings, err, got, c.want)
		}
	}
}

func TestATombstoneIsNotAnEmptyValue(t *testing.T) {
	p := newTestParser(t, "format: json")
	tombstone := recordOfKafka(kafka.Record{Topic: "bus", Partition: 2, Offset: 7, Key: []byte("k")})
	if err := p.parse(&tombstone); err != nil {
		t.Fatal(err)
	}
	want := `{"id":"` + tombstone.ID + `","system":"other","key":"","time":null,"message":"","fields":{"tombstone":true},` +
		`"origin":{"topic":"bus","partition":2,"offset":7,"key":"k"}}`
	if got := string(tombstone.appendJSON(nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if empty := recordOfKafka(kafka.Record{Value: []byte{}}); p.parse(&empty) == nil {
		t.Error("an empty value passed for JSON")
	}
}

func TestAFileNamesItsSystem(t *testing.T) {
	p := newTestParser(t, `system: "{file}"`)
	for path, want := range map[string]string{"/a.b/my app.log.1": "my app", "/x/syslog": "syslog", "/.app.log": "app"} {
		if got := p.systemOf(&Origin{File: path}); got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
}

func TestWithFieldLeavesTheOriginalAlone(t *testing.T) {
	for _, n := range []int{2, 100} {
		r := Record{Fields: make([]Field, 0, 200)}
		for i := range n {
			r.Fields = append(r.Fields, Field{Name: fmt.Sprint(i), Value: "old"})
		}
		changed := r.WithField("1", "new")
		if r.Fields[1].Value != "old" || changed.Fields[1].Value != "new" || len(changed.Fields) != n {
			t.Errorf("%v became %v", r.Fields, changed.Fields)
		}
	}
}

func TestFieldsOfOneNameAreMerged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 300 {
		var fields, want []Field
		for i := range n {
			f := Field{Name: strings.TrimLeft(fmt.Sprint(random.IntN(n), "_id"[:n%4]), "0"), Value: fmt.Sprint(i)}
			fields = append(fields, f)
			if at := slices.IndexFunc(want, func(w Field) bool { return w.Name == f.Name }); at >= 0 {
				want[at] = f
			} else {
				want = append(want, f)
			}
		}
		if got := distinct(fields); !slices.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	}
}

// FuzzRecordJSON checks that whatever is parsed is stored as valid JSON, safe for a terminal, and reads back the same.
func FuzzRecordJSON(f *testing.F) {
	f.Add([]byte(`{"key":"\u001b[2J\u0085","time":"2020-01-01T00:00:00.5Z","a":{"b":`+"\n"+`"\u009b`+"\u009b\"}}"), int64(0))
	f.Add([]byte("\xff\x00\"\\\u202e\x7f"), int64(1<<62))
	parsers := []*parser{newTestParser(f, "format: json"), newTestParser(f, "format: text")}
	f.Fuzz(func(t *testing.T, value []byte, millis int64) {
		for _, p := range parsers {
			r := recordOfKafka(kafka.Record{Topic: "t", Offset: 3, Value: value, Time: time.UnixMilli(millis)})
			if p.parse(&r) != nil {
				continue
			}
			line := r.appendJSON(nil)
			if !json.Valid(line) || strings.ContainsFunc(string(line), unicode.IsControl) {
				t.Fatalf("the JSON is %q", line)
			}
			back, err := decodeRecord(string(line))
			back.Raw, back.Parsed = r.Raw, r.Parsed
			sameField := cmp.Comparer(func(a, b Field) bool {
				return a == b || a.JSON && b.JSON && a.Name == b.Name &&
					string(jsontext.AppendValue(nil, a.Value)) == string(jsontext.AppendValue(nil, b.Value))
			})
			if diff := cmp.Diff(r, back, sameField); err != nil || diff != "" {
				t.Fatalf("%v\n%s", err, diff)
			}
		}
	})
}
