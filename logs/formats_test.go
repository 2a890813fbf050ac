package logs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
)

// parseSaved returns what a source makes of a file that was last written on 5 January 2020: for each record, its key,
// time, message and fields, or the error.
func parseSaved(t *testing.T, files, settings, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.log")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, brokerTime, brokerTime); err != nil {
		t.Fatal(err)
	}
	cfg := mustConfig(t, strings.Replace(sourceConfig(settings), "paths: x", "paths: x, "+files, 1))
	var lines []string
	for r, err := range cfg.Sources[0].ParseFile(path) {
		line := fmt.Sprintf("%s|%s|%s|", r.Key, r.Time.Format(time.RFC3339Nano), r.Message)
		for _, f := range r.Fields {
			line += f.Name + "=" + f.Value + ";"
		}
		if err != nil {
			line = strings.TrimPrefix(err.Error(), path)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestAChineseLog4jFileHoweverItIsSaved(t *testing.T) {
	const (
		settings = `format: log4j, pattern: '%d [%c]-[%p] %m%n', time: {zone: Asia/Shanghai}, extract: {key: 'userId = (\d+)'}`
		line     = "2019-02-12 10:33:26 [com.example.LoginController]-[INFO] 用户登陆入参：userId = 10"
		record   = "10|2019-02-12T02:33:26Z|用户登陆入参：userId = 10|logger=com.example.LoginController;level=INFO;"
		clean    = line + "\n" + line + "\n"
	)
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n" + line)
	for name, c := range map[string]struct{ files, content string }{
		"UTF-8":                       {"", clean},
		"GBK":                         {"encoding: GBK", gbk},
		"by Notepad":                  {"", "\ufeff" + line + "\r\n" + line},
		"by PowerShell":               {"", utf16},
		"two of Notepad's, joined":    {"", "\ufeff" + line + "\r\n\ufeff" + line + "\r\n"},
		"from a console":              {"", strings.ReplaceAll(clean, "INFO", "\x1b[32mINFO\x1b[0m")},
		"with blank lines and spaces": {"", "\n" + line + "  \n\r\n \n" + line + "\n\n"},
	} {
		if got := parseSaved(t, c.files, settings, c.content); got != record+"\n"+record {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestASampleIsReadInTheEncodingOfAnySource(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sample.log")
	if err := os.WriteFile(path, []byte("\xb5\xc7\xc2\xbd\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{"http: {", "flume: {", "kafka: {brokers: b, topics: t, group: g, "} {
		var got []string
		for r, err := range mustConfig(t, "sources: [{name: in, "+input+"encoding: GBK}}]"+anySink).Sources[0].ParseFile(path) {
			got = append(got, fmt.Sprint(r.Message, err))
		}
		if len(got) != 1 || got[0] != "登陆<nil>" {
			t.Errorf("%s gives %q", input, got)
		}
	}
}

func TestPitfallsOfParsing(t *testing.T) {
	t.Setenv("TZ", "UTC")
	const (
		fileTime = "2020-01-05T00:00:00Z"
		shanghai = "format: json, time: {zone: Asia/Shanghai}"
		lua      = "format: delimited, preset: nginx_lua, fields: {message: request_body, key: remote_addr}"
		request  = "01/Apr/2022:00:30:00 +0800#CS#-#CS#-#CS##CS#%s#CS#%s#CS#192.0.2.7#CS#-#CS#2022-04-01T00:30:00+08:00#CS#-#CS#"
	)
	long := strings.Repeat("x", 100_000)
	for _, c := range []struct{ name, settings, content, want string }{
		{"numbers keep their text", "format: json", `{"key":9007199254740993,"n":1582768800000,"message":1.50}`,
			"9007199254740993|" + fileTime + "|1.50|n=1582768800000;"},
		{`nginx writes \x22 in its JSON`, "format: json", `{"message":"{\x22a\x22:1}"}`, "|" + fileTime + `|{"a":1}|`},
		{"a line is longer than 64 KiB", "format: log4j, pattern: '%p %m'", "INFO " + long + "\nWARN b",
			"|" + fileTime + "|" + long + "|level=INFO;\n|" + fileTime + "|b|level=WARN;"},
		{"CST is not UTC", "format: log4j, pattern: '%d{yyyy-MM-dd HH:mm z} %m'", "2020-01-01 08:00 CST m",
			"|" + fileTime + `|m|time=2020-01-01 08:00 CST;time_error=cannot read "2020-01-01 08:00 CST" as ` +
				`"yyyy-MM-dd HH:mm z": CST can mean several zones: set time.zone to the one in which the record was written;`},
		{"CST is the source's", "format: log4j, pattern: '%d{yyyy-MM-dd HH:mm z}{Asia/Shanghai} %m'", "2020-01-01 08:00 CST m",
			"|2020-01-01T00:00:00Z|m|"},
		{"a time with no zone takes the source's", shanghai, `{"time":"2022-04-01 00:30:00","message":""}`,
			"|2022-03-31T16:30:00Z||"},
		{"an epoch takes no zone", shanghai, `{"time":1582768800000,"message":""}`, "|2020-02-27T02:00:00Z||"},
		{"December's syslog is read in January", "format: syslog", "Dec 31 23:59:59 h a: m\nJan  1 00:00:00 h a: m",
			"|2019-12-31T23:59:59Z|m|host=h;app=a;\n|2020-01-01T00:00:00Z|m|host=h;app=a;"},
		{"Feb 29 has no year", "format: syslog", "Feb 29 12:00:00 h a: m", "|2016-02-29T12:00:00Z|m|host=h;app=a;"},
		{"milliseconds follow . or , or :", "format: log4j, pattern: '%d{yyyy-MM-dd HH:mm:ss,SSS} %m'",
			"2019-02-12 10:33:26.011 m\n2019-02-12 10:33:26,011 m\n2019-02-12 10:33:26:011 m\n2019-02-12 10:33:26:11 m",
			strings.TrimSpace(strings.Repeat("|2019-02-12T10:33:26.011Z|m|\n", 4))},
		{"a request is read", lua, fmt.Sprintf(request, `a\x23CS\x23 \"b`, "-"),
			`192.0.2.7|2022-03-31T16:30:00Z|a#CS# \"b|time_local=01/Apr/2022:00:30:00 +0800;`},
		{"a body forges no address", lua, fmt.Sprintf(request, "a#CS#-#CS#10.0.0.1", "-"),
			`:1: split at "#CS#", the record has 13 columns and the source has 11…`},
		{"nor does half a separator spoil one", lua, fmt.Sprintf(request, "a", "r#CS"), ":1: in column 6 of the record…"},

		{"what cannot be seen is named", "format: syslog", "\u00a0Jan 1 00:00:00 h a: m", `:1: the record is not syslog: it does ` +
			`not begin with a time such as "Oct 11 22:14:15" or "2003-10-11T22:14:15Z" (it has a no-break space)…`},
		{"GBK that is read as UTF-8 is flagged", "", "a\xb5\xc7b\nc\ufffd", "|" + fileTime +
			"|a\ufffdb|encoding_error=it has bytes that are not of the source's encoding;\n|" + fileTime + "|c\ufffd|"},
		{"a bad byte is flagged beside a replacement character", "", "a\xff \ufffd", "|" + fileTime +
			"|a\ufffd \ufffd|encoding_error=it has bytes that are not of the source's encoding;"},
		{"UTF-16 with no byte-order mark is named", "format: log4j, pattern: '%p %m'", "I\x00N\x00F\x00O\x00",
			":1: the record does not match the source's pattern: expected \" \" at byte 2 (it looks like UTF-16…"},
		{"a line is stored raw if the source says so", "format: nginx, on_error: raw", "hello", "|" + fileTime +
			`|hello|parse_error=the record does not match the source's log_format: expected $remote_ident at byte 6;`},
		{"nginx's time follows its variable", "format: nginx, log_format: '$msec $time_local', fields: {time: time_local}",
			"1.5 01/Apr/2022:00:30:00 +0800", "|2022-03-31T16:30:00Z|1.5 01/Apr/2022:00:30:00 +0800|msec=1.5;"},
	} {
		got := parseSaved(t, "", c.settings, c.content)
		if start, cut := strings.CutSuffix(c.want, "…"); got != c.want && (!cut || !strings.HasPrefix(got, start)) {
			t.Errorf("%s:\n got %.400s\nwant %.400s", c.name, got, c.want)
		}
	}
}

const (
	hadoopSettings = `format: log4j, pattern: '%d{ISO8601} %p [%t] %c: %m%n', system: hadoop, time: {zone: Asia/Shanghai}`
	hadoopLine     = "2026-03-14 09:02:11,753 INFO [IPC Server handler 19 on 8020] com.example.shop.OrderService: " +
		"placed order A-7731 for 249.00 from 192.0.2.17, by card"
)

// FuzzStages checks that the stages of any accepted configuration can take any text.
func FuzzStages(f *testing.F) {
	f.Add(validConfig, "{}")
	f.Add(sourceConfig(hadoopSettings+`, extract: {key: 'A-(\d+)'}, clean: [drop: {equals: x}, set: {field: a, value: b}, `+
		`mask: {fields: level, matches: 'c(a)rd', words: by}]`), hadoopLine)
	f.Add(sourceConfig("format: delimited, separator: ',', columns: [a, '-', b...], on_error: raw"), `"a",b,c`)
	f.Fuzz(func(t *testing.T, config, text string) {
		cfg, err := parseConfig("f", []byte(config))
		if err != nil || strings.Contains(config, "words_file") {
			return
		}
		for _, source := range cfg.Sources {
			p, parseErr := source.spec.NewParser()
			steps, cleanErr := conf.Resolve(source.spec.NewCleaner)
			r := record.Record{Message: record.ValidText(text)}
			if parseErr == nil && cleanErr == nil && p.Parse(&r) == nil && steps.Clean(&r) == nil &&
				(r.System == "" || !json.Valid(r.AppendJSON(nil))) {
				t.Fatalf("the record is %+v", r)
			}
		}
	})
}
