package mask

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var everything = Rules{
	Fields: []string{"password", "user.PIN", "Authorization", "set-cookie", "密码"}, Cookies: []string{"sid"}, Params: []string{"token"},
	Patterns: PatternNames, Expressions: []*regexp.Regexp{
		regexp.MustCompile(`key-(\w+)|/reset/(\w+)/(\w+)`), regexp.MustCompile(`AKIA\w+`),
	},
	Words: []string{"机密", "密件", "Top Secret", "Тайна"}, With: "***", Separator: "#CS#",
}

func apply(t testing.TB, m *Masker, parts ...Part) (texts []string) {
	t.Helper()
	if err := m.Apply(parts); err != nil {
		t.Fatal(err)
	}
	for _, p := range parts {
		texts = append(texts, p.Text)
	}
	return texts
}

// In a case, «…» marks what is to be hidden.
var (
	marked = regexp.MustCompile(`(?s)«(.*?)»`)
	cases  = []string{
		`password=«a» Password = «b» PASSWORD:«c» 密码：«d» pin => '«e f»' user[password]=«g» my_password=«h» passwords=«i»`,
		`User(password=«a,b&c», name=ann) password=«x»&next=1 password=«y»;z=2 (password=«z»)`,
		`Authorization: Bearer «abc.def» then «abc.def»`,
		"Authorization: «Token a b»\r\nSet-Cookie: «a=1; b=\"2\"; c=3»\nAuthorization: «Digest nonce=\"n\", response=\"r\"»",
		`{"m":"Authorization: «Digest a=\"1\", b=2»\nHost: h","n":"set-cookie: «a=1; b=2»","o":1}`,
		`/reset/«ann»/«0013» «0013» u20013 key-«abcdefgh» x«abcdefgh»x`,
		`<password>«a b»</password><pin><![CDATA[«<1»]]></pin>`,
		"name=\"password\"\r\n\r\n«a b\nc»\r\n--boundary",
		`{"password": "«a\"b»", "n": 1, "deep": [{"Pin":"«1»"}], "password_hint":"pet"}`,
		`{"body":"{\"password\":\"«a\\\"b c»\",\"n\":1}"}`,
		`{\x22password\x22:\x22«a b»\x22} {"pass\u0077ord":"«c d»"} %7B%22password%22%3A%22«e%20f»%22%7D`,
		`cut short: {"password":"«a b c»`,

		`GET /a?token=«t%26k,1»&b=2&xtoken=3 HTTP/1.1 "/login?next=%2Fa%3Ftoken%3D«zz»%26b%3D2"`,
		`a=1; sid=«s&1=»; asid=2; SID="«q r»"`,
		`token=«abc»#CS#192.0.2.7#CS#sid=«def»`,
		`password=«a+b%21c» is also «a b!c» and x«a%2Bb!c»x`,

		`«13800138000», tel«8613800138000», «138-0013-8000», «+86 138 0013 8000», 电话«13800138000»。«010-12345678»`,
		`«(415) 555-2671», «415.555.2671», «+44 20 7946 0958», p=«%2B14155552671», \u0031\u0033 «\u00313800138000»`,
		`1582768800000 1582768800 20260314090324 12800138000 138001380001 200 612 1234 +0800 2026-03-14 10.251.214.130`,
		`«ann.lee+x@mail.example.co.uk». <«a@b.cn»> to=«ann%40example.com» Object@1b6d3586 root@host a@10.0.0.1`,
		`«4111111111111111» «4111 1111 1111 1111» 12 «3782-822463-10005» n=«5555+5555+5555+4444» 4111111111111112`,
		`«11010519491231002X» 110105194912310021`,
		`key-«abc» «AKIA123» a«机密件»b «TOP SECRET» q=«top+secret» «%E6%9C%BA%E5%AF%86» «\u673a\u5bc6» «ТАЙНА»`,
	}
)

func TestWhatIsHidden(t *testing.T) {
	m := New(everything)
	for _, c := range cases {
		text, want := marked.ReplaceAllString(c, "$1"), marked.ReplaceAllString(c, "***")
		if got := apply(t, m, Part{Text: text})[0]; got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestJSONStaysJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"tel":13800138000,"pin":12,"x":-1.13800138000e5}`:    `{"tel":"***","pin":"***","x":-1.13800138000e5}`,
		`{"password":{"old":"abcd","new":[1]},"m":"was abcd"}`: `{"password":"***","m":"was ***"}`,
		`["to\nann@example.com","a \"password=b\" c"]`:         `["to***","a \"password=***\" c"]`,
	} {
		if got := apply(t, New(everything), Part{Text: text})[0]; got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestASecretIsHiddenInEveryPart(t *testing.T) {
	m := New(everything)
	got := apply(t, m,
		Part{Text: `ann|"a ""b"" c"|12|123|sid=s3cr3t`, Whole: true},
		Part{Text: `a "b" c`, Secret: true}, Part{Text: "12", Secret: true}, Part{Secret: true},
		Part{Text: "user-s3cr3t"}, Part{Text: "12"}, Part{Text: `a+%22b%22+c`})
	want := []string{`ann|"***"|***|123|sid=***`, "***", "***", "", "user-***", "12", "***"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if got := apply(t, m, Part{Text: "s3cr3t"})[0]; got != "s3cr3t" {
		t.Errorf("a secret of the record before made this one %q", got)
	}
}

func TestCovers(t *testing.T) {
	m := New(everything)
	for field, want := range map[string]bool{
		"Password": true, "auth@1.password.2": true, "pin": true, "cookie_sid": true, "arg_token": true,
		"http_authorization": true, "password_hint": false, "user": false, "": false,
	} {
		if m.Covers(field) != want {
			t.Errorf("Covers(%q) is not %v", field, want)
		}
	}
}

// A search that began again at each byte would take hours over these.
func TestHostileTextTakesLinearTime(t *testing.T) {
	rules := everything
	rules.Expressions = nil
	m := New(rules)
	for _, unit := range []string{`password="`, "password:[", "password ", "password=,a", "a@", "a", "1 ", "1", "%25", `\\`, "机密", "<pin>",
		`authorization:="`, `authorization:\`, "password=a(", "password=a ", "password a1", `("password",'a`, `name="password" `,
		`<password `, `<pin><a>`, "://a:", "://", "@tcp(", "mysql -p", "mysql -p'", "insert into t(pin) values (", "insert (", "--password ",
		"identified with ", "password=a;b ", "\x1b[", "&a", "a'", "é@", `"value":"password","name":`, "password:|\n ", "Password", "name=pin ",
		"sqlplus a/", "bearer ", "password_", "(pin,", "4111111111111111 ", "[hmac-",
		"(pin)=(", ")=(", "pin=? ", "pin=? args(", "pin=? args[(", "pin=$1 params $1 = '", "pin:\n ", "pin:\n- ", "pins='", "pins=1", "pins:a",
		`["a","pin",`, "pin value [", "value for pin ", "password for a: ", "password 0 ", "password: no a1", "password set from ",
		"'curl','-u", "login ", "auth('", "cookie(", "<cookie a=", "authorization:[", "pin\n"} {
		err := m.Apply([]Part{{Text: strings.Repeat(unit, 1<<19/len(unit)), Whole: true}, {Text: "a", Secret: true}})
		if err != nil && !errors.Is(err, errTooManySecrets) {
			t.Errorf("%q: %v", unit, err)
		}
	}
	var many strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&many, "token=v%05d&", i)
	}
	if err := m.Apply([]Part{{Text: many.String()}}); !errors.Is(err, errTooManySecrets) {
		t.Errorf("50,000 secrets gave %v", err)
	}
}

func TestWordsAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"plain": "机密\ntop secret", "from Windows": "\ufeff机密\r\n\r\n top secret \r\n", "from an old Mac": "机密\u3000\rtop secret\r",
		"as UTF-16": "\xff\xfe\x3a\x67\xc6\x5b\n\x00t\x00o\x00p\x00 \x00s\x00e\x00c\x00r\x00e\x00t\x00",
	} {
		if got, err := ReadWords(strings.NewReader(text)); err != nil || !slices.Equal(got, []string{"机密", "top secret"}) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"ok\n\xbb\xfa\xc3\xdc": "line 2 is not UTF-8", " \n": "no words", strings.Repeat("a\n", 1<<20): "larger than",
	} {
		if _, err := ReadWords(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v; want an error with %q", text, err, want)
		}
	}
}

func FuzzApply(f *testing.F) {
	for _, c := range slices.Concat(cases, forms) {
		f.Add(marked.ReplaceAllString(c, "$1"), "a")
	}
	m := New(everything)
	f.Fuzz(func(t *testing.T, text, secret string) {
		if utf8.ValidString(text) && utf8.ValidString(secret) {
			if got := apply(t, m, Part{Text: text, Whole: true}, Part{Text: secret, Secret: true})[0]; !utf8.ValidString(got) {
				t.Fatalf("the result %q is not UTF-8", got)
			}
		}
	})
}

// FuzzEscapedSecret writes a secret as the standard library escapes it. Nothing of it may be left.
func FuzzEscapedSecret(f *testing.F) {
	f.Add("a\"b\\n%41 c&d<航😀")
	m := New(Rules{Fields: []string{"password"}, With: "***"})
	quote := func(s string) string {
		data, _ := json.Marshal(s)
		return string(data)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		if !utf8.ValidString(middle) {
			return
		}
		secret := "QQ" + middle + "ZZ"
		object := `{"password":` + quote(secret) + `}`
		for _, parts := range [][]Part{
			{{Text: object}},
			{{Text: quote(object)}},
			{{Text: "d=" + url.PathEscape(object)}},
			{{Text: "[" + quote(secret) + "]"}, {Text: secret, Secret: true}},
			{{Text: quote("/?x=" + url.PathEscape(secret))}, {Text: secret, Secret: true}},
		} {
			if got := apply(t, m, parts...)[0]; strings.Contains(got, "QQ") || strings.Contains(got, "ZZ") {
				t.Fatalf("%q is left of %q", got, secret)
			}
		}
	})
}

// FuzzWords checks the automaton against a search for each word.
func FuzzWords(f *testing.F) {
	f.Add("ab,bcd,c,abcde", "xabcdx abcde")
	f.Fuzz(func(t *testing.T, list, text string) {
		words := strings.FieldsFunc(lower(list), func(r rune) bool { return r == ',' || r == ' ' })
		if len(words) == 0 {
			return
		}
		var want []span
		for _, word := range words {
			for i := range len(text) {
				if strings.HasPrefix(text[i:], word) {
					want = append(want, span{i, i + len(word)})
				}
			}
		}
		if got, want := merge(newWordList(words).find(nil, text)), merge(want); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func FuzzReadWords(f *testing.F) {
	f.Add("\ufeffa\r\n b \rc")
	f.Fuzz(func(t *testing.T, text string) {
		words, _ := ReadWords(strings.NewReader(text))
		for _, word := range words {
			if word == "" || !utf8.ValidString(word) || strings.ContainsAny(word, "\r\n") {
				t.Fatalf("it gave the word %q", word)
			}
		}
	})
}
