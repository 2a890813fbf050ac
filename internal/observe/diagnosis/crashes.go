package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A crash loop must remain a finding between crashes, and must clear by itself once they stop. So the finding lasts for
// a few times the mean interval between the crashes.

// These are in seconds.
const (
	// minCrashFinding is the least time for which a crash or a crash loop stays a finding.
	minCrashFinding = 60
	// quickLoop is the longest interval between crashes at which a worker gets little done. slowLoop is the longest
	// interval that counts as a loop at all.
	quickLoop, slowLoop = 5 * 60, 2 * 3600
)

// maxCauses limits how many distinct crash causes get a finding. The others appear only in the workers' rows.
const maxCauses = 4

// recurrence returns how many of the latest events form a series that is still going on, and the mean interval between
// them. The events are given as ages in seconds, oldest first.
func recurrence(ages []float64) (count int, apart float64) {
	if len(ages) == 0 {
		return 0, 0
	}
	last := len(ages) - 1
	for count = 1; count <= last; count++ {
		longest := float64(slowLoop)
		if count > 1 {
			longest = min(max(quickLoop, 5*apart), slowLoop)
		}
		if ages[last-count]-ages[last-count+1] > longest {
			break
		}
		apart = (ages[last-count] - ages[last]) / float64(count)
	}
	if ages[last] > max(minCrashFinding, 3*apart) {
		return 0, 0
	}
	return count, apart
}

// mayBePlanned reports whether an exit could be the result of an operator's signal.
func mayBePlanned(exit *topov1.WorkerExit) bool {
	return exit.GetError() == "" && slices.Contains([]string{"exit status 0", "signal: terminated", "signal: killed"}, exit.GetStatus())
}

// deathsOf returns the exits of a worker that currently deserve a finding, how many exits they stand for, and the
// finding's state.
func (e *analysis) deathsOf(w *topov1.WorkerStatus) (exits []*topov1.WorkerExit, count int, state topov1.HealthState) {
	exits = w.GetExits()
	if len(exits) == 0 && w.GetLastExit() != nil {
		exits = []*topov1.WorkerExit{w.GetLastExit()}
	}
	ages := make([]float64, len(exits))
	for i, exit := range exits {
		ages[i] = e.ago(exit.GetTime())
	}
	count, apart := recurrence(ages)
	exits = exits[len(exits)-count:]
	if count == 1 && len(w.GetExits()) == 0 && w.GetRestarts() >= 3 { // its supervisor reports only the last exit
		count = int(w.GetRestarts())
	}
	crashes := slices.DeleteFunc(slices.Clone(exits), mayBePlanned)
	// The kernel's OOM killer looks like an operator's SIGKILL, but an operator does not keep repeating it.
	killed := count >= 3 && exits[len(exits)-1].GetStatus() == "signal: killed"
	switch {
	case apart <= quickLoop && (count >= 3 || len(crashes) >= 2):
		return exits, count, unhealthy
	case len(crashes) >= 3 || killed:
		return exits, count, degraded
	case len(crashes) > 0 && e.ago(crashes[len(crashes)-1].GetTime()) <= minCrashFinding:
		return crashes[len(crashes)-1:], 1, degraded
	}
	return nil, 0, healthy
}

// deaths groups the exits, of any workers, that had the same cause.
type deaths struct {
	first, last *topov1.WorkerExit
	count       int
	workers     []uint32
	state       topov1.HealthState
	loop        bool
}

var (
	crashLine = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)
	numbers   = regexp.MustCompile(`0x[0-9a-f]+|([0-9.]+(h|[mµn]?s|m))+\b|[0-9]+`) // also matches durations, such as 1m30s
)

// causeOf returns the error or the panic line that ended a worker, if either is known. The text may quote a tuple.
func causeOf(exit *topov1.WorkerExit) string {
	if exit.GetError() != "" {
		return exit.GetError()
	}
	return crashLine.FindString(exit.GetOutput())
}

// checkDeaths adds one finding for each cause of the workers' recent exits.
func (e *analysis) checkDeaths() {
	byCause, byWorker := map[string]*deaths{}, map[uint32]int{}
	for _, w := range e.status.GetWorkers() {
		exits, count, state := e.deathsOf(w)
		byWorker[w.GetIndex()] = count
		if count > 1 {
			e.crashLoop = true
			w.Health.Cause = topov1.Cause_CAUSE_CRASH_LOOP
			if w.Health.GetState() < unhealthy {
				w.Health.Text = "crash loop"
			}
			w.Health.State = max(w.Health.GetState(), state)
		}
		for _, exit := range exits {
			key := exit.GetStatus() + "\n" + numbers.ReplaceAllString(causeOf(exit), "") // numbers vary by record
			if byCause[key] == nil {
				byCause[key] = &deaths{first: exit, last: exit}
			}
			byCause[key].add(w.GetIndex(), exit, count/len(exits), state, count > 1)
		}
	}
	all := slices.SortedFunc(maps.Values(byCause), func(a, b *deaths) int {
		return cmp.Or(cmp.Compare(b.state, a.state), b.last.GetTime().AsTime().Compare(a.last.GetTime().AsTime()),
			cmp.Compare(a.workers[0], b.workers[0]))
	})
	for _, d := range all[:min(len(all), maxCauses)] {
		ofAnyCause := 0
		for _, worker := range d.workers {
			ofAnyCause += byWorker[worker]
		}
		e.findDeaths(d, ofAnyCause)
	}
}

func (d *deaths) add(worker uint32, exit *topov1.WorkerExit, count int, state topov1.HealthState, loop bool) {
	d.count, d.state, d.loop = d.count+count, max(d.state, state), d.loop || loop
	if len(d.workers) == 0 || d.workers[len(d.workers)-1] != worker {
		d.workers = append(d.workers, worker)
	}
	if exit.GetTime().AsTime().Before(d.first.GetTime().AsTime()) {
		d.first = exit
	}
	if exit.GetTime().AsTime().After(d.last.GetTime().AsTime()) {
		d.last = exit
	}
}

func (e *analysis) findDeaths(d *deaths, ofAnyCause int) {
	who := fmt.Sprintf("worker %d has", d.workers[0])
	if len(d.workers) > 1 {
		who = "workers " + listFew(strings.Fields(strings.Trim(fmt.Sprint(d.workers), "[]"))) + " have"
	}
	often := "once,"
	switch {
	case ofAnyCause > d.count:
		often = fmt.Sprintf("%d times, %d of them of this cause, most recently", ofAnyCause, d.count)
	case d.first != d.last:
		often = fmt.Sprintf("%d times in %s, the last", d.count, Seconds(e.ago(d.first.GetTime())))
	case d.count > 1:
		often = fmt.Sprintf("%d times, the last", d.count)
	}
	cause := topov1.Cause_CAUSE_WORKER_DOWN
	if d.loop {
		cause = topov1.Cause_CAUSE_CRASH_LOOP
	}
	advice := either(e.readLog(d.workers[0]), e.rollBack())
	if d.last.GetStatus() == "signal: killed" && d.last.GetError() == "" {
		advice = sentences("If nobody killed it, its host ran out of memory: the kernel's log there says so.", advice)
	}
	f := e.find(d.state, cause, nil,
		fmt.Sprintf("%s died %s %s ago (%s)", who, often, Seconds(e.ago(d.last.GetTime())), d.last.GetStatus()), advice)
	f.Error, f.Output, f.Workers = causeOf(d.last), d.last.GetOutput(), d.workers
}

// findPoisonSearch reports that a worker is searching for a poison record. For a standalone topology, the search is the
// only sign of a crash loop.
func (e *analysis) findPoisonSearch(w *topov1.WorkerStatus) *topov1.Finding {
	state, letters := unhealthy, ""
	if !e.standalone() {
		state, letters = degraded, ", which "+e.command("dead-letters", "list")+" shows"
	}
	if w.Health.GetState() < state {
		w.Health = &topov1.Health{State: state, Cause: topov1.Cause_CAUSE_CRASH_LOOP, Text: "crash loop"}
	}
	return e.find(state, topov1.Cause_CAUSE_CRASH_LOOP, nil,
		fmt.Sprintf("worker %d has died repeatedly, and is checking whether a record kills its process", w.GetIndex()),
		"If one does, it becomes a dead letter"+letters+", and processing continues. If none does, the crashes continue until you fix their cause: "+
			e.readLog(w.GetIndex())+".")
}
