package release

// What one look at a topology's workers says of its health.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// health is what is wrong with the workers of a new revision. Each string gives one instance, or is empty.
type health struct {
	fault   string // counts against the revision
	excused string // the old revision had it too
	lost    string // a worker whose host is lost

	// troubled holds the components that have an excused problem, and the key checkpoints if their store has.
	troubled map[string]bool
}

// examine looks at the workers, of which some may be missing because their hosts are lost. It leaves work that stands
// still to the judge's watch on progress, which can tell a slow call from one that hangs.
func examine(workers []*topov1.WorkerStatus, sums map[string]*tally, before baseline) health {
	h := health{troubled: map[string]bool{}}
	excuse := func(component, text string) {
		first, _, _ := strings.Cut(text, ":\n") // a stack is in the status
		h.excused, h.troubled[component] = cmp.Or(h.excused, first), true
	}
	var down, hindered string
	for _, w := range workers {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_LOST {
			h.lost = cmp.Or(h.lost, who(w))
			continue
		}
		down = cmp.Or(down, notRunning(w))
		for _, p := range Hindrances(w.GetReport()) {
			text := fmt.Sprintf("worker %d: %s: %s", w.GetIndex(), p.GetSubject(), p.GetError())
			if p == storeOutage(w.GetReport()) && before[checkpoints].GetProblem() != "" {
				excuse(checkpoints, text)
			} else {
				hindered = cmp.Or(hindered, text)
			}
		}
	}
	for task := range tasksOf(workers) {
		component := task.GetComponent()
		for _, p := range task.GetProblems() {
			text := fmt.Sprintf("%v: %s: %s", idOf(task), p.GetSubject(), p.GetError())
			switch sum := sums[component]; {
			case isStall(p) && sum != nil && sum.good > 0: // it has worked under this revision, so the stall is a new one
			case before.inherits(component, p):
				excuse(component, text)
			case !isStall(p):
				h.fault = cmp.Or(h.fault, text)
			}
		}
	}
	if h.lost != "" { // which explains why its peers cannot reach it
		hindered = ""
	}
	if h.troubled[checkpoints] && !slices.ContainsFunc(workers, isDown) { // no task is built before the store is back
		down = ""
	}
	h.fault = cmp.Or(down, h.fault, hindered)
	return h
}

// excuse says why a look at which some waits are excused proves nothing, or returns "".
func (h health) excuse() string {
	switch {
	case h.excused != "":
		return "during its watch it had a problem that was there before: " + h.excused
	case h.lost != "":
		return "during its watch " + h.lost + " was lost"
	default:
		return ""
	}
}

// excuses returns which waits are explained by a lost host, or by a problem that the old revision had too. Such a
// problem holds up the components that feed the one that has it or, through the barriers of checkpoints, all of them.
func (h health) excuses(graph *topov1.Graph) func(wait) bool {
	heldUp := feeders(graph, h.troubled)
	all := h.lost != "" || h.excused != "" && graph.GetCheckpointed()
	return func(w wait) bool {
		if w.kind == forCall { // a task that is held up is in no call
			return h.troubled[w.component]
		}
		return all || heldUp[w.component]
	}
}

func isStall(p *topov1.Problem) bool {
	return p.GetSubject() == metrics.SubjectStuck || p.GetSubject() == metrics.SubjectHeld
}

// storeOutage returns the worker's problem with the checkpoint store, or nil.
func storeOutage(r *topov1.WorkerReport) *topov1.Problem {
	return problemOf(r.GetProblems(), metrics.SubjectStore)
}

func problemOf(problems []*topov1.Problem, subject string) *topov1.Problem {
	for _, p := range problems {
		if p.GetSubject() == subject {
			return p
		}
	}
	return nil
}

// Hindrances returns the problems of a worker as a whole that keep it from its work. The others tell of the checkpoint
// store's past, stand for as long as the worker lives, and would be the same under any revision.
func Hindrances(r *topov1.WorkerReport) []*topov1.Problem {
	return slices.DeleteFunc(slices.Clone(r.GetProblems()), func(p *topov1.Problem) bool {
		return p.GetSubject() == "damaged checkpoint" || p.GetSubject() == "old checkpoints"
	})
}

// isDown reports whether a worker whose host is not lost has no process that answers.
func isDown(w *topov1.WorkerStatus) bool {
	return !w.GetFresh() && w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
}

// notRunning says why a worker is not running, unless it is, or its tasks' problems will say.
func notRunning(w *topov1.WorkerStatus) string {
	explained := slices.ContainsFunc(w.GetReport().GetTasks(), func(t *topov1.TaskReport) bool {
		return slices.ContainsFunc(t.GetProblems(), func(p *topov1.Problem) bool { return !isStall(p) })
	})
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

func who(w *topov1.WorkerStatus) string {
	return fmt.Sprintf("worker %d on %s", w.GetIndex(), w.GetHost())
}

func cause(exit *topov1.WorkerExit) string { return cmp.Or(exit.GetError(), exit.GetStatus()) }
