package stage

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/logs/internal/record"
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
		r := record.Record{Message: c.text}
		err := newStages(t, "extract: {"+c.extract+"}, clean: [mask: {fields: [pin, password], patterns: card}]")(&r)
		if got := fmt.Sprintf("%s|%s|%v", r.Key, r.Message, r.Fields); got != c.want || err != nil {
			t.Errorf("%s, with %s: %v\n got %s\nwant %s", c.text, c.extract, err, got, c.want)
		}
	}
}

func TestAWordAfterANameTakesNoKeyLevelOrTable(t *testing.T) {
	stages := newStages(t, "format: json, clean: [mask: {fields: [token, password]}]")
	for _, message := range []string{"stale token: billing was skipped", "lost token: 7731 signs in anew", "new password: WARN from smtp"} {
		r := record.Record{Message: `{"system":"billing","key":"7731","level":"WARN","message":"` + message + `"}`}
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
		r := record.Record{Message: "<13>Mar 14 09:02:11 " + text}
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
		r := record.Record{Message: "kim,sesame,ok", Header: c.header}
		err := newStages(t, "format: delimited, separator: ',', columns: "+c.columns+", clean: [mask: {fields: password}]")(&r)
		if got := fmt.Sprint(r.Message, " ", r.Fields); got != c.want || err != nil {
			t.Errorf("%s under %s: %v\n got %s\nwant %s", c.columns, c.header, err, got, c.want)
		}
	}
}

// harmlessLines are of the kinds that systems write all day, and that come close to a secret.
var harmlessLines = []string{
	"Receiving block blk_-4111111111111111 src: /10.250.19.102:54106 dest: /10.250.19.102:50010",
	"PacketResponder 1 for block blk_6011111111111117 terminating, size 13800138000",
	"Adding session token for task_1700000000123_0007 to taskTokenSecretManager",
	"Kind: NODE_TOKEN, Service: , Ident: (attempt { id: 4 cluster_timestamp: 1700000000123 } keyId: -415555267)",
	"Cannot place Lease: [Priority: 2, Token: Token { kind: LeaseToken, service: 192.0.2.8:4100 }, ] on any node",
	"Hiding ShellToken{41c07e2 token=Token{9be0d31 Screen{77aa0c3 u0 a.b/.Main t12}}} -- not drawn",
	"Stale window token: a.os.Proxy@51fe09c",
	"Connecting to driver: rpc://Scheduler@192.0.2.3:48069",
	"[req-38101a0b-2096-447d-96ea-a692162415ae 113d3a99c3da401fbd62cc2caa5b96d2] status: 200 len: 1893 time: 0.2477829",
	"Established session 0x14ed93111f20005 with timeout 10000 for client /192.0.2.11:45307",
	"ranked score=0.4111111111111111 lat=39.13800138000 order 202612201625320775 trace a63803a17986074662cda",
	"Pump speeds ( 3100 3200 4111 1111 1111 1111 )",
	"Failed to refresh token: connection refused, and failed to get secret: context deadline exceeded",
	"Failed password for invalid user admin from 192.0.2.4 port 38926 ssh2",
	"usage: prompt_tokens=12 token_count=40 token_type=bearer passwordExpiresAt=1700000000",
}

// With LOGHUB_DIR, the test also reads each line of Loghub's samples, none of which holds a secret.
func TestLinesWithNoSecretComeOutUnchanged(t *testing.T) {
	lines := harmlessLines
	if dir := os.Getenv("LOGHUB_DIR"); dir != "" {
		paths, _ := filepath.Glob(filepath.Join(dir, "*_2k.log"))
		if len(paths) == 0 {
			t.Fatalf("%s has no *_2k.log", dir)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			lines = append(strings.Split(string(data), "\n"), lines...)
		}
	}
	stages := newStages(t, "clean: [mask: {"+usualMask+"}, mask: {fields: [pin, pwd, authorization, cookie]}]")
	for _, line := range lines {
		r := record.Record{Message: line}
		if err := stages(&r); err != nil || r.Message != line {
			t.Errorf("%s\nbecame, with the error %v,\n%s", line, err, r.Message)
		}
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
		if err := stages(&record.Record{Message: text}); err != nil {
			b.Fatal(err)
		}
	}
}

const usualMask = "fields: [password, token, secret, api_key, 密码], patterns: [phone, email, card, id_card]"
