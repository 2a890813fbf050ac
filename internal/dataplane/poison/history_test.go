package poison

import (
	"math/rand/v2"
	"testing"
	"time"
)

var input = ids{1, 2}

// lastsUntil returns the death of a process whose one input blocks for good, and which dies so long after that came.
func (h *history) lastsUntil(end time.Duration, d death) death {
	if !h.searching() {
		return d
	}
	d.logged, d.heartbeat.At, d.calls = true, end, []callRecord{{Input: input, State: running}}
	suspects := h.unconfirmed(input)
	if len(suspects) == 0 {
		return d
	}
	switch s := suspects[0]; {
	case end < s.Control:
		d.heartbeat.Stage, d.heartbeat.Input, d.calls = inControl, input, nil
	case end < s.Control+s.Timeout:
		d.heartbeat.Stage, d.heartbeat.Input, d.heartbeat.Began = inCall, input, s.Control
	default:
		d.calls[0].Overdue = true
	}
	return d
}

// deathsToConvict returns 0 if a thousand deaths are not enough. end is told how long the next control period is.
func deathsToConvict(d death, end func(control time.Duration) time.Duration) int {
	var h history
	for deaths := 1; deaths <= 1000; deaths++ {
		var control time.Duration
		if suspects := h.unconfirmed(input); len(suspects) > 0 {
			control = suspects[0].Control
		}
		h.add(h.lastsUntil(end(control), d))
		if h.confirmedSuspect(input) != nil {
			return deaths
		}
	}
	return 0
}

func TestOnlyADeathThatFollowsTheCallConfirmsASuspect(t *testing.T) {
	afterCall := func(d time.Duration) func(time.Duration) time.Duration {
		return func(control time.Duration) time.Duration { return control + d }
	}
	afterStart := func(d time.Duration) func(time.Duration) time.Duration {
		return func(time.Duration) time.Duration { return d }
	}
	random := rand.New(rand.NewPCG(1, 2))
	atRandom := func(time.Duration) time.Duration { return time.Duration(100+random.IntN(3000)) * time.Millisecond }
	for name, c := range map[string]struct {
		death death
		end   func(time.Duration) time.Duration
		want  int
	}{
		"an exit at once":                    {death{}, afterCall(0), 5},
		"an exit after a while":              {death{}, afterCall(time.Second), 8},
		"the same, which a supervisor sees":  {death{exit: EndedItself}, afterCall(time.Second), 5},
		"a crash after half a minute":        {death{crash: "panic"}, afterCall(30 * time.Second), 5},
		"a kill while memory grows":          {death{exit: Killed, heartbeat: heartbeat{Growing: true}}, afterCall(time.Second), 5},
		"kills whenever the call is blocked": {death{exit: Killed}, afterCall(time.Second), 0},
		"kills at one interval":              {death{}, afterStart(2 * time.Second), 0},
		"kills at random":                    {death{}, atRandom, 0},
		"a crash of something else":          {death{exit: EndedItself, crash: "panic"}, afterStart(2 * time.Second), 0},
	} {
		if got := deathsToConvict(c.death, c.end); got != c.want {
			t.Errorf("%s: confirmed after %d deaths, want %d", name, got, c.want)
		}
	}
}

func TestAConfirmedSuspectSparesInputsThatShareOneID(t *testing.T) {
	var h history
	h.suspect(input)
	h.addEvidence(input, proof, "")
	if h.confirmedSuspect(input) == nil || h.confirmedSuspect(ids{1, 3}) != nil || h.confirmedSuspect(ids{3, 2}) != nil {
		t.Errorf("the confirmed suspects are %+v and %+v", h.Suspects[1], h.Suspects[2])
	}
	h.add(death{logged: true, calls: []callRecord{{Input: ids{3, 2}, State: running}}})
	if h.confirmedSuspect(ids{4, 2}) == nil {
		t.Error("a value that has killed from two origins is not refused from a third")
	}
}

func TestKillsThatAreFarApartStartNoSearch(t *testing.T) {
	for d, want := range map[*death]bool{{exit: Killed}: false, {exit: Killed, oomKilled: true}: true, {exit: EndedItself}: true} {
		h := history{Deaths: 1, Settled: true}
		h.add(*d)
		if h.searching() != want {
			t.Errorf("after %+v, searching is %v", *d, !want)
		}
	}
}

func TestAnInterruptionIsNoDeath(t *testing.T) {
	for name, c := range map[string]struct {
		before history
		death  death
		want   int
	}{
		"a lost host":                     {history{}, death{exit: Interrupted}, 0},
		"a lost host after a death":       {history{Deaths: 1}, death{exit: Interrupted}, 1},
		"a lost host during a search":     {history{Deaths: 3}, death{exit: Interrupted}, 3},
		"a lost host after a search":      {history{Deaths: 3, Settled: true}, death{exit: Interrupted}, 0},
		"a crash that no supervisor saw":  {history{Deaths: 2}, death{exit: Interrupted, crash: "panic: x"}, 3},
		"a container that ran out of RAM": {history{Deaths: 1}, death{exit: Interrupted, oomKilled: true}, 2},
	} {
		c.before.add(c.death)
		if c.before.Deaths != c.want {
			t.Errorf("%s: got %d deaths, want %d", name, c.before.Deaths, c.want)
		}
	}
	if n := deathsToConvict(death{exit: Interrupted}, func(control time.Duration) time.Duration { return control }); n != 0 {
		t.Errorf("%d interruptions confirm an input", n)
	}
}
