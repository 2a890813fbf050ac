package search

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
)

// A plainDocument has the members that a document adds to a record, worked out with no regard for speed.
type plainDocument struct {
	Order, Words, Raw string
	Pairs             []string
	RawBase64         string `json:"raw_base64"`
	FieldsJSON        string `json:"fields_json"`
}

func (d *plainDocument) addWords(s string) {
	spaced := ""
	for _, r := range strings.Map(unicode.ToLower, s) {
		spaced += [...]string{wordSeparator: " ", wordChar: string(r), ideograph: " " + string(r) + " "}[classOf(r)]
	}
	for _, word := range strings.Fields(spaced) {
		d.Words += word + " "
	}
}

func (d *plainDocument) addLeaves(name string, v gjson.Result, depth int) {
	if v.Type != gjson.JSON || depth > maxDepth {
		text := v.Raw
		if v.Type == gjson.String {
			text = v.Str
		}
		term := name + "=" + text
		d.Pairs = append(d.Pairs, strings.ToValidUTF8(term[:min(len(term), maxPair)], ""))
		d.addWords(text)
		return
	}
	for member, inner := range v.ForEach {
		switch {
		case depth == 0:
			d.addLeaves(member.Str, inner, 1)
		case v.IsObject():
			d.addLeaves(name+"."+member.Str, inner, depth+1)
		default:
			d.addLeaves(name, inner, depth+1)
		}
	}
}

func plainParsable(v gjson.Result, depth int) bool {
	if v.Type != gjson.JSON {
		return v.Type != gjson.Number || len(v.Raw) <= 100
	}
	seen := map[string]bool{}
	for name, inner := range v.ForEach {
		if v.IsObject() && (seen[name.Str] || !parsableName(name.Str)) || !plainParsable(inner, depth+1) {
			return false
		}
		seen[name.Str] = true
	}
	return depth <= 16
}

func FuzzDocument(f *testing.F) {
	nested := func(n int) string { return `{"n":` + strings.Repeat("[", n) + `"X"` + strings.Repeat("]", n) + "}" }
	long := strings.Repeat("航", 70)
	for _, fields := range []string{
		`{}`, `{"n":1e3,"u":{"tags":["a",{"B":null}],"e":{}},"t":true}`, `{"a":1,"b":{"a":2},"\u0061":3}`, `{"a":{"b":1,"b":2}}`,
		`{"":1,"a..b":2,"a.b":"\ud83d\ude00\n"}`, `{"` + long + `":{"a":"b"},"a":"` + long + `"}`,
		`{"n":` + strings.Repeat("9", 101) + `}`, nested(16), nested(17), nested(100), nested(101),
	} {
		f.Add("İstanbul, ÉTÉ 用户ー登陆 <a>\u202e", fields, "\x00\u0085\"raw\"")
	}
	f.Add("", "{}", "\xff")
	var e Encoder // one for all, as in a sink
	f.Fuzz(func(t *testing.T, message, fields, raw string) {
		object := gjson.Parse(fields)
		if !json.Valid([]byte(fields)) || !object.IsObject() || !utf8.ValidString(fields) {
			return
		}
		fields, message = strings.TrimSpace(fields), string([]rune(message))
		want := plainDocument{Order: "20010909014640000000005|7", Raw: raw, Pairs: []string{}}
		want.addWords(message + " K9")
		want.addLeaves("", object, 0)
		if !utf8.ValidString(raw) {
			want.Raw, want.RawBase64 = "", base64.StdEncoding.EncodeToString([]byte(raw))
		}
		if !plainParsable(object, 0) {
			want.FieldsJSON = fields
		}

		var got plainDocument
		doc, err := e.Document(string(record(message, fields)), raw, time.Unix(1e9, 5))
		if err == nil {
			err = json.Unmarshal(doc, &got)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", doc, err, diff)
		}
		if kept := gjson.GetBytes(doc, "fields"); !plainParsable(kept, 0) || want.FieldsJSON == "" && kept.Raw != fields {
			t.Fatalf("the fields of %s", doc)
		}
	})
}

func TestTheShortCutsForCharactersAgreeWithTheTables(t *testing.T) {
	for r := range rune(0x10000) {
		var want plainDocument
		text := fmt.Sprintf("a%cb", r)
		want.addWords(text)
		if string(appendWords(nil, text)) != want.Words {
			t.Fatalf("%U gives %q, want %q", r, appendWords(nil, text), want.Words)
		}
	}
}
