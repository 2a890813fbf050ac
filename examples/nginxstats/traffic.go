package main

import (
	"cmp"

	"github.com/cespare/xxhash/v2"
)

// traffic is the accumulator of one client's requests. Checkpoints store it by field name, so renaming a field changes the stored state.
type traffic struct {
	Requests      int
	Pages, Agents tally
	Last          request
}

// summary is the result of a window's traffic.
type summary struct {
	Requests, Pages, Agents int
	Last                    request
}

func (t *traffic) add(r request) {
	t.Requests++
	t.Pages.change(xxhash.Sum64String(r.page()), 1)
	t.Agents.change(xxhash.Sum64String(r.Agent), 1)
	// Ties are broken by the text, so that the result does not depend on the order of arrival.
	if cmp.Or(r.Time.Compare(t.Last.Time), cmp.Compare(r.Line, t.Last.Line), cmp.Compare(r.Agent, t.Last.Agent)) > 0 {
		t.Last = r
	}
}

func (t *traffic) merge(later *traffic) {
	t.combine(later, 1)
	t.Last = later.Last
}

// subtract removes the oldest step from a window, so that sliding costs only the pages of that step.
func (t *traffic) subtract(earliest *traffic) { t.combine(earliest, -1) }

func (t *traffic) combine(other *traffic, sign int) {
	t.Requests += sign * other.Requests
	for page, n := range other.Pages {
		t.Pages.change(page, sign*n)
	}
	for agent, n := range other.Agents {
		t.Agents.change(agent, sign*n)
	}
}

func (t *traffic) summary() summary { return summary{t.Requests, len(t.Pages), len(t.Agents), t.Last} }

// tally counts how often each text occurs. It holds only their hashes, so a client's long URLs cost no more memory.
type tally map[uint64]int

func (t *tally) change(hash uint64, by int) {
	if *t == nil {
		*t = tally{}
	}
	(*t)[hash] += by
	if (*t)[hash] == 0 {
		delete(*t, hash)
	}
}
