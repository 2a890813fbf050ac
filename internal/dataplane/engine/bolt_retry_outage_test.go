package engine

import (
	"cmp"
	"testing"
	"time"
)

func TestOutageDetector(t *testing.T) {
	// A letter is a try of that input which times out, and a capital letter a try that finds the server unreachable. "+" is
	// another input's success, and "." is a wait of doubtPeriod. The class of the last try counts.
	for _, tc := range []struct {
		script string
		want   failureClass
	}{
		{"a", inDoubt},
		{"a.a", ownFault},
		{"a+a", ownFault},
		{"ab", outage},
		{"ab+a", inDoubt},
		{"ab.....a", outage},
		{"ab......a", ownFault},
		{"AB......A", outage},
		{"A+B+C+D+E+F+G+H+I+J+K+L+M+N+O", inDoubt},
		{"A+B+C+D+E+F+G+H+I+J+K+L+M+N+O+P", outage},
	} {
		var d outageDetector
		var got failureClass
		inputs, successes, now := map[rune]*networkHistory{}, uint64(0), time.Second
		for _, op := range tc.script {
			switch op {
			case '+':
				successes++
			case '.':
				now += doubtPeriod
			default:
				inputs[op] = cmp.Or(inputs[op], new(networkHistory))
				got = d.classify(inputs[op], d.start(successes), op < 'a', now)
			}
		}
		if got != tc.want {
			t.Errorf("%s: got class %d, want %d", tc.script, got, tc.want)
		}
	}
}
