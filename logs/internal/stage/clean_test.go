package stage

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

// NewChain returns a function that parses and cleans a record as a source with these settings does.
func newStages(t testing.TB, settings string) func(*record.Record) error {
	t.Helper()
	p := newTestParser(t, settings)
	steps, err := conf.Resolve(filesStages(t, settings).NewCleaner)
	if err != nil {
		t.Fatal(err)
	}
	return func(r *record.Record) error {
		if err := p.Parse(r); err != nil {
			return err
		}
		return steps.Clean(r)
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
		r := kafkaio.ToRecord(kafka.Record{Value: []byte(c.text)})
		err := newStages(t, c.settings)(&r)
		got := fmt.Sprintf("%s|%s|%s|%v", r.System, r.Key, r.Message, r.Fields)
		if errors.Is(err, ErrDropped) {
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
		r := kafkaio.ToRecord(kafka.Record{Topic: "bus", Value: []byte(text)})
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

func TestCleaningLeavesItsInputAlone(t *testing.T) {
	steps, _ := conf.Resolve(filesStages(t, "clean: [mask: {fields: a}, set: {field: b, value: new}]").NewCleaner)
	fields := []record.Field{{Name: "a", Value: "old"}, {Name: "b", Value: "old"}}
	r := record.Record{Fields: fields}
	if err := steps.Clean(&r); err != nil || fmt.Sprint(fields, r.Fields) !=
		"[{a old false} {b old false}] [{a *** false} {b new false}]" {
		t.Errorf("%v became %v: %v", fields, r.Fields, err)
	}
}

func TestRulesReadTheOrigin(t *testing.T) {
	stages := newStages(t, `format: json, extract: {system: {field: origin.file, matches: '/(\w+)/[^/]*$'}, `+
		`at: {field: origin.offset, matches: '.+'}, h: {field: origin.host, matches: '.+'}, p: {field: origin.partition, matches: '.+'}}, `+
		`clean: [drop: {field: origin.topic, equals: noise}, drop: {field: fields.level, equals: DEBUG}]`)
	for _, c := range []struct {
		record record.Record
		want   string
	}{
		{record.Record{Message: "{}", Origin: record.Origin{Host: "web1", File: "/log/shop/a.log", Offset: 9}}, "shop [{at 9 false} {h web1 false}] <nil>"},
		{record.Record{Message: "{}", Origin: record.Origin{Topic: "t", Partition: 3}}, "other [{at 0 false} {p 3 false}] <nil>"},
		{record.Record{Message: `{"origin":{"host":"own"}}`}, `other [{origin {"host":"own"} true} {at 0 false} {h own false}] <nil>`},
		{record.Record{Message: "{}", Origin: record.Origin{Topic: "noise"}}, "dropped"},
		{record.Record{Message: `{"level":"DEBUG"}`}, "dropped"},
	} {
		r := c.record
		err := stages(&r)
		if got := fmt.Sprint(r.System, " ", r.Fields, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s, want %s", c.record, got, c.want)
		}
	}
}
