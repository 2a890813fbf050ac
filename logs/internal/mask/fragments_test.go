package mask

import (
	"regexp"
	"strings"
	"testing"
)

// TestNoCutLeavesAPartOfASecret cuts each line at every byte of its secret, which stands between the bars. The first half
// may pass only if it ends before the ^.
func TestNoCutLeavesAPartOfASecret(t *testing.T) {
	fields, patterns := Rules{Fields: []string{"password"}}, func(name string) Rules { return Rules{Patterns: []string{name}} }
	for line, rules := range map[string]Rules{
		"paid with |411111^1111111111| today":                patterns("card"),
		"paid with |4111 11^11 1111 1111| today":             patterns("card"),
		"call |138001^38000| now":                            patterns("phone"),
		"call |415-555-^2671| now":                           patterns("phone"),
		"of |110105^19491231002X| here":                      patterns("id_card"),
		"to |ann.lee^@mail.example.com| sent":                patterns("email"),
		"login password=|hunter2| user=kim":                  fields,
		"login password='|red fox 9|' user=kim":              fields,
		"the password is |hunter2|":                          fields,
		"open postgres://app:|s3cr3t|@db/shop":               fields,
		"open kim:|s^3cr3t|@tcp(db)/shop":                    fields,
		"sent <password>|hunter2|</password>":                fields,
		`set {"value":"|hunter2|","name":"password"}`:        fields,
		"Invalid value '|hunter2|' for field 'password' now": fields,
		"about |Blue^ Heron| today":                          {Words: []string{"blue heron"}},
		"ssn=|078-05-1120|; ok":                              {Expressions: []*regexp.Regexp{regexp.MustCompile(`(?i)SSN=(\d{3}-\d\d-\d{4});`)}},
	} {
		rules.With = "***"
		m, parts := New(rules), strings.Split(strings.Replace(line, "^", "", 1), "|")
		harmless := strings.Index(line, "^") - 1
		text, secret := strings.Join(parts, ""), span{len(parts[0]), len(parts[0]) + len(parts[1])}
		if hidden, _ := m.hidden(text); !secret.within(hidden) {
			t.Fatalf("%q is not masked", line)
		}
		for cut := 1; cut < len(text); cut++ {
			first, second := text[:cut], text[cut:]
			if hidden, _ := m.hidden(first); !(span{secret.from, min(cut, secret.to)}).within(hidden) &&
				cut > harmless && !m.MayEndInSecret(first) {
				t.Errorf("the first half %q passes", first)
			}
			if hidden, _ := m.hidden(second); !(span{max(0, secret.from-cut), secret.to - cut}).within(hidden) && !m.HidesMore(first, second, "") {
				t.Errorf("the second half %q passes", second)
			}
		}
	}
}

func TestAHarmlessEndIsNoSecret(t *testing.T) {
	m := New(Rules{
		Fields: []string{"password"}, Patterns: []string{"card", "email", "phone", "id_card"}, Words: []string{"secret", "Alice Marlow"}, With: "***",
		Expressions: []*regexp.Regexp{regexp.MustCompile(`ssn=(\d{9})`), regexp.MustCompile(`\b[a-z]{32}`)},
	})
	for _, text := range []string{
		"server started", "closed 3 files", "status 200", "password=", "password=hunter2", "card 4111111111111111", "ssn=", "ssn=078051120",
		"orderNo=4111", `{"value":"4111"}`, "job finished", "job finished.", "exit code 0", "took 125 ms", "rows: 1200", "status=OK",
		"status:OK", "done (ok)", "sent a", "GET http://shop/cart", "GET http://shop", "GET https://shop.example.com", "on localhost:8080",
		"GET http://shop:8080/cart", "at 12:00:01", "on 2027-01-04", "at 2027-01-04 10:00:00", "at 2027-01-04T10:00:00Z", "from 10.0.0.12", "wrote report.csv",
		"\tat a.B.c(B.java:12)", "read 98765432",
	} {
		if m.MayEndInSecret(text) {
			t.Errorf("%q is in doubt", text)
		}
	}
}
