package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The checks run when every worker has exited, so they read the world without its lock.

func (c *cluster) checkRestores() {
	if c.restores > c.allowedRestores {
		c.report("too many restores", "there were %d, and the faults allow %d", c.restores, c.allowedRestores)
	}
}

// checkExactlyOnce checks a run with state. Each event that reaches a stage is in its result, is late, or is one dead
// letter. What was set aside is taken from the run, and each case of it must have a cause in the scenario.
func (c *cluster) checkExactlyOnce() {
	final, err := c.lastCheckpoint()
	if err != nil {
		c.report("damaged checkpoint", "%v", err)
		return
	}
	setAside, letters := map[visit]int{}, append(c.letters(), c.routedLetters(final.lines(letterRecorder))...)
	for _, l := range letters {
		setAside[l.visit]++
	}
	lateValues := c.lateValues(final)
	maps.Copy(setAside, lateValues)
	want := calculate(c.scenario, setAside)

	for v, times := range setAside {
		if times > 1 {
			c.report("set aside twice", "event %d, %d times in %s", v.id, times, v.component)
		}
	}
	for v := range lateValues {
		stage, _, _ := strings.Cut(v.component, "-")
		c.checkLate(want, visit{stage, v.id})
		if setAside[visit{stage, v.id}] > 0 {
			c.report("set aside twice", "event %d is late in %s, and a dead letter", v.id, stage)
		}
	}
	for _, l := range letters {
		c.checkLetter(want, l)
	}
	c.checkPoison(want, setAside)
	for bolt, lines := range want.results {
		st := c.stage(bolt)
		if st == nil || st.kind == kindSink {
			c.checkWritten(bolt, lines)
		}
		if st == nil || st.kind != kindSink {
			c.compare(bolt, final.lines(bolt), lines)
		}
	}
}

// lateValues counts what the recorders of late values have.
func (c *cluster) lateValues(final snapshot) map[visit]int {
	values := map[visit]int{}
	for _, st := range c.stages {
		for _, recorder := range []string{st.name + late, st.name + lateRight} {
			for line, times := range final.lines(recorder) {
				id, err := strconv.Atoi(line)
				c.check(err)
				values[visit{recorder, id}] = times
			}
		}
	}
	return values
}

// input returns the record of an event, if that reaches the stage.
func (c calculation) input(v visit) (record, bool) {
	records := c.inputs[v.component]
	if i := slices.IndexFunc(records, func(r record) bool { return r.ID == v.id }); i >= 0 {
		return records[i], true
	}
	return record{}, false
}

func (c *cluster) checkLate(want calculation, v visit) {
	switch r, reaches := want.input(v); {
	case !reaches:
		c.report("set aside twice", "event %d is late in %s, and a dead letter above it", v.id, v.component)
	case !r.mayBeLate && !c.replayed[v.id]:
		c.report("late", "event %d came in order, and is late in %s", v.id, v.component)
	}
}

func (c *cluster) checkLetter(want calculation, l letter) {
	st := c.stage(l.component)
	_, reaches := want.input(l.visit)
	switch {
	case st == nil:
		c.report("wrong dead letter", "event %d is one of %s, and not of the bolt that failed: %s", l.id, l.component, l.Error)
	case st.kind == kindWindow && !strings.Contains(l.Error, "injected"):
		c.checkLate(want, l.visit)
	case !reaches:
		c.report("set aside twice", "event %d is a dead letter of %s, and of a bolt above it", l.id, l.component)
	case !c.deservesLetter(st, l):
		c.report("wrong dead letter", "event %d in %s, whose fault is %s: %s", l.id, st.name, c.faultOf(st, l.id), l.Error)
	}
}

// deservesLetter reports whether an event may still be a dead letter of a stage at the end.
func (c *cluster) deservesLetter(st *stage, l letter) bool {
	replayable := !l.isTimer() && !c.routesLetters
	if c.faultOf(st, l.id).isPoison() && (!c.fixed || !replayable) {
		return true
	}
	for task, ids := range c.struck { // one input that gets network errors cannot be told from a bad one
		if task.stage == st && len(ids) == 1 && ids[l.id] {
			return true
		}
	}
	return false
}

// checkPoison checks that each event that can never pass a stage has been set aside there.
func (c *cluster) checkPoison(want calculation, setAside map[visit]int) {
	for _, st := range c.stages {
		for _, r := range want.inputs[st.name] {
			f := c.faultOf(st, r.ID)
			neverDue := st.kind == kindSort && r.closing && f.deferred
			if f.isPoison() && !c.fixed && !neverDue && setAside[visit{st.name, r.ID}]+setAside[visit{st.name + late, r.ID}] == 0 {
				c.report("missing dead letter", "event %d in %s, whose fault is %s", r.ID, st.name, f)
			}
		}
	}
}

// checkAtLeastOnce checks a run without state. Each event reaches every sink, unless it is a dead letter on the way.
func (c *cluster) checkAtLeastOnce() {
	setAside, routed := map[visit]int{}, lines{}
	for id := range c.written[letterRecorder] {
		routed[id] = 1
	}
	for _, l := range append(c.letters(), c.routedLetters(routed)...) {
		setAside[l.visit]++
		if !slices.ContainsFunc(c.stages, func(st *stage) bool { return c.deservesLetter(st, l) }) {
			c.report("wrong dead letter", "event %d in %s: %s", l.id, l.component, l.Error)
		}
		if setAside[l.visit] == 2 && !c.emittedAgain[l.id] {
			c.report("set aside twice", "event %d has dead letters of %s with different ids", l.id, l.component)
		}
	}
	for sink, lines := range calculate(c.scenario, setAside).results {
		c.checkWritten(sink, lines)
	}
}

// checkWritten checks output, which is at least once.
func (c *cluster) checkWritten(sink string, want lines) {
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(line string) bool { return c.written[sink][line] > 0 })
	if len(missing) > 0 {
		c.report("lost output", "%s has not written %s", sink, firstFew(missing))
	}
}

func (c *cluster) compare(bolt string, got, want lines) {
	both := maps.Clone(got)
	maps.Copy(both, want)
	var differences []string
	for _, line := range slices.Sorted(maps.Keys(both)) {
		if got[line] != want[line] {
			differences = append(differences, fmt.Sprintf("%q %d times, not %d", line, got[line], want[line]))
		}
	}
	if len(differences) > 0 {
		c.report("wrong state", "%s has %s", bolt, firstFew(differences))
	}
}

func firstFew(items []string) string {
	const few = 6
	if len(items) > few {
		items = append(items[:few:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(items, "; ")
}
