package release

// The share of its inputs that each component fails.

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// handful is how many failures prove nothing, since one bad record fails on each of its tries.
const handful = 20

// tally is a component's counts, summed over the tasks that have reported.
type tally struct {
	good uint64
	// tries are those that failed, or ended in a dead letter. bad leaves out a task's later tries of the same input.
	tries, bad uint64
	spout      bool
	lastError  string
}

// period selects the counts of a task's report that cover some span of time.
type period func(*topov1.TaskReport) *topov1.TaskReport

var (
	wholeLife   period = func(t *topov1.TaskReport) *topov1.TaskReport { return t }
	lastMinutes period = (*topov1.TaskReport).GetMinutes
	lastSeconds period = (*topov1.TaskReport).GetRecent
)

// tallies leaves out a spout's failed trees: they are the failures of its bolts, or the loss of a worker. It also leaves
// out what comes of a replay of dead letters, which have failed before.
func tallies(graph *topov1.Graph, workers []*topov1.WorkerStatus, over period) map[string]*tally {
	sums := map[string]*tally{}
	for _, c := range graph.GetComponents() {
		sums[c.GetName()] = &tally{spout: isSpout(c)}
	}
	for task := range tasksOf(workers) {
		t, counts := sums[task.GetComponent()], over(task)
		if t == nil { // the spout that replays dead letters
			continue
		}
		t.good += counts.GetAcked()
		t.lastError = cmp.Or(t.lastError, task.GetLastError())
		tries := counts.GetDeadLettered()
		if !t.spout {
			tries += counts.GetFailed()
		}
		tries -= min(tries, counts.GetReplayFailures()) // a letter is classified at once, and counted when it is stored
		t.tries += tries
		t.bad += tries - min(tries, counts.GetRetryFailures())
	}
	return sums
}

func (t *tally) share() float64 { return float64(t.bad) / float64(max(t.good+t.bad, 1)) }

// surelyAbove reports whether the share of failures is above limit by more than chance explains, which is three
// standard deviations.
func (t *tally) surelyAbove(limit float64) bool {
	n := float64(t.good + t.bad)
	return t.tries > handful && limit < 1 && float64(t.bad) > n*limit+3*math.Sqrt(n*limit*(1-limit))
}

// lateShares returns, by component, the share of its inputs that it has failed of late: that of its last minutes, or
// that of its last seconds if the input has just gone bad. Only a component with too little input for either is judged
// by its whole life. With eachTry, a try counts as an input, as it does in a topology without state.
func lateShares(graph *topov1.Graph, workers []*topov1.WorkerStatus, eachTry bool) map[string]float64 {
	shares := map[string]float64{}
	life, minutes, seconds := tallies(graph, workers, wholeLife), tallies(graph, workers, lastMinutes),
		tallies(graph, workers, lastSeconds)
	for name, t := range life {
		if eachTry {
			t.bad, minutes[name].bad, seconds[name].bad = t.tries, minutes[name].tries, seconds[name].tries
		}
		if m := minutes[name]; m.good+m.bad > handful {
			t = m
		}
		if seconds[name].surelyAbove(t.share()) {
			t = seconds[name]
		}
		shares[name] = t.share()
	}
	return shares
}

// failing names a component whose share of failures has risen by more than the trial allows, if there is one.
func failing(sums map[string]*tally, trial *topov1.Trial) string {
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if sums[name].surelyAbove(trial.GetBaseline()[name].GetFailures() + trial.GetTerms().GetMaxFailures()) {
			return name
		}
	}
	return ""
}

// excess says how a component has failed, given its share of failures before.
func (t *tally) excess(name string, before float64) string {
	first, _, _ := strings.Cut(t.lastError, "\n") // a panic's stack is in the log
	return strings.TrimSuffix(fmt.Sprintf("%s failed or dead-lettered %d of %d inputs (%.0f%%, and %.0f%% before): %s",
		name, t.bad, t.good+t.bad, 100*t.share(), 100*before, first), ": ")
}

// unproven says why the counts do not show that a revision can process input, or returns "" if they do.
func unproven(sums map[string]*tally) string {
	acked := false
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		t := sums[name]
		if t.good == 0 && t.bad > 0 {
			return fmt.Sprintf("%s failed every input of its trial", name)
		}
		acked = acked || t.spout && t.good > 0
	}
	if !acked {
		return noInput
	}
	return ""
}

const noInput = "it has processed no input"
