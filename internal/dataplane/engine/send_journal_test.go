package engine

import (
	"slices"
	"testing"
)

func TestJournal(t *testing.T) {
	// A digit emits that value, and B emits a 0 that is larger than stagedBytes. "(" begins a call, ")" commits it and "!"
	// withdraws it. "x" emits a 9 that is exempt, and "s" makes the journal strict. A batch has four tuples.
	for _, tc := range []struct {
		script string
		want   []int
		leaked bool
	}{
		{script: "(12)", want: []int{1, 2}},
		{script: "(1)(23!(4)", want: []int{1, 4}},
		{script: "(123)(45678!(9)", want: []int{1, 2, 3, 9}},
		{script: "(12345678)", want: []int{1, 2, 3, 4, 5, 6, 7, 8}},
		{script: "(1x2345!", want: []int{9}},
		{script: "(1B2!", want: []int{1, 0, 2}, leaked: true},
		{script: "s(1B2!"},
	} {
		_, spouts, bolts := wideWorker(t, 1, shuffled)
		j, e, leaked := &spouts[0].journal, spouts[0].emitters[0].(*emitterOf[int]), false
		for _, op := range tc.script {
			switch op {
			case '(':
				j.begin()
			case ')':
				j.commit()
			case '!':
				leaked = !j.withdraw()
			case 's':
				j.strict = true
			case 'x':
				j.exempting(func() { e.route(new(9), 1) })
			case 'B':
				e.route(new(0), stagedBytes+1)
			default:
				e.route(new(int(op-'0')), 1)
			}
		}
		e.flush()
		if got := valuesOf(bolts[0]); !slices.Equal(got, tc.want) || leaked != tc.leaked {
			t.Errorf("%s: delivered %v, and leaked is %t", tc.script, got, leaked)
		}
	}
}
