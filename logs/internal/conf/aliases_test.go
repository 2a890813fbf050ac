package conf

import (
	"fmt"
	"strings"
	"testing"
)

func TestAliasesAreLimited(t *testing.T) {
	nested := func(levels int) string {
		text := "l0: &l0 text\n"
		for i := range levels {
			text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 5))
		}
		return text
	}
	for text, want := range map[string]string{
		nested(5):         "<nil>",
		nested(60):        "f:8: with *l6, the aliases stand for more than",
		"a: &a [{b: *a}]": "f:1: the alias *a is inside",
		"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 50) + "]": "f:2: with *a",
	} {
		if _, err := Parse("f", []byte(text)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}
