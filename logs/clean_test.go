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
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/topology"
)

func sourceConfig(settings string) string {
	return "sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, files: {paths: x}, " + settings + "}]"
}

func TestOnlyAnOriginThatASenderChoseIsMasked(t *testing.T) {
	for input, want := range map[string]string{"flume: {}": "*** /u/***", "files: {paths: x}": "web1 /u/13800138000"} {
		steps, _ := conf.Resolve(mustConfig(t,
			"sources: [{name: in, "+input+", clean: [mask: {fields: host, patterns: phone}]}]"+anySink).Sources[0].spec.NewCleaner)
		r := record.Record{Fields: []record.Field{{Name: "host", Value: "web1"}}, Origin: record.Origin{Host: "web1", File: "/u/13800138000"}}
		if err := steps.Clean(&r); err != nil || r.Origin.Host+" "+r.Origin.File != want {
			t.Errorf("%s: the origin is %+v, want %s: %v", input, r.Origin, want, err)
		}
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

func TestATopologyThatSkipsTheRulesDoesNotStart(t *testing.T) {
	source := mustConfig(t, sourceConfig("clean: [mask: {fields: a}]")).Sources[0]
	topo := newTopology(t.TempDir())
	source.Parse(topo, source.ReadNothing(topo).Shuffle())
	if err := topology.Run(t.Context(), topo); err == nil || !strings.Contains(err.Error(), "the source's Clean") {
		t.Errorf("the run ended with %v", err)
	}
}

func TestOnlyTheDeadLetterOfAnUnparsedLineHoldsItsSecret(t *testing.T) {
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

func TestNoDeadLetterIsRoutedUntilItsRecordIsMasked(t *testing.T) {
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
