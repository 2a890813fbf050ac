package release

// The work that a topology has in hand at one look. progress.go follows it from look to look.

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// waitKind says what a wait is for. The earlier kinds are the likelier to be the cause of the later.
type waitKind int

const (
	forCall       waitKind = iota // a task is in a call of its component
	forHeld                       // a bolt's task holds inputs
	forQueue                      // a bolt's task has input in its queue
	forCheckpoint                 // one is under way
	forCommit                     // values have been read since the last checkpoint
	forAck                        // a spout's task has values pending
	forBacklog                    // a spout's source says that it has more
	forSteady                     // a spout's source gave input steadily before the upgrade
)

// allTasks is the index of a wait of a component as a whole.
const allTasks = math.MaxUint32

type waitID struct {
	kind waitKind
	taskID
}

// wait is a piece of work that ought to move. It has moved when its age drops or, if it has none, when its count changes.
type wait struct {
	waitID
	age   time.Duration
	count uint64
	// heldBack is how long the task has waited for others in all. That time is not its own.
	heldBack time.Duration
	// pace is how long such work has been seen to take, under either revision.
	pace time.Duration
	// grace is how long the program says that it may take: a tick, or the interval of checkpoints.
	grace time.Duration
	// problem is what the task says of it, if anything. It may quote a tuple.
	problem *topov1.Problem
}

// String says what does not move, and quotes no error.
func (w waitID) String() string {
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

// waitsOf returns the waits of a look's new workers, in order of their kinds.
func waitsOf(graph *topov1.Graph, look Look, before baseline) (waits []wait) {
	tasks := tasksByComponent(look.New)
	ticks := ticksAhead(graph, tasks)
	for _, c := range graph.GetComponents() {
		name := c.GetName()
		pace := seconds(max(before[name].GetSlowestSeconds(), slowest(tasks[name]...)))
		for _, t := range tasks[name] {
			waits = append(waits, taskWaits(c, t, ticks[name], pace)...)
		}
		if isSpout(c) && !look.Inactive {
			waits = append(waits, readingWaits(tasks[name], before[name])...)
		}
	}
	waits = append(waits, checkpointWaits(look.New, before[checkpoints], ticks[checkpoints])...)
	slices.SortStableFunc(waits, func(a, b wait) int { return int(a.kind - b.kind) })
	return waits
}

// ticksAhead returns, by component, for how long the ticks of the bolts that hold inputs may keep its values. The key
// checkpoints has the longest of those, since a barrier waits for every held input.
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

func taskWaits(c *topov1.Component, t *topov1.TaskReport, ticks, pace time.Duration) (waits []wait) {
	add := func(kind waitKind, w wait) {
		w.waitID, w.pace = waitID{kind, idOf(t)}, pace
		waits = append(waits, w)
	}
	call, stuck := seconds(t.GetCallSeconds()), problemOf(t.GetProblems(), metrics.SubjectStuck)
	if !isSpout(c) && t.GetPending() == 0 { // so its oldest input is the one that it is executing
		call = max(call, seconds(t.GetOldestSeconds()))
	}
	if call > 0 || stuck != nil {
		add(forCall, wait{age: call, problem: stuck})
	}
	switch {
	case t.GetPending() == 0:
	case isSpout(c):
		add(forAck, wait{count: t.GetAcked() + t.GetDeadLettered(), grace: ticks})
	default:
		add(forHeld, wait{
			age: max(seconds(t.GetOldestSeconds()), 1), grace: ticks, problem: problemOf(t.GetProblems(), metrics.SubjectHeld),
		})
	}
	if t.GetQueued() > 0 {
		add(forQueue, wait{count: t.GetAcked() + t.GetFailed() + t.GetDeadLettered() + t.GetPending(), heldBack: heldBack(t)})
	}
	return waits
}

// readingWaits returns the waits of one spout's tasks for Next. A call of Next that hangs looks like one that waits for
// input, so it takes evidence that there is some: a backlog, or else the steady reading of the old revision.
func readingWaits(tasks []*topov1.TaskReport, before *topov1.Baseline) (waits []wait) {
	if len(tasks) == 0 {
		return nil
	}
	whole := wait{waitID: waitID{forSteady, taskID{tasks[0].GetComponent(), allTasks}}}
	if before.GetRate() > 0 {
		whole.pace = seconds(fewReads * float64(len(tasks)) / before.GetRate())
	}
	mayBeDry := false
	for _, t := range tasks {
		w := wait{waitID: waitID{forSteady, idOf(t)}, count: t.GetEmitted(), heldBack: heldBack(t), pace: whole.pace}
		if t.GetLastError() != "" {
			w.problem = &topov1.Problem{Error: t.GetLastError()}
			whole.problem = w.problem
		}
		whole.count, whole.heldBack = whole.count+w.count, whole.heldBack+w.heldBack
		switch unread, known := backlog(t); {
		case t.GetFinished(), known && unread == 0:
			mayBeDry = true
		case known:
			w.kind = forBacklog
			waits = append(waits, w)
		case t.GetIndex() < before.GetSteadyTasks():
			waits = append(waits, w)
		}
	}
	// A source that says that it is dry is believed only once it has given something. Until then it may be the wrong one.
	if before.GetRate() > 0 && (whole.count == 0 || !mayBeDry) {
		waits = append(waits, whole)
	}
	return waits
}

// backlog returns how much a spout's source says that it has yet to give, if it says.
func backlog(t *topov1.TaskReport) (unread float64, known bool) {
	gauges := t.GetGauges()
	for _, name := range []string{metrics.Unread, metrics.UnreadBytes} {
		if n, set := gauges[name]; set && metrics.Finite(n) {
			return max(n, 0), true
		}
	}
	if lag, set := gauges[metrics.Lag]; set && metrics.Finite(lag) { // which also counts what waits for an ack or a commit
		return max(lag-float64(metrics.Unacked(t)), 0), true
	}
	// A spout that is a server has only what its senders bring, and reports a problem if it cannot take that.
	_, serves := gauges["buffered_bytes"]
	return 0, serves
}

func checkpointWaits(workers []*topov1.WorkerStatus, before *topov1.Baseline, ticks time.Duration) (waits []wait) {
	c, id := checkpointsOf(workers), taskID{checkpoints, allTasks}
	pace := seconds(max(before.GetSlowestSeconds(), slowSeconds(c.GetSeconds())))
	if running := seconds(c.GetRunningSeconds()); running > 0 {
		waits = append(waits, wait{waitID: waitID{forCheckpoint, id}, age: running, pace: pace, grace: ticks})
	}
	for t := range tasksOf(workers) {
		if t.GetNotCheckpointed() > 0 {
			grace := seconds(c.GetIntervalSeconds()) + ticks
			return append(waits, wait{waitID: waitID{forCommit, id}, count: c.GetCompleted(), pace: pace, grace: grace})
		}
	}
	return waits
}

func heldBack(t *topov1.TaskReport) time.Duration {
	return seconds(t.GetTimes().GetBlocked() + t.GetTimes().GetFull())
}

// maxSpan bounds each span of time that a user's program gives, so that no sum of them overflows.
const maxSpan = 365 * 24 * time.Hour

func seconds(s float64) time.Duration {
	if !metrics.Finite(s) {
		return 0
	}
	return time.Duration(min(max(s, 0), maxSpan.Seconds()) * float64(time.Second))
}

// stalled is the detail of a revision that fails because w has not moved for so long.
func (w wait) stalled(still time.Duration) string {
	detail := fmt.Sprintf("it made no progress for %v: %v", still.Round(time.Second), w.waitID)
	if w.problem != nil {
		return detail + ": " + w.problem.GetError()
	}
	if w.kind == forSteady {
		detail += "; if its source has just gone quiet, upgrade again"
	}
	return detail
}
