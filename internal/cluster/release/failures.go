package release

// This file computes the share of its inputs that each component fails.

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// fewFailures is a number of failures that proves nothing, because a single bad record fails on each of its tries.
const fewFailures = 20

// outcomeCounts holds a component's counts, summed over the tasks that have reported.
type outcomeCounts struct {
	good uint64
	// tries counts the tries that failed or ended in a dead letter. bad is the same without retries of an input by the
	// same task.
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

// countOutcomes returns each component's counts over a period. It leaves out a spout's failed trees, which reflect its
// bolts' failures or the loss of a worker. It also leaves out the failures of replayed dead letters, which have failed
// before.
func countOutcomes(graph *topov1.Graph, workers []*topov1.WorkerStatus, over period) map[string]*outcomeCounts {
	sums := map[string]*outcomeCounts{}
	for _, c := range graph.GetComponents() {
		sums[c.GetName()] = &outcomeCounts{spout: isSpout(c)}
	}
	for _, task := range tasksOf(workers) {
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
		// ReplayFailures can run ahead, because a dead letter is counted only once it is stored.
		tries -= min(tries, counts.GetReplayFailures())
		t.tries += tries
		t.bad += tries - min(tries, counts.GetRetryFailures())
	}
	return sums
}

func (t *outcomeCounts) share() float64 { return float64(t.bad) / float64(max(t.good+t.bad, 1)) }

// surelyAbove reports whether the share of failures exceeds limit by more than three standard deviations.
func (t *outcomeCounts) surelyAbove(limit float64) bool {
	n := float64(t.good + t.bad)
	return t.tries > fewFailures && limit < 1 && float64(t.bad) > n*limit+3*math.Sqrt(n*limit*(1-limit))
}

// recentFailureShares returns the share of its inputs that each component has failed recently. It uses the last
// minutes, or the last seconds if those are clearly worse. A component with too little recent input is measured over
// its whole life. With eachTry, every try counts as an input, as it does in a topology without state.
func recentFailureShares(graph *topov1.Graph, workers []*topov1.WorkerStatus, eachTry bool) map[string]float64 {
	shares := map[string]float64{}
	life, minutes, seconds := countOutcomes(graph, workers, wholeLife), countOutcomes(graph, workers, lastMinutes),
		countOutcomes(graph, workers, lastSeconds)
	for name, t := range life {
		if eachTry {
			t.bad, minutes[name].bad, seconds[name].bad = t.tries, minutes[name].tries, seconds[name].tries
		}
		if m := minutes[name]; m.good+m.bad > fewFailures {
			t = m
		}
		if seconds[name].surelyAbove(t.share()) {
			t = seconds[name]
		}
		shares[name] = t.share()
	}
	return shares
}

// failing returns the name of a component whose share of failures has risen by more than the trial allows, or "".
func failing(sums map[string]*outcomeCounts, trial *topov1.Trial) string {
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if sums[name].surelyAbove(trial.GetBaseline()[name].GetFailures() + trial.GetTerms().GetMaxFailures()) {
			return name
		}
	}
	return ""
}

// excess describes a component's failures for a verdict. before is its share of failures in the baseline.
func (t *outcomeCounts) excess(name string, before float64) string {
	first, _, _ := strings.Cut(t.lastError, "\n") // a panic's stack is in the log
	return strings.TrimSuffix(fmt.Sprintf("%s failed or dead-lettered %d of %d inputs (%.0f%%, and %.0f%% before): %s",
		name, t.bad, t.good+t.bad, 100*t.share(), 100*before, first), ": ")
}

// unproven returns why the counts do not show that a revision can process input, or "" if they do.
func unproven(sums map[string]*outcomeCounts) string {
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
