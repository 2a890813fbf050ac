package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func sourceConfig(settings string) string {
	return "sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, files: {paths: x}, " + settings + "}]"
}

// newStages returns a function that parses and cleans a record as a source with these settings does.
func newStages(t testing.TB, settings string) func(*Record) error {
	t.Helper()
	p := newTestParser(t, settings)
	steps, err := conf.Resolve(mustConfig(t, sourceConfig(settings)).Sources[0].newCleaner)
	if err != nil {
		t.Fatal(err)
	}
	return func(r *Record) error {
		if err := p.parse(r); err != nil {
			return err
		}
		return steps.clean(r)
	}
}

func TestCleaning(t *testing.T) {
	const log4j = `format: log4j, pattern: "%p %m", `
	for _, c := range []struct{ settings, text, want string }{
		{log4j + `extract: {key: 'userId = (\d+)', order: 'A-\d+', way: 'by (card)|in (cash)', none: x(y)}`,
			"INFO userId = 10 paid A-7 in cash", "other|10|userId = 10 paid A-7 in cash|[{level INFO false} {order A-7 false} {way cash false}]"},
		{`format: json, systems: [a], extract: {system: {field: meta.path, matches: '^/(\w+)'}}`,
			`{"message":"m","meta":{"path":"/b/c"}}`, `other||m|[{meta {"path":"/b/c"} true} {system b false}]`},

		{log4j + `clean: [drop: {field: level, matches: '^DEBUG$'}]`, "DEBUG x", "dropped"},
		{log4j + `clean: [drop: {field: level, matches: '^DEBUG$'}]`, "INFO x", "other||x|[{level INFO false}]"},
		{log4j + `clean: [drop: {field: level, equals: [WARN, ERROR], not: true}]`, "INFO x", "dropped"},
		{log4j + `clean: [drop: [{field: level, equals: INFO}, {matches: ping}]]`, "INFO ping", "dropped"},
		{log4j + `clean: [drop: [{field: level, equals: INFO}, {matches: ping}]]`, "INFO x", "other||x|[{level INFO false}]"},
		{`format: json, clean: [drop: {field: user, equals: ""}]`, "{}", "dropped"},
		{`format: json, fields: {system: type}, clean: [drop: {field: type, equals: test}]`, `{"type":"test"}`, "dropped"},

		{`clean: [set: {field: kind, value: other}, set: {field: kind, value: login, when: {field: message, matches: 登陆}}]`,
			"用户登陆", "other||用户登陆|[{kind login false}]"},
		{`clean: [set: {field: system, value: audit, when: {matches: sudo}}, drop: {field: system, equals: other}]`,
			"sudo", "audit||sudo|[]"},

		{`format: json, clean: [mask: {fields: "password, pin", patterns: Phone, words: 机密, with: "[x]"}]`,
			`{"pin":7,"a":{"tel":13800138000},"13800138000":"机密"}`,
			`other||{"pin":"[x]","a":{"tel":"[x]"},"[x]":"[x]"}|[{pin [x] false} {a {"tel":"[x]"} true} {[x]#3 [x] false}]`},
		// A client that sends the system's name as a secret must not move its record to another table.
		{`system: shop, clean: [mask: {params: token}]`, "token=shop", "shop||token=***|[]"},
	} {
		r := recordOfKafka(kafka.Record{Value: []byte(c.text)})
		err := newStages(t, c.settings)(&r)
		got := fmt.Sprintf("%s|%s|%s|%v", r.System, r.Key, r.Message, r.Fields)
		if errors.Is(err, errDropped) {
			got, err = "dropped", nil
		}
		if err != nil || got != c.want {
			t.Errorf("%s, with %s: %v\n got %s\nwant %s", c.text, c.settings, err, got, c.want)
		}
	}
}

func TestAMaskedValueIsInNoPartOfTheRecord(t *testing.T) {
	const secret = "13800138000"
	const lua = "t#CS#GET /?a=1 HTTP/1.1#CS#GET#CS##CS#%s#CS#%s#CS#192.0.2.7#CS#ua#CS#2026-03-14T09:02:11+08:00#CS#::1#CS#%s"
	for _, c := range []struct{ settings, mask, text string }{
		{"format: json", "fields: password", `{"password":"@","message":"tried @","key":"u@","system":"@","x":["@"],"@":1}`},
		{"format: json", "fields: password", `{"password":"@","password":"other","message":"m"}`},
		{"format: json", "fields: password", `{"a":{"PASSWORD":"\u0031` + secret[1:] + `"},"time":"@"}`},
		{"format: json, fields: {key: tel}", "fields: tel", `{"tel":@}`},
		{"format: json, fields: {system: tel}", "fields: tel", `{"tel":@}`},
		{"format: json, systems: [a]", "patterns: phone", `{"system":"@"}`},
		{"format: json, time: yyyy-MM-dd", "patterns: phone", `{"time":"a time that ends in @"}`},
		{"format: delimited, separator: '|', columns: [user, password]", "fields: password", "ann|@"},
		{"format: delimited, separator: '|', columns: [user, '-', message]", "patterns: phone", "ann|@|m"},
		{"format: delimited, preset: nginx_lua", "cookies: sid", fmt.Sprintf(lua, "s=@", "/@", "a=1; sid=@")},
		{"format: delimited, preset: nginx_lua", "params: tel", fmt.Sprintf(lua, `a=\x22&tel=@`, "-", "-")},
		{"format: nginx, log_format: '$status $arg_tel'", "params: tel", "200 @"},
		{"format: syslog", "fields: tel", `<13>1 - h a - - [u tel="x" tel="@"] called @`},
		{"format: log4j, pattern: '%p [%X{tel}] %m'", "fields: tel", "INFO [@] failed\nError: no user @\n\tat A.b"},
		{`extract: {key: 'tel=(\d+)', other: '\d+'}`, "fields: tel", "tel=@"},
		{`extract: {key: 'user (\d+)'}`, `matches: 'user (\d+)'`, "user @"},
		{"format: json", `matches: '"tel":"(\d+)"'`, `{"tel":"@"}`},
		{"format: nginx, log_format: '$status \"$request\"'", `matches: '^GET /u/(\w+)'`, `200 "GET /u/@"`},
	} {
		text := strings.ReplaceAll(c.text, "@", secret)
		r := recordOfKafka(kafka.Record{Topic: "bus", Value: []byte(text)})
		if strings.Contains(c.text, "tried") {
			r.Origin.Key = secret
		}
		if err := newStages(t, c.settings+", clean: [mask: {"+c.mask+"}]")(&r); err != nil {
			t.Errorf("%s: %v", text, err)
		}
		if all := fmt.Sprintf("%+v %s", r, r.Raw); strings.Contains(all, secret[1:8]) || !r.OmitRaw {
			t.Errorf("%s, with %s:\n%s", text, c.settings, all)
		}
	}
}

func TestOnlyAnOriginThatASenderChoseIsMasked(t *testing.T) {
	for input, want := range map[string]string{"flume: {}": "*** /u/***", "files: {paths: x}": "web1 /u/13800138000"} {
		steps, _ := conf.Resolve(mustConfig(t,
			"sources: [{name: in, "+input+", clean: [mask: {fields: host, patterns: phone}]}]"+anySink).Sources[0].newCleaner)
		r := Record{Fields: []Field{{Name: "host", Value: "web1"}}, Origin: Origin{Host: "web1", File: "/u/13800138000"}}
		if err := steps.clean(&r); err != nil || r.Origin.Host+" "+r.Origin.File != want {
			t.Errorf("%s: the origin is %+v, want %s: %v", input, r.Origin, want, err)
		}
	}
}

func TestCleaningLeavesItsInputAlone(t *testing.T) {
	steps, _ := conf.Resolve(mustConfig(t,
		sourceConfig("clean: [mask: {fields: a}, set: {field: b, value: new}]")).Sources[0].newCleaner)
	fields := []Field{{Name: "a", Value: "old"}, {Name: "b", Value: "old"}}
	r := Record{Fields: fields}
	if err := steps.clean(&r); err != nil || fmt.Sprint(fields, r.Fields) !=
		"[{a old false} {b old false}] [{a *** false} {b new false}]" {
		t.Errorf("%v became %v: %v", fields, r.Fields, err)
	}
}

func TestMistakesInFormatsAndRules(t *testing.T) {
	for settings, want := range map[string]string{
		"format: log4j":                                      `"pattern" is required`,
		"format: log4j, pattern: '%d %lvel'":                 `pattern: unknown conversion %lvel: did you mean "level"?`,
		"format: log4j, pattern: '%m', fields: {key: uid}":   `gives no member "uid"`,
		"format: nginx, pattern: $a":                         "nginx takes log_format",
		"separator: '|'":                                     `this key needs "format: delimited"`,
		"format: delimited, columns: a":                      "a separator is required",
		"format: delimited, preset: nginx-lua":               `did you mean "nginx_lua"?`,
		"format: delimited, separator: x, columns: [a, a]":   `two columns are called "a"`,
		"format: delimited, separator: x, columns: 'a...,b'": "only the last column",
		"on_error: raw, clean: [mask: {fields: a}]":          "must not store it",
		"extract: {time: x}":                                 "cannot read or set the record's time",
		"extract: {a: }":                                     "a pattern is required",
		"extract: {a: '(?<=x)y'}":                            "no look-around",
		"clean: [dorp: {}]":                                  `did you mean "drop"?`,
		"clean: [drop: ]":                                    "would drop every record",
		"clean: [drop: {matches: ''}]":                       `"matches" is required`,
		"clean: [drop: {field: a}]":                          "one of matches, equals is required",
		"clean: [set: {field: a}]":                           `"value" is required`,
		"clean: [mask: {fields: []}]":                        "would hide nothing",
		"clean: [mask: {feilds: a}]":                         `did you mean "fields"?`,
		"clean: [mask: {patterns: [e-mail]}]":                `did you mean "email"?`,
		`clean: [mask: {fields: a, with: '"'}]`:              "would break the JSON",
	} {
		_, err := parseConfig("f", []byte(sourceConfig(settings)))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "f:2: ") ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %v\nwant one error, with %s", settings, err, want)
		}
	}
}

func TestAMisspeltFieldIsAWarning(t *testing.T) {
	cfg := mustConfig(t, sourceConfig(`format: log4j, pattern: '%p %m', extract: {levels: x}, clean: [`+
		`drop: {field: Level, equals: a}, drop: {field: levels, equals: a}, drop: {field: datacenter, equals: a}]`))
	want := `[f:2: sources[0].clean[0].drop.field: the source's format gives no field "Level": did you mean "level"?]`
	if got := fmt.Sprint(cfg.Sources[0].Warnings()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestATopologyThatPassesOverTheRulesDoesNotStart(t *testing.T) {
	source := mustConfig(t, sourceConfig("clean: [mask: {fields: a}]")).Sources[0]
	topo := newTopology(t.TempDir())
	source.Parse(topo, source.ReadNothing(topo).Shuffle())
	if err := topology.Run(t.Context(), topo); err == nil || !strings.Contains(err.Error(), "the source's Clean") {
		t.Errorf("the run ended with %v", err)
	}
}

func TestOnlyTheLetterOfAnUnparsedLineHoldsItsSecret(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	log := `{"system":"a","password":"stored-secret"}` + "\n" + `{"system":"b","password":"refused-secret"}` + "\n" +
		`{"password":"unparsed-secret"` + "\n" + `{"level":"DEBUG"}` + "\n"
	if err := os.WriteFile("app.log", []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := mustConfig(t, `
sources:
  - {name: app, files: {paths: app.log}, format: json, clean: [drop: {field: level, equals: DEBUG}, mask: {fields: password}]}
sinks:
  - {name: db, sqlite: {path: logs.db, max_tables: 1}}`)
	run(t, wire(cfg, "data"))

	if records := query(t, openReader(t, cfg), Query{}); len(records) != 1 || !strings.Contains(records[0].Message, `"***"`) {
		t.Errorf("the sink has %+v", records)
	}
	if letters := deadLetters(t, "data"); len(letters) != 2 || !strings.Contains(letters[""], "max_tables") {
		t.Errorf("the dead letters are %q", letters)
	}
	var holders []string
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == "app.log" {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte("stored-secret")) || bytes.Contains(data, []byte("refused-secret")) {
			t.Errorf("%s holds a masked value", path)
		}
		if info, _ := entry.Info(); bytes.Contains(data, []byte("unparsed-secret")) {
			holders = append(holders, fmt.Sprint(filepath.Dir(path), " ", info.Mode()))
		}
		return err
	})
	if err != nil || fmt.Sprint(holders) != "[data/test/dead-letters -rw-------]" {
		t.Errorf("the unparsed line is in %v: %v", holders, err)
	}
}

func TestNoLetterIsRoutedUntilItsRecordIsMasked(t *testing.T) {
	t.Chdir(t.TempDir())
	log := `{"password":"unparsed secret"` + "\n" + `{"key":"refused","password":"secret"}` + "\n" + `{"password":"secret"}`
	if err := os.WriteFile("x", []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	source := mustConfig(t, sourceConfig("format: json, clean: [mask: {fields: password}]")).Sources[0]
	topo := newTopology("data")
	cleaned := source.Clean(topo, source.Parse(topo, source.ReadOnce(topo).Shuffle()))
	topology.AddBolt(topo, "own", cleaned.Shuffle(), bolt.Sink(func(_ *topology.Context, r Record) error {
		if r.Key == "refused" {
			return topology.Permanent(errors.New("refused"))
		}
		return errors.New("this fails every try, so the spout gives up the line as it was read")
	}))
	var routed []string
	topology.AddBolt(topo, "letters", topology.DeadLetters(topo).Shuffle(),
		bolt.Sink(func(_ *topology.Context, l topology.DeadLetter) error {
			routed = append(routed, fmt.Sprint(l.Component, " ", bytes.Contains(l.Value, []byte("secret"))))
			return nil
		}))
	run(t, topo)
	if local := deadLetters(t, "data"); fmt.Sprint(routed) != "[own false]" || len(local) != 2 {
		t.Errorf("routed, and whether with the secret: %v; local: %q", routed, local)
	}
}

func BenchmarkMask(b *testing.B) {
	stages := newStages(b, "format: delimited, preset: nginx_lua, "+
		"clean: [mask: {fields: password, cookies: sid, params: token, patterns: [phone, email, card], words: [机密, secret]}]")
	text := "14/Mar/2026:09:02:11 +0800#CS#POST /login?token=8f14e45fceea167a HTTP/1.1#CS#POST#CS#application/json#CS#" +
		`{"user":"13800138000","password":"hunter22"}#CS#https://example.com/#CS#192.0.2.7#CS#Mozilla/5.0 (X11; Linux x86_64)` +
		"#CS#2026-03-14T09:02:11+08:00#CS#10.0.0.1#CS#lang=en; sid=c9f0f895fb98ab91"
	b.ReportAllocs()
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if err := stages(&Record{Message: text}); err != nil {
			b.Fatal(err)
		}
	}
}
