package release

// This file lists the work that is pending in one observation of a topology. progress.go tracks it over time.

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// workKind is a kind of pending work. When several kinds stall together, the earlier kind is the likelier cause.
type workKind int

const (
	forCall       workKind = iota // a task is in a call of its component
	forHeld                       // a bolt's task holds inputs
	forQueue                      // a bolt's task has input in its queue
	forCheckpoint                 // a checkpoint is in progress
	forCommit                     // values have been read since the last checkpoint
	forAck                        // a spout's task has values pending
	forBacklog                    // a spout's source says that it has more
	forSteady                     // a spout's source gave input steadily before the upgrade
)

// allTasks is the task index of work that belongs to a component as a whole.
const allTasks = math.MaxUint32

type workID struct {
	kind workKind
	taskID
}

// pendingWork is work that should make progress. It has made progress when its age drops or, if it has no age, when its
// count changes.
type pendingWork struct {
	workID
	age   time.Duration
	count uint64
	// heldBack is the total time for which the task has been under back-pressure. That time does not count as a stall.
	heldBack time.Duration
	// pace is how long such work has been seen to take, under either revision.
	pace time.Duration
	// grace is how long the program itself lets the work wait, such as the interval of its ticks or checkpoints.
	grace time.Duration
	// problem is the task's own report on the work, if any. It may quote a tuple.
	problem *topov1.Problem
}

// String describes the work as stalled. It quotes no error, so it is safe to show to readers.
func (w workID) String() string {
	name := w.taskID.String()
	if w.index == allTasks {
		name = w.component
	}
	return [...]string{
		forCall:       name + " is in a call that has not returned",
		forHeld:       name + " holds inputs that it has not settled",
		forQueue:      name + " takes none of the input in its queue",
		forCheckpoint: "a checkpoint has not completed",
		forCommit:     "no checkpoint has committed what was read",
		forAck:        name + " gets no ack for its pending values",
		forBacklog:    name + " reads nothing, though its source has a backlog",
		forSteady:     name + " reads nothing, though the old revision was reading steadily",
	}[w.kind]
}

// pendingWorkOf returns the pending work of the new workers, sorted by kind.
func pendingWorkOf(graph *topov1.Graph, obs Observation, before baseline) (work []pendingWork) {
	tasks := tasksByComponent(obs.New)
	ticks := ticksAhead(graph, tasks)
	for _, c := range graph.GetComponents() {
		name := c.GetName()
		pace := seconds(max(before[name].GetSlowestSeconds(), slowest(tasks[name]...)))
		for _, t := range tasks[name] {
			work = append(work, taskWork(c, t, ticks[name], pace)...)
		}
		if isSpout(c) && !obs.Inactive {
			work = append(work, readingWork(tasks[name], before[name])...)
		}
	}
	work = append(work, checkpointWork(obs.New, before[checkpoints], ticks[checkpoints])...)
	slices.SortStableFunc(work, func(a, b pendingWork) int { return int(a.kind - b.kind) })
	return work
}

// ticksAhead returns, by component, how long its values may be held by itself and the bolts downstream while they wait
// for a tick. The key checkpoints has the longest of these times, because a barrier waits for every held input.
func ticksAhead(graph *topov1.Graph, tasks map[string][]*topov1.TaskReport) map[string]time.Duration {
	ticks := map[string]time.Duration{}
	for _, c := range slices.Backward(graph.GetComponents()) {
		name := c.GetName()
		if slices.ContainsFunc(tasks[name], func(t *topov1.TaskReport) bool { return t.GetPending() > 0 }) {
			ticks[name] += min(c.GetTickEvery().AsDuration(), maxSpan)
		}
		for _, in := range c.GetInputs() {
			ticks[in.GetComponent()] = max(ticks[in.GetComponent()], ticks[name])
		}
		ticks[checkpoints] = max(ticks[checkpoints], ticks[name])
	}
	return ticks
}

func taskWork(c *topov1.Component, t *topov1.TaskReport, ticks, pace time.Duration) (work []pendingWork) {
	add := func(kind workKind, w pendingWork) {
		w.workID, w.pace = workID{kind, idOf(t)}, pace
		work = append(work, w)
	}
	call, stuck := seconds(t.GetCallSeconds()), problemOf(t.GetProblems(), metrics.SubjectStuck)
	if !isSpout(c) && t.GetPending() == 0 { // it holds nothing, so its oldest input is the one being executed
		call = max(call, seconds(t.GetOldestSeconds()))
	}
	if call > 0 || stuck != nil {
		add(forCall, pendingWork{age: call, problem: stuck})
	}
	switch {
	case t.GetPending() == 0:
	case isSpout(c):
		add(forAck, pendingWork{count: t.GetAcked() + t.GetDeadLettered(), grace: ticks})
	default:
		add(forHeld, pendingWork{
			age: max(seconds(t.GetOldestSeconds()), 1), grace: ticks, problem: problemOf(t.GetProblems(), metrics.SubjectHeld),
		})
	}
	if t.GetQueued() > 0 {
		add(forQueue, pendingWork{count: t.GetAcked() + t.GetFailed() + t.GetDeadLettered() + t.GetPending(), heldBack: heldBack(t)})
	}
	return work
}

// readingWork returns the reads that one spout's tasks should be making. A call of Next that hangs looks the same as a
// call that waits for input. So a read counts as pending only with evidence of input: a backlog, or steady reading by
// the old revision.
func readingWork(tasks []*topov1.TaskReport, before *topov1.Baseline) (work []pendingWork) {
	if len(tasks) == 0 {
		return nil
	}
	whole := pendingWork{workID: workID{forSteady, taskID{tasks[0].GetComponent(), allTasks}}}
	if before.GetRate() > 0 {
		whole.pace = seconds(minSteadyReads * float64(len(tasks)) / before.GetRate())
	}
	mayBeExhausted := false
	for _, t := range tasks {
		w := pendingWork{workID: workID{forSteady, idOf(t)}, count: t.GetEmitted(), heldBack: heldBack(t), pace: whole.pace}
		if t.GetLastError() != "" {
			w.problem = &topov1.Problem{Error: t.GetLastError()}
			whole.problem = w.problem
		}
		whole.count, whole.heldBack = whole.count+w.count, whole.heldBack+w.heldBack
		switch unread, known := backlog(t); {
		case t.GetFinished(), known && unread == 0:
			mayBeExhausted = true
		case known:
			w.kind = forBacklog
			work = append(work, w)
		case t.GetIndex() < before.GetSteadyTasks():
			work = append(work, w)
		}
	}
	// A source that reports no backlog is believed only once it has delivered something. Until then the new revision
	// may be reading the wrong source.
	if before.GetRate() > 0 && (whole.count == 0 || !mayBeExhausted) {
		work = append(work, whole)
	}
	return work
}

// backlog returns how much unread input a spout's source reports, and whether it reports that at all.
func backlog(t *topov1.TaskReport) (unread float64, known bool) {
	gauges := t.GetGauges()
	for _, name := range []string{metrics.Unread, metrics.UnreadBytes} {
		if n, set := gauges[name]; set && metrics.Finite(n) {
			return max(n, 0), true
		}
	}
	if lag, set := gauges[metrics.Lag]; set && metrics.Finite(lag) { // lag includes values that wait for an ack or a commit
		return max(lag-float64(metrics.Unacked(t)), 0), true
	}
	// A spout that is a server has no backlog beyond what its senders bring, and it reports a problem if it cannot
	// accept that.
	_, serves := gauges["buffered_bytes"]
	return 0, serves
}

func checkpointWork(workers []*topov1.WorkerStatus, before *topov1.Baseline, ticks time.Duration) (work []pendingWork) {
	c, id := checkpointsOf(workers), taskID{checkpoints, allTasks}
	pace := seconds(max(before.GetSlowestSeconds(), slowSeconds(c.GetSeconds())))
	if running := seconds(c.GetRunningSeconds()); running > 0 {
		work = append(work, pendingWork{workID: workID{forCheckpoint, id}, age: running, pace: pace, grace: ticks})
	}
	if slices.ContainsFunc(tasksOf(workers), func(t *topov1.TaskReport) bool { return t.GetNotCheckpointed() > 0 }) {
		grace := seconds(c.GetIntervalSeconds()) + ticks
		work = append(work, pendingWork{workID: workID{forCommit, id}, count: c.GetCompleted(), pace: pace, grace: grace})
	}
	return work
}

func heldBack(t *topov1.TaskReport) time.Duration {
	return seconds(t.GetTimes().GetBlocked() + t.GetTimes().GetFull())
}

// maxSpan caps each duration that comes from a user's program, so that no sum of durations overflows.
const maxSpan = 365 * 24 * time.Hour

func seconds(s float64) time.Duration {
	if !metrics.Finite(s) {
		return 0
	}
	return time.Duration(min(max(s, 0), maxSpan.Seconds()) * float64(time.Second))
}

// stalled returns the verdict's detail for a revision that fails because w has stood still for the given time.
func (w pendingWork) stalled(still time.Duration) string {
	detail := fmt.Sprintf("it made no progress for %v: %v", still.Round(time.Second), w.workID)
	if w.problem != nil {
		return detail + ": " + w.problem.GetError()
	}
	if w.kind == forSteady {
		detail += "; if its source has just gone quiet, upgrade again"
	}
	return detail
}
