package jsontext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// plainRune, plainString and plainValue define the stored form of text.
func plainRune(r rune) string {
	if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
		return fmt.Sprintf(`\u%04x`, r)
	}
	return string(r)
}

func plainString(s string) string {
	var out strings.Builder
	for _, r := range s {
		if i := strings.IndexRune("\"\\\n\r\t", r); i >= 0 {
			out.WriteString(`\` + `"\nrt`[i:i+1])
		} else {
			out.WriteString(plainRune(r))
		}
	}
	return `"` + out.String() + `"`
}

func plainValue(s string) string {
	var out strings.Builder
	for _, r := range s {
		if r >= ' ' {
			out.WriteString(plainRune(r))
		}
	}
	return out.String()
}

func checkWriting(t *testing.T, s string) {
	if got, want := string(AppendString([]byte("x"), s)), "x"+plainString(s); got != want {
		t.Fatalf("the string %q is %q, want %q", s, got, want)
	}
	if got, want := string(AppendValue([]byte("x"), s)), "x"+plainValue(s); got != want {
		t.Fatalf("the value %q is %q, want %q", s, got, want)
	}
}

func checkReading(t *testing.T, text string) {
	valid, whole := gjson.Valid(text), gjson.Parse(text)
	if Valid(text) != valid {
		t.Fatalf("%q: gjson says that it is valid: %v", text, valid)
	}
	var got, want []Member
	r := Read(text, AnyDepth)
	for m := new(Member); r.Next(m); {
		got = append(got, *m)
	}
	if r.Valid() != (valid && whole.Type == gjson.JSON) {
		t.Fatalf("%q: the reader says that it is valid: %v", text, r.Valid())
	}
	if !r.Valid() {
		return
	}
	for name, value := range whole.ForEach {
		if value.Type == gjson.String {
			want = append(want, Member{Name: name.Str, Value: value.Str})
		} else {
			want = append(want, Member{Name: name.Str, Value: value.Raw, JSON: true})
		}
	}
	if !slices.Equal(got, want) || r.IsObject() != whole.IsObject() {
		t.Fatalf("%q has %#v, want %#v", text, got, want)
	}
}

func TestEveryCharacterIsWrittenAsByThePlainEncoder(t *testing.T) {
	for r := range rune(0x10000) {
		checkWriting(t, string(r))
	}
	for r := rune(0x10000); r <= utf8.MaxRune; r++ {
		if unsafeOnTerminal(r) != unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			t.Fatalf("%U", r)
		}
	}
}

// Strings are scanned eight bytes at a time, so each byte is tried at each position, after each kind of neighbour.
func TestEveryByteAtEveryPlace(t *testing.T) {
	for _, filler := range []string{"a", " ", "!", "#", "]", "~", "\x7f", "\x80", "\xa2", "\xff"} {
		for c := range 256 {
			for at := range 19 {
				s := strings.Repeat(filler, at) + string([]byte{byte(c)}) + strings.Repeat(filler, 18-at)
				checkWriting(t, s)
				checkReading(t, `["`+s+`"]`)
			}
		}
	}
}

var samples = []string{
	` { "a" : "b\u00e9\n\/" , "c":[1 ,{"d":null, "e":[ ]},{ },[[true]]],"a":-1.5e+5,"":false,"\"":0 } `,
	`["\ud83d\ude00","\ud83d\u0041","\ude00\ud83d","\ud83d\\ude00","\uD83D",-0,1E9,"航班"]`,
	`{}`, `"a"`, `12`,
}

func TestEveryTypoInASampleIsReadAsByGJSON(t *testing.T) {
	for _, text := range samples {
		for at := range len(text) {
			checkReading(t, text[:at])
			checkReading(t, text[:at]+text[at+1:])
			for _, c := range "{}[],:\"\\ \t\x00\f0+-._eu" {
				checkReading(t, text[:at]+string(c)+text[at:])
				checkReading(t, text[:at]+string(c)+text[at+1:])
			}
		}
	}
}

func TestDepth(t *testing.T) {
	nested := func(n int) string { return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + "}" }
	for depth, want := range map[int]bool{2: true, 100: true, 101: false} {
		r := Read(nested(depth), 100)
		if r.Next(new(Member)) != want || r.Valid() != want {
			t.Errorf("%d levels are read: %v", depth, !want)
		}
	}
	if !Valid(nested(1 << 20)) {
		t.Error("a deep value is refused")
	}
}

func FuzzText(f *testing.F) {
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkWriting(t, text)
		checkReading(t, text)
	})
}
