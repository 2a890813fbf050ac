package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/kafka"
)

func TestNoSystemTakesASecretPastAMask(t *testing.T) {
	const secret = "13800138000"
	for _, c := range []struct {
		settings string
		record   record.Record
	}{
		{"format: json, fields: {system: tel}, systems: [a], clean: [mask: {fields: tel}]", record.Record{Message: `{"tel":"` + secret + `"}`}},
		{"system: shop, clean: [mask: {patterns: phone}]", record.Record{System: secret}}, // as a header gives it
		{`system: "{file}", clean: [mask: {patterns: phone}]`, record.Record{Origin: record.Origin{File: "/" + secret}}},
	} {
		source, _ := cleanedBy(t, c.settings)
		stages, _ := source.spec.NewChain()
		if err := stages.Apply(&c.record); err != nil || strings.Contains(string(c.record.AppendJSON(nil)), secret) {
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
		src := mustConfig(t, "sources: [{name: in, kafka: {brokers: b, topics: t, group: g, encoding: "+c.encoding+
			"}, format: json, clean: [mask: {fields: 密码}]}]"+anySink).Sources[0]
		stages, _ := src.spec.NewChain()
		r := src.spec.Input.(*source.Kafka).Record(c.sent)
		if err := stages.Apply(&r); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "abc1") {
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
			_, err = cfg.Sources[0].spec.NewChain()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("hash: %s gave %v; want an error with %q", hash, err, want)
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
			masks, _, err := source.spec.NewMasks(nil)
			r := record.Record{Message: text, Raw: []byte(text), Fields: []record.Field{
				{Name: "http_cookie", Value: "lang=" + planted}, {Name: "request_body", Value: `{"newPassword":"` + planted + `"}`},
			}}
			if err == nil {
				err = masks.Clean(&r)
			}
			if stored := string(r.AppendJSON(r.StoredRaw())); err != nil || strings.Contains(stored, planted) {
				t.Errorf("%s: the source %s stores %s: %v", name, source.spec.Name, stored, err)
			}
		}
	}
}
