package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/topo/topo/spout/kafka"
)

func TestAnExtractedPieceOfASecretIsHidden(t *testing.T) {
	for _, c := range []struct{ extract, text, want string }{
		{`key: 'pin=(\d+)'`, "pin=12", "***|pin=***|[]"},
		{`key: 'password=(\w+)'`, "password=abc!def", "***|password=***|[]"},
		{`message: 'password=(.*)'`, "password=abc next=1", "|*** next=1|[]"},
		{`bin: 'card (\d{8})'`, "card 4111111111111111", "|card ***|[{bin *** false}]"},
		{`a: 'pin=(\S+ \S+)', b: {field: a, matches: '^..'}`, "pin=123 n=4", "|pin=*** n=4|[{a *** n=4 false} {b *** false}]"},
		{`key: ' n=(\d+)'`, "pin=123 n=12", "12|pin=*** n=12|[]"},
	} {
		r := Record{Message: c.text}
		err := newStages(t, "extract: {"+c.extract+"}, clean: [mask: {fields: [pin, password], patterns: card}]")(&r)
		if got := fmt.Sprintf("%s|%s|%v", r.Key, r.Message, r.Fields); got != c.want || err != nil {
			t.Errorf("%s, with %s: %v\n got %s\nwant %s", c.text, c.extract, err, got, c.want)
		}
	}
}

func TestAWordAfterANameTakesNoKeyLevelOrTable(t *testing.T) {
	stages := newStages(t, "format: json, clean: [mask: {fields: [token, password]}]")
	for _, message := range []string{"stale token: billing was skipped", "lost token: 7731 signs in anew", "new password: WARN from smtp"} {
		r := Record{Message: `{"system":"billing","key":"7731","level":"WARN","message":"` + message + `"}`}
		if err := stages(&r); err != nil || fmt.Sprint(r.System, " ", r.Key, r.Fields) != "billing 7731[{level WARN false}]" {
			t.Errorf("%s gave %+v: %v", message, r, err)
		}
	}
}

func TestANameThatSyslogTakesForAProgramStillNamesASecret(t *testing.T) {
	stages := newStages(t, "format: syslog, clean: [mask: {fields: [password, api_key]}]")
	for text, want := range map[string]string{
		"web1 password: open sesame user=kim":        "*** user=kim",
		"API key: k-1234 accepted":                   "*** accepted",
		"web1 reset-password[7]: started":            "started",
		"web1 gdm-password]: gkr-pam unlocked a key": "gkr-pam unlocked a key",
	} {
		r := Record{Message: "<13>Mar 14 09:02:11 " + text}
		if err := stages(&r); err != nil || r.Message != want {
			t.Errorf("%s gave %q, want %q: %v", text, r.Message, want, err)
		}
	}
}

func TestAColumnThatItsHeaderNamesAsASecretIsHiddenUnderAnyName(t *testing.T) {
	for _, c := range []struct{ columns, header, want string }{
		{"[user, '-', note]", "user,password,note", "kim,***,ok [{user kim false} {password *** false} {note ok false}]"},
		{"[user, pw, note]", "user,Password,note", "kim,***,ok [{user kim false} {Password *** false} {pw *** false} {note ok false}]"},
		{"[user, '-', note]", "user,pet,note", "kim,sesame,ok [{user kim false} {note ok false}]"},
	} {
		r := Record{Message: "kim,sesame,ok", Header: c.header}
		err := newStages(t, "format: delimited, separator: ',', columns: "+c.columns+", clean: [mask: {fields: password}]")(&r)
		if got := fmt.Sprint(r.Message, " ", r.Fields); got != c.want || err != nil {
			t.Errorf("%s under %s: %v\n got %s\nwant %s", c.columns, c.header, err, got, c.want)
		}
	}
}

func TestNoSystemTakesASecretPastAMask(t *testing.T) {
	const secret = "13800138000"
	for _, c := range []struct {
		settings string
		record   Record
	}{
		{"format: json, fields: {system: tel}, systems: [a], clean: [mask: {fields: tel}]", Record{Message: `{"tel":"` + secret + `"}`}},
		{"system: shop, clean: [mask: {patterns: phone}]", Record{System: secret}}, // as a header gives it
		{`system: "{file}", clean: [mask: {patterns: phone}]`, Record{Origin: Origin{File: "/" + secret}}},
	} {
		source, _ := cleanedBy(t, c.settings)
		stages, _ := source.newStages()
		if err := stages.apply(&c.record); err != nil || strings.Contains(string(c.record.appendJSON(nil)), secret) {
			t.Errorf("%s gave %+v: %v", c.settings, c.record, err)
		}
	}
}

func TestARecordThatAMaskCannotReadIsADeadLetter(t *testing.T) {
	const line = "登录 密码=abc12345"
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(line)
	byChance, _ := simplifiedchinese.GBK.NewEncoder().String("状态") // its bytes are valid UTF-8 too
	viaHop := func(settings, value string) kafka.Record {
		h := newHop(t, "json", settings)
		return h.write(h.read(kafka.Record{Topic: "t", Value: []byte(value)}))
	}
	for _, c := range []struct {
		encoding string
		sent     kafka.Record
		want     string
	}{
		{"utf-8", kafka.Record{Value: []byte(gbk)}, "not of the source's encoding"},
		{"gbk", kafka.Record{Value: []byte("密码=abc12345")}, "it is UTF-8"},
		{"windows-1252", kafka.Record{Value: []byte("contraseña=abc12345")}, "it is UTF-8"},
		{"utf-8", kafka.Record{Value: []byte("\x00p\x00i\x00n\x00=\x001")}, "UTF-16"},
		{"utf-8", viaHop("", gbk), "an earlier hop read it in the wrong encoding"},
		{"utf-8", viaHop("format: delimited, separator: '|', columns: [a, 密码], on_error: raw", "a|b|c"), "an earlier hop could not parse it"},
		{"gbk", kafka.Record{Value: []byte(gbk)}, "not JSON"},
		{"gbk", kafka.Record{Value: []byte(byChance)}, "not JSON"},
	} {
		source := mustConfig(t, "sources: [{name: in, kafka: {brokers: b, topics: t, group: g, encoding: "+c.encoding+
			"}, format: json, clean: [mask: {fields: 密码}]}]"+anySink).Sources[0]
		stages, _ := source.newStages()
		r := source.input.(*kafkaInput).record(c.sent)
		if err := stages.apply(&r); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "abc1") {
			t.Errorf("%q as %s: %v; want an error with %q", c.sent.Value, c.encoding, err, c.want)
		}
	}
}

func TestAQueryFindsAHashedKeyByItsPlainValue(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("MASK_KEY", "0123456789abcdef")
	for name, text := range map[string]string{
		"key": "0123456789abcdef\n",
		"a":   `{"user":"kim"}` + "\n" + `{"user":"lee"}` + "\n" + `{"user":"kim","n":2}` + "\n",
		"b":   "for cn/13800138000\nfor kim\nfor pin=4711\nfor cn/13900139000\nlogin=7731 for 7731\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg := mustConfig(t, `
sources:
  - {name: a, files: {paths: a}, format: json, fields: {key: user}, clean: [mask: {fields: user, hash: {key: "${MASK_KEY}"}}]}
  - name: b
    files: {paths: b}
    extract: {key: 'for (\S+)'}
    clean: [mask: {fields: pin}, mask: {fields: login, patterns: phone, hash: {key_file: key}}]
sinks: [{name: db, sqlite: {path: logs.db}}]`)
	run(t, wire(cfg, "data"))
	reader := openReader(t, cfg)
	for key, want := range map[string]int{"kim": 3, "lee": 1, "cn/13800138000": 1, "7731": 1, "pin=4711": 0, "ann": 0} {
		if got := query(t, reader, Query{Key: key}); len(got) != want {
			t.Errorf("the key %s finds %+v, want %d records", key, got, want)
		}
	}

	hashed := query(t, reader, Query{Key: "lee"})[0].Key
	os.Unsetenv("MASK_KEY")
	if _, err := reader.Count(t.Context(), Query{Key: "lee"}); err == nil || !strings.Contains(err.Error(), "MASK_KEY is not set") {
		t.Errorf("a query without the hash's key gave %v", err)
	}
	if got := query(t, reader, Query{Key: hashed}); len(got) != 1 || strings.Contains(hashed, "lee") {
		t.Errorf("the stored key %s finds %+v", hashed, got)
	}
}

func TestNoErrorQuotesTheKeyOfAHash(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("SHORT", "sesame")
	for hash, want := range map[string]string{
		"sesame":                       "a hash needs a key",
		"":                             "a hash needs a key",
		"{key: sesame-sesame-sesame}":  "must not stand in this file",
		`{key: "${SHORT}"}`:            "must have 16 to 4096 bytes",
		`{key: "${MASK_KEY_NOT_SET}"}`: "MASK_KEY_NOT_SET is not set",
		"{key_file: absent}":           "no such file",
		"{key_file: a}, with: x":       "keep one of the two",
	} {
		cfg, err := parseConfig("f", []byte(sourceConfig("clean: [mask: {fields: a, hash: "+hash+" }]")))
		if err == nil {
			_, err = cfg.Sources[0].newStages()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("hash: %s gave %v; want an error with %q", hash, err, want)
		}
	}
}

func TestRulesReadTheOrigin(t *testing.T) {
	stages := newStages(t, `format: json, extract: {system: {field: origin.file, matches: '/(\w+)/[^/]*$'}, `+
		`at: {field: origin.offset, matches: '.+'}, h: {field: origin.host, matches: '.+'}, p: {field: origin.partition, matches: '.+'}}, `+
		`clean: [drop: {field: origin.topic, equals: noise}, drop: {field: fields.level, equals: DEBUG}]`)
	for _, c := range []struct {
		record Record
		want   string
	}{
		{Record{Message: "{}", Origin: Origin{Host: "web1", File: "/log/shop/a.log", Offset: 9}}, "shop [{at 9 false} {h web1 false}] <nil>"},
		{Record{Message: "{}", Origin: Origin{Topic: "t", Partition: 3}}, "other [{at 0 false} {p 3 false}] <nil>"},
		{Record{Message: `{"origin":{"host":"own"}}`}, `other [{origin {"host":"own"} true} {at 0 false} {h own false}] <nil>`},
		{Record{Message: "{}", Origin: Origin{Topic: "noise"}}, "dropped"},
		{Record{Message: `{"level":"DEBUG"}`}, "dropped"},
	} {
		r := c.record
		err := stages(&r)
		if got := fmt.Sprint(r.System, " ", r.Fields, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s, want %s", c.record, got, c.want)
		}
	}
}

// Every source of the shipped files must mask, and so must each of the manual's that receives web requests.
func TestTheShippedConfigurationsMaskCookiesAndCredentials(t *testing.T) {
	const text = "GET /?access_token=" + planted + "1&password=" + planted + "2 HTTP/1.1\nCookie: a=" + planted + "3\nAuthorization: Basic " + planted
	configs := map[string]string{}
	for _, pattern := range []string{"../examples/logtopology/configs/*.yaml", "../examples/logtopology/configs/*/*.yaml", "../docs/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if filepath.Ext(path) == ".yaml" {
				configs[path] = string(data)
			}
			for i, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(data), -1) {
				if yaml := block[1]; strings.Contains(yaml, "format: nginx") || strings.Contains(yaml, "nginx_lua") {
					if !strings.Contains(yaml, "sinks:") {
						yaml += anySink
					}
					configs[fmt.Sprint(path, " ", i)] = yaml
				}
			}
		}
	}
	if len(configs) < 6 {
		t.Fatalf("there are only %d configurations", len(configs))
	}
	for name, yaml := range configs {
		for _, source := range mustConfig(t, yaml).Sources {
			task := &cleanTask{parser: &parser{parsing: &source.parsing}}
			masks, err := task.newSteps(nil, source.cleaning.maskRules)
			r := Record{Message: text, Raw: []byte(text), Fields: []Field{
				{Name: "http_cookie", Value: "lang=" + planted}, {Name: "request_body", Value: `{"newPassword":"` + planted + `"}`},
			}}
			if err == nil {
				err = masks.clean(&r)
			}
			if stored := string(r.appendJSON(r.storedRaw())); err != nil || strings.Contains(stored, planted) {
				t.Errorf("%s: the source %s stores %s: %v", name, source.name, stored, err)
			}
		}
	}
}
