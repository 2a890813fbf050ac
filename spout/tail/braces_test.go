package tail

import (
	"strings"
	"testing"
)

func TestBracesAreCounted(t *testing.T) {
	for pattern, want := range map[string]int{
		"a,b.log": 1, "{a,b}/{c,d,e}": 6, "{a,{b,c}{d,e}}": 5, `\{a,b\}[{,}]`: 1, "app.log{,.1}": 2,
	} {
		if got := alternatives(pattern); got != want {
			t.Errorf("%s stands for %d patterns, want %d", pattern, got, want)
		}
	}
	huge := strings.Repeat("{x,y,z}", 100)
	for _, cfg := range []Config{{Paths: []string{huge}}, {Paths: []string{"*"}, Exclude: []string{huge}}} {
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), "braces") {
			t.Errorf("got %v", err)
		}
	}
}
