package release

// What one look at a topology's workers says of its health.

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxProblem bounds the text of a problem in a baseline.
const maxProblem = 200

// tally is a component's counts, summed over the tasks that have reported.
type tally struct {
	good, pending uint64
	// tries are those that failed, or ended in a dead letter. bad leaves out a task's later tries of the same input.
	tries, bad uint64
	spout      bool
	lastError  string
}

// tallies leaves out a spout's failed trees: they are the failures of its bolts, or the loss of a worker. It also leaves
// out what comes of a replay of dead letters, which have failed before.
func tallies(graph *topov1.Graph, workers []*topov1.WorkerStatus) map[string]*tally {
	sums := map[string]*tally{}
	for _, c := range graph.GetComponents() {
		sums[c.GetName()] = &tally{spout: len(c.GetInputs()) == 0}
	}
	for _, w := range workers {
		for _, task := range w.GetReport().GetTasks() {
			t := sums[task.GetComponent()]
			if t == nil { // the spout that replays dead letters
				continue
			}
			t.good += task.GetAcked()
			t.pending += task.GetPending()
			t.lastError = cmp.Or(t.lastError, task.GetLastError())
			tries := task.GetDeadLettered()
			if !t.spout {
				tries += task.GetFailed()
			}
			tries -= min(tries, task.GetReplayFailures()) // a letter is classified at once, and counted when it is stored
			t.tries += tries
			t.bad += tries - min(tries, task.GetRetryFailures())
		}
	}
	return sums
}

func (t *tally) share() float64 { return float64(t.bad) / float64(t.good+t.bad) }

// surelyAbove reports whether the share of failures is above limit by more than chance explains, which is three
// standard deviations. A handful of failures is never enough, since one bad record fails on each of its tries.
func (t *tally) surelyAbove(limit float64) bool {
	const handful = 20
	n := float64(t.good + t.bad)
	return t.tries > handful && limit < 1 && float64(t.bad) > n*limit+3*math.Sqrt(n*limit*(1-limit))
}

// Baseline returns what a status says is wrong under the current revision, by component. next is the graph that it
// will be compared with.
func (h History) Baseline(st *topov1.TopologyStatus, next *topov1.Graph) map[string]*topov1.Baseline {
	baseline, workers := map[string]*topov1.Baseline{}, h.currentWorkers(st)
	for name, t := range tallies(h.Current().GetGraph(), workers) {
		if !next.GetCheckpointed() { // its bolts will get each try as a new input
			t.bad = t.tries
		}
		if t.bad > 0 {
			baseline[name] = &topov1.Baseline{Failures: t.share()}
		}
	}
	addProblems(baseline, workers)
	return baseline
}

// addProblems adds the workers' standing problems to a baseline, for the components that have none in it yet.
func addProblems(baseline map[string]*topov1.Baseline, workers []*topov1.WorkerStatus) {
	for _, w := range workers {
		for _, task := range w.GetReport().GetTasks() {
			known := baseline[task.GetComponent()]
			if problems := task.GetProblems(); len(problems) > 0 && known.GetProblem() == "" {
				baseline[task.GetComponent()] = &topov1.Baseline{
					Failures: known.GetFailures(), Problem: clip(problems[0].GetError(), maxProblem),
				}
			}
		}
	}
}

// inherited reports whether the old revision had a problem too: any in the same component, since one outage shows
// under many subjects, or the very same in a component that has been renamed.
func inherited(baseline map[string]*topov1.Baseline, component string, p *topov1.Problem) bool {
	if baseline[component].GetProblem() != "" {
		return true
	}
	for _, b := range baseline {
		if b.GetProblem() == clip(p.GetError(), maxProblem) {
			return true
		}
	}
	return false
}

// health is what is wrong with the workers of a new revision. Each string gives one instance, or is empty.
type health struct {
	fault   string // counts against the revision
	excused string // the old revision had it too
}

// examine looks at the workers, of which some may be missing because their hosts are lost.
func examine(graph *topov1.Graph, workers []*topov1.WorkerStatus, baseline map[string]*topov1.Baseline) health {
	var h health
	var unreached, stall string
	lost := false
	for _, w := range workers {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_LOST {
			lost = true
			continue
		}
		h.fault = cmp.Or(h.fault, notRunning(w))
		for _, p := range Hindrances(w.GetReport()) {
			unreached = cmp.Or(unreached, fmt.Sprintf("worker %d: %s: %s", w.GetIndex(), p.GetSubject(), p.GetError()))
		}
		for _, task := range w.GetReport().GetTasks() {
			for _, p := range task.GetProblems() {
				text := fmt.Sprintf("%s[%d]: %s: %s", task.GetComponent(), task.GetIndex(), p.GetSubject(), p.GetError())
				switch {
				case inherited(baseline, task.GetComponent(), p):
					h.excused = cmp.Or(h.excused, text)
				case p.GetSubject() == "stuck", p.GetSubject() == "held inputs":
					stall = cmp.Or(stall, text)
				default:
					h.fault = cmp.Or(h.fault, text)
				}
			}
		}
	}
	sums := tallies(graph, workers)
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if t := sums[name]; t.spout && t.pending > 0 && t.good+t.bad == 0 {
			stall = cmp.Or(stall, fmt.Sprintf("%s has %d values pending, and has never had one acked", name, t.pending))
		}
	}

	// A lost host explains why its peers cannot reach it. It and an old outage both hold up the tasks upstream.
	if !lost {
		h.fault = cmp.Or(h.fault, unreached)
	}
	if !lost && h.excused == "" {
		h.fault = cmp.Or(h.fault, stall)
	}
	return h
}

// Hindrances returns the problems of a worker as a whole that keep it from its work. The others tell of the checkpoint
// store's past, stand for as long as the worker lives, and would be the same under any revision.
func Hindrances(r *topov1.WorkerReport) []*topov1.Problem {
	return slices.DeleteFunc(slices.Clone(r.GetProblems()), func(p *topov1.Problem) bool {
		return p.GetSubject() == "damaged checkpoint" || p.GetSubject() == "old checkpoints"
	})
}

// notRunning says why a worker is not running, unless it is, or its tasks' problems will say.
func notRunning(w *topov1.WorkerStatus) string {
	explained := slices.ContainsFunc(w.GetReport().GetTasks(),
		func(t *topov1.TaskReport) bool { return len(t.GetProblems()) > 0 })
	switch phase := w.GetReport().GetPhase(); {
	case w.GetState() == topov1.WorkerState_WORKER_STATE_RESTARTING:
		return fmt.Sprintf("%s is down: %s", who(w), cause(w.GetLastExit()))
	case w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE:
		return who(w) + " has not started"
	case !w.GetFresh():
		return who(w) + " does not answer"
	case phase == topov1.WorkerPhase_WORKER_PHASE_RUNNING, phase == topov1.WorkerPhase_WORKER_PHASE_STARTING && explained:
		return ""
	default:
		return who(w) + " has not built its tasks"
	}
}

// excessFailures names a component whose share of failures has risen by more than allowed, if there is one.
func excessFailures(sums map[string]*tally, baseline map[string]*topov1.Baseline, allowed float64) string {
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if t, before := sums[name], baseline[name].GetFailures(); t.surelyAbove(before + allowed) {
			first, _, _ := strings.Cut(t.lastError, "\n") // a panic's stack is in the log
			return strings.TrimSuffix(fmt.Sprintf("%s failed or dead-lettered %d of %d inputs (%.0f%%, and %.0f%% before): %s",
				name, t.bad, t.good+t.bad, 100*t.share(), 100*before, first), ": ")
		}
	}
	return ""
}

func who(w *topov1.WorkerStatus) string {
	return fmt.Sprintf("worker %d on %s", w.GetIndex(), w.GetHost())
}

func cause(exit *topov1.WorkerExit) string { return cmp.Or(exit.GetError(), exit.GetStatus()) }
