package format

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func TestJSONMembers(t *testing.T) {
	deep := strings.Repeat("[", MaxDepth-1) + strings.Repeat("]", MaxDepth-1)
	for text, want := range map[string][]Member{
		`{"id": 9007199254740993, "t":1582768800000, "x":1.50}`: {
			{Name: "id", Value: "9007199254740993", JSON: true}, {Name: "t", Value: "1582768800000", JSON: true},
			{Name: "x", Value: "1.50", JSON: true},
		},
		"\ufeff {\"a\\n\":\"\\u822a\",\"o\":{\"b\": [1]},\"n\":null}\r\n": {
			{Name: "a\n", Value: "航"}, {Name: "o", Value: `{"b": [1]}`, JSON: true}, {Name: "n", Value: "null", JSON: true},
		},
		`{"body":"{\x22q\x22:\x22\xE8\x88\xAA\x22}\x5C \\x22"}`: {{Name: "body", Value: `{"q":"航"}\ \x22`}},
		`{"s":"\"` + strings.Repeat("[", 500) + `"}`:            {{Name: "s", Value: `"` + strings.Repeat("[", 500)}},
		`{"a":` + deep + `}`:                                    {{Name: "a", Value: deep, JSON: true}},
		`{"a": NaN, "b":[-Infinity,{"c":Infinity}], "NaN":"\" NaN","d":-nan}`: {
			{Name: "a", Value: "NaN"}, {Name: "b", Value: `["-Infinity",{"c":"Infinity"}]`, JSON: true},
			{Name: "NaN", Value: `" NaN`}, {Name: "d", Value: "-nan"},
		},
		`{}`: nil,
	} {
		got, err := JSON{}.Split(nil, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%.60s: %v\n%s", text, err, diff)
		}
	}
}

func TestWhatIsNotAJSONRecord(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "it is empty",
		"hello":                          "not JSON: invalid character 'h'",
		`{"a":1`:                         "not JSON: unexpected end",
		`{"a":1}{"a":2}`:                 "at byte 8",
		`{"a":"\xZZ"}`:                   "not JSON",
		`{"a":NaN,"b":x}`:                "at byte 14",
		`{NaN :1}`:                       "not JSON",
		`{"a":NaNa}`:                     "not JSON",
		"\x00\x00\x00\x00\x07\x0copened": "a schema registry's header",
		`[{"a":1}]`:                      "not an object",
		strings.Repeat("[", 1<<20):       "nested more than 100",
		"{" + strings.Repeat(`"a":1,`, MaxMembers) + `"a":1}`: "more than 10000 members",
	} {
		if _, err := (JSON{}).Split(nil, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v; want an error with %q", text, err, want)
		}
	}
}

func TestRegex(t *testing.T) {
	f, err := NewRegex(`^(?P<level>\w+) (?:user=(?P<key>\d+) )?(x)?(?P<message>.*)$`)
	if err != nil {
		t.Fatal(err)
	}
	got, err := f.Split(nil, "INFO hello\r\n")
	if diff := cmp.Diff([]Member{{Name: "level", Value: "INFO"}, {Name: "message", Value: "hello"}}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if _, err := f.Split(nil, "\tat Main.java:3"); err == nil {
		t.Error("a line that does not match gave no error")
	}
	for _, bad := range []string{`(\w+)`, `(?P<a>.(?=b))`} {
		if _, err := NewRegex(bad); err == nil {
			t.Errorf("the pattern %s was accepted", bad)
		}
	}
}

// FuzzJSON checks the format against the standard library.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a":"b\u00e9","c":[1,{"d":null}],"a":-1e5}`)
	f.Add(`{"a":NaN,"b":[-Infinity,"NaN"]}`)
	f.Add(`{"a":"\x22\xff\\x"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		members, err := JSON{}.Split(nil, text)
		var want map[string]json.RawMessage
		standard := json.Unmarshal([]byte(text), &want) == nil && want != nil
		if err != nil {
			if standard && !DeeperThan(MaxDepth, text) && len(members) <= MaxMembers {
				t.Fatalf("a valid object was refused: %v", err)
			}
			return
		}
		got := map[string]Member{}
		for _, m := range members {
			got[m.Name] = m
			if !utf8.ValidString(m.Name+m.Value) || m.JSON && !json.Valid([]byte(m.Value)) {
				t.Fatalf("the member %+v is invalid", m)
			}
		}
		if strings.Contains(strings.ToLower(text), `\ud`) { // the two replace lone surrogates differently
			return
		}
		for name, raw := range want {
			value := string(raw)
			if raw[0] == '"' {
				_ = json.Unmarshal(raw, &value)
			}
			if got[name].Value != value {
				t.Fatalf("member %q is %q, want %q", name, got[name].Value, value)
			}
		}
	})
}
