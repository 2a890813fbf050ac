package release

// This file finds the faults in a single observation of a topology's workers.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// health describes what is wrong with the workers of a new revision. Each string is one example, or is empty.
type health struct {
	fault   string // a problem that counts against the revision
	excused string // a problem that the old revision had too
	lost    string // a worker whose host is lost

	// troubled holds the components that have an excused problem. It has the key checkpoints if the checkpoint store
	// has one.
	troubled map[string]bool
}

// examine returns the health of the workers, some of which may be on lost hosts. It ignores stalled work, because only
// progress, which compares observations, can tell a slow call from a call that hangs.
func examine(workers []*topov1.WorkerStatus, sums map[string]*outcomeCounts, before baseline) health {
	h := health{troubled: map[string]bool{}}
	excuse := func(component, text string) {
		first, _, _ := strings.Cut(text, ":\n") // a stack is in the status
		h.excused, h.troubled[component] = cmp.Or(h.excused, first), true
	}
	var down, blocked string
	for _, w := range workers {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_LOST {
			h.lost = cmp.Or(h.lost, workerName(w))
			continue
		}
		down = cmp.Or(down, notRunning(w))
		for _, p := range BlockingProblems(w.GetReport()) {
			text := fmt.Sprintf("worker %d: %s: %s", w.GetIndex(), p.GetSubject(), p.GetError())
			if p == storeOutage(w.GetReport()) && before[checkpoints].GetProblem() != "" {
				excuse(checkpoints, text)
			} else {
				blocked = cmp.Or(blocked, text)
			}
		}
	}
	for _, task := range tasksOf(workers) {
		component := task.GetComponent()
		for _, p := range task.GetProblems() {
			text := fmt.Sprintf("%v: %s: %s", idOf(task), p.GetSubject(), p.GetError())
			switch sum := sums[component]; {
			// The component has worked under this revision, so the stall is new and progress judges it.
			case isStall(p) && sum != nil && sum.good > 0:
			case before.inherits(component, p):
				excuse(component, text)
			case !isStall(p):
				h.fault = cmp.Or(h.fault, text)
			}
		}
	}
	if h.lost != "" { // the lost worker explains why its peers cannot reach it
		blocked = ""
	}
	if h.troubled[checkpoints] && !slices.ContainsFunc(workers, isDown) { // no task is built before the store is back
		down = ""
	}
	h.fault = cmp.Or(down, h.fault, blocked)
	return h
}

// excuse returns why this observation cannot prove that the revision works, or "" if it can.
func (h health) excuse() string {
	switch {
	case h.excused != "":
		return "during its watch it had a problem that was there before: " + h.excused
	case h.lost != "":
		return "during its watch " + h.lost + " was lost"
	}
	return ""
}

// excuses returns a test of whether stalled work is explained by a lost host, or by a problem that the old revision had
// too. Such a problem holds up every component upstream of it. In a topology with state, checkpoint barriers make it
// hold up all components.
func (h health) excuses(graph *topov1.Graph) func(pendingWork) bool {
	heldUp := upstreamOf(graph, h.troubled)
	all := h.lost != "" || h.excused != "" && graph.GetCheckpointed()
	return func(w pendingWork) bool {
		if w.kind == forCall { // back-pressure does not keep a task inside a call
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

// BlockingProblems returns the problems of a worker as a whole that keep it from working. The other problems concern
// the checkpoint store's past. They last as long as the worker does, and would be the same under any revision.
func BlockingProblems(r *topov1.WorkerReport) []*topov1.Problem {
	return slices.DeleteFunc(slices.Clone(r.GetProblems()), func(p *topov1.Problem) bool {
		return p.GetSubject() == "damaged checkpoint" || p.GetSubject() == "old checkpoints"
	})
}

// isDown reports whether a worker has no process that answers, although its host is not lost.
func isDown(w *topov1.WorkerStatus) bool {
	return !w.GetFresh() && w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
}

// notRunning returns why a worker is not running. It returns "" if the worker runs, or if its tasks' problems give the
// reason.
func notRunning(w *topov1.WorkerStatus) string {
	explained := slices.ContainsFunc(w.GetReport().GetTasks(), func(t *topov1.TaskReport) bool {
		return slices.ContainsFunc(t.GetProblems(), func(p *topov1.Problem) bool { return !isStall(p) })
	})
	switch phase := w.GetReport().GetPhase(); {
	case w.GetState() == topov1.WorkerState_WORKER_STATE_RESTARTING:
		return fmt.Sprintf("%s is down: %s", workerName(w), exitCause(w.GetLastExit()))
	case w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE:
		return workerName(w) + " has not started"
	case !w.GetFresh():
		return workerName(w) + " does not answer"
	case phase == topov1.WorkerPhase_WORKER_PHASE_RUNNING, phase == topov1.WorkerPhase_WORKER_PHASE_STARTING && explained:
		return ""
	default:
		return workerName(w) + " has not built its tasks"
	}
}

func workerName(w *topov1.WorkerStatus) string {
	return fmt.Sprintf("worker %d on %s", w.GetIndex(), w.GetHost())
}

func exitCause(exit *topov1.WorkerExit) string { return cmp.Or(exit.GetError(), exit.GetStatus()) }
