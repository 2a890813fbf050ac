package main

import (
	"encoding/json"
	"strings"

	"github.com/topo/topo/internal/observe/view"
)

func anUnprovenRevisionIsJudgedWhenInputComes(j journal) {
	j.ok("deactivate", j.name)
	mustSay(j.t, j.ok(j.upgrade("refuse", "--watch", "1s")...), "runs revision 2", "unproven: it was inactive", "rolls it back")
	mustSay(j.t, j.ok("history", j.name), "current (unproven)")
	mustSay(j.t, j.ok("status", j.name), "revision 2 is current but unproven")

	j.ok("activate", j.name)
	j.awaitStates("superseded failed current")
	if h := j.history(); h[1].Proof != "disproven" || !strings.Contains(h[1].Detail, "not my kind of number") || !h[2].Proven {
		j.t.Errorf("the history is:\n%s", h.Table())
	}
	mustSay(j.t, j.ok("status", j.name), "revision 2 failed when input came, and was rolled back as revision 3")
	j.awaitEntry("first")
	j.ok("dead-letters", j.name, "replay", "--all")
	j.balance()
}

func commandsSayWhatBecameOfThem(j journal) {
	mustSay(j.t, j.ok("rebalance", j.name, "--workers", "40", "--dry-run"), "2 workers and not 40")
	mustSay(j.t, j.ok("rebalance", j.name, "--workers", "40"), "is running on 2 workers", "2 workers and not 40")
	if r := decode[commandResult](j.user, "rebalance", j.name, "--tasks", "sink=4"); len(r.Workers) != 2 || r.Outcome.State != "done" {
		j.t.Errorf("more tasks brought %d workers: %+v", len(r.Workers), r.Outcome)
	}
	j.ok("kill", j.name)

	// A bolt that hangs keeps the old workers from draining, so that no rebalance ends, and its worker from a last report.
	j.ok(j.submission("hang", "tally")...)
	j.await(j.name, "the bolt hangs", func(s view.Status) bool { return s.Components[1].Load.OldestSeconds > 0.5 })
	overridden := make(chan result, 1)
	go func() { overridden <- j.run("rebalance", j.name, "--tasks", "sink=5", "-o", "json") }()
	j.await(j.name, "the switch begins", func(s view.Status) bool { return s.Switch != nil })
	mustSay(j.t, j.fails(1, "rebalance", j.name, "--tasks", "sink=3", "--timeout", "0"), "is stored, but")
	var printed commandResult
	r := <-overridden
	if err := json.Unmarshal([]byte(r.stdout), &printed); err != nil || r.code != 1 || printed.Outcome.State != "overridden" {
		j.t.Errorf("the first rebalance gave %+v, %v", r, err)
	}
	mustSay(j.t, r.stderr, "3 tasks of sink and not 5")

	k := decode[view.Kill](j.user, "kill", j.name, "--timeout", "0")
	if k.Drained || k.Unacked == nil || *k.Unacked == 0 {
		j.t.Errorf("the kill gave %+v", k)
	}
}

func aRevisionThatHangsIsUndone(j journal) {
	mustSay(j.t, j.fails(1, j.upgrade("hang", "--watch", "1s", "--timeout", "20s")...),
		"sink[0] is in a call that has not returned", "It runs revision 1, as before")
	j.awaitEntry("first")
	j.balance()
}
