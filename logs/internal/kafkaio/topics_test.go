package kafkaio

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestCommonMatchAgreesWithRegexp(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "b", ".", "a*", "[ab]+", "(ab|b)", "b?", "(?:a|)*", "a{2}", "[^a]"})
	patterns := rapid.Map(rapid.SliceOfN(parts, 1, 4), func(p []string) string { return strings.Join(p, "") })
	names := []string{"a", "b"}
	for i := 0; len(names[i]) < 6; i++ {
		names = append(names, names[i]+"a", names[i]+"b")
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := patterns.Draw(t, "a"), patterns.Draw(t, "b")
		x, y := regexp.MustCompile("^"+a+"$"), regexp.MustCompile("^"+b+"$")
		if name, found := commonMatch(a, b); found {
			if name == "" || !x.MatchString(name) || !y.MatchString(name) {
				t.Fatalf("%q does not match both", name)
			}
			return
		}
		for _, name := range names {
			if x.MatchString(name) && y.MatchString(name) {
				t.Fatalf("%q matches both, and was not found", name)
			}
		}
	})
}
