package search

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

func record(message, fields string) []byte {
	return fmt.Appendf(nil, `{"id":"7","key":"K9","message":%s,"fields":%s,"origin":{}}`,
		gjson.AppendJSONString(nil, message), fields)
}

func TestDocumentsArePinned(t *testing.T) {
	const head = `{"id":"7","key":"K9","message":"java.lang.Error 航班CA12","fields":`
	const order = `"order":"20010909014640000000005|7","words":"java lang error 航 班 ca12 k9 `
	for _, c := range []struct{ fields, raw, want string }{
		{`{"n":1e3,"u":{"tags":["a","B"]}}`, "line", head + `{"n":1e3,"u":{"tags":["a","B"]}},"origin":{},` + order +
			`1e3 a b ","pairs":["n=1e3","u.tags=a","u.tags=B"],"raw":"line"}`},
		{`{"":1,"ok":2}`, "\xff", head + `{"ok":2},"origin":{},"fields_json":"{\"\":1,\"ok\":2}",` + order +
			`1 2 ","pairs":["=1","ok=2"],"raw_base64":"/w=="}`},
	} {
		doc, err := new(Encoder).Document(string(record("java.lang.Error 航班CA12", c.fields)), c.raw, time.Unix(1e9, 5))
		if string(doc) != c.want || err != nil || !json.Valid(doc) {
			t.Errorf("got %v\n%s\nwant\n%s", err, doc, c.want)
		}
		back, raw, err := restore(doc)
		if got := gjson.GetBytes(back, "fields").Raw; got != c.fields || string(raw) != c.raw || err != nil {
			t.Errorf("restored %s, %q, %v", got, raw, err)
		}
	}
}

func TestADocumentsSizeIsBounded(t *testing.T) {
	fields := `{"` + strings.Repeat("n", 1<<20) + `":[` + strings.Repeat("1,", 400_000) + `1]}`
	_, err := new(Encoder).Document(string(record("", fields)), "", time.Time{})
	if err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestWhatAFilterMatches(t *testing.T) {
	r := record("用户登陆失败 java.lang.NullPointerException at 10.0.0.12 (ÉTÉ) timeouts timeout",
		`{"n":7,"s":"\u822a\u73ed x","a.b":"c","user":{"tags":["x","y"]},"eq":"a=b"}`)
	for text, want := range map[string]bool{
		"登陆": true, "陆登": false, "用户失败": false, "nullpointerexception": true, "Pointer": false, "10.0.0.12": true,
		"10.0.0.1": false, "(été)": true, "timeout": true, "航班": true, "k9": true, "tags": false, "time*": false,
		"java OR go": false, "(": true, "*": false, "timeout k9": false,
	} {
		if got := (Filter{Texts: []string{text}}).Match(r); got != want {
			t.Errorf("the text %q: got %v", text, got)
		}
	}
	for pair, want := range map[Pair]bool{
		{"n", "7"}: true, {"n", "70"}: false, {"s", "航班 x"}: true, {"s", "航班"}: false, {"a.b", "c"}: true,
		{"user.tags", "y"}: true, {"user", "y"}: false, {"eq", "a=b"}: true, {"eq=a", "b"}: false, {"*", "7"}: false,
	} {
		if got := (Filter{Fields: []Pair{pair}}).Match(r); got != want {
			t.Errorf("the field %q: got %v", pair, got)
		}
	}
}

// A server finds a phrase among a document's words, so a text that matches must be such a phrase.
func TestWordsHoldEveryTextThatMatches(t *testing.T) {
	runes := rapid.SliceOfN(rapid.SampledFrom([]rune("aB1 .İẞ航ーカ\u0301\u3000\ufffd😀")), 1, 12)
	rapid.Check(t, func(t *rapid.T) {
		message := runes.Draw(t, "message")
		from := rapid.IntRange(0, len(message)-1).Draw(t, "from")
		text := string(message[from:rapid.IntRange(from+1, len(message)).Draw(t, "to")])
		words, phrase := " "+string(appendWords(nil, string(message))), " "+string(appendWords(nil, text))
		if (Filter{Texts: []string{text}}).Match(record(string(message), "{}")) && !strings.Contains(words, phrase) {
			t.Fatalf("%q lacks %q", words, phrase)
		}
	})
}

func BenchmarkDocument(b *testing.B) {
	r := string(record("card declined for order 81723 by the issuing bank, 用户登陆", `{"level":"WARN","code":54,"host":"web-3"}`))
	var e Encoder
	for b.Loop() {
		if _, err := e.Document(r, r, time.Unix(1e9, 0)); err != nil {
			b.Fatal(err)
		}
	}
}
