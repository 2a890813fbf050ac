package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (e *analysis) lasted(p *topov1.Problem) string {
	return Seconds(e.ago(p.GetSince()))
}

func (e *analysis) problemText(who string, p *topov1.Problem) string {
	return fmt.Sprintf("%s has had a problem for %s (%s)", who, e.lasted(p), p.GetSubject())
}

// taskProblem is a problem together with the task that reports it.
type taskProblem struct {
	*topov1.Problem
	task task
}

func (c taskProblem) cause(spout bool) topov1.Cause {
	switch {
	case c.GetOutage() && spout:
		return topov1.Cause_CAUSE_SOURCE_OUTAGE
	case c.GetOutage():
		return topov1.Cause_CAUSE_SINK_OUTAGE
	case c.GetSubject() == metrics.SubjectStuck, c.GetSubject() == metrics.SubjectHeld:
		return topov1.Cause_CAUSE_STUCK
	}
	return topov1.Cause_CAUSE_PROBLEM
}

// checkProblems adds one finding for each cause among a component's problems, based on the oldest problem with that
// cause.
func (e *analysis) checkProblems(c *component) {
	byCause := map[topov1.Cause][]taskProblem{}
	for _, t := range c.tasks {
		for _, p := range t.GetProblems() {
			cause := taskProblem{p, t}.cause(c.isSpout())
			byCause[cause] = append(byCause[cause], taskProblem{p, t})
		}
	}
	for cause, all := range byCause {
		slices.SortStableFunc(all, func(a, b taskProblem) int { return a.GetSince().AsTime().Compare(b.GetSince().AsTime()) })
		first := all[0]
		f := e.find(unhealthy, cause, c, "", "")
		f.Error = first.GetError()
		who := c.GetName()
		if !slices.ContainsFunc(all, func(other taskProblem) bool { return other.task != first.task }) {
			who = c.blame(f, first.task)
		}
		switch cause {
		case topov1.Cause_CAUSE_SINK_OUTAGE:
			f.Text = fmt.Sprintf("%s is the bottleneck: %s busy, retrying%s for %s",
				who, Percent(first.task.load.GetBusy()), destinations(all), e.lasted(first.Problem))
			f.Advice = e.outageAdvice()
		case topov1.Cause_CAUSE_SOURCE_OUTAGE:
			f.Text = fmt.Sprintf("%s has not reached its source for %s", who, e.lasted(first.Problem))
			f.Advice = "Fix its source. It then resumes automatically."
		case topov1.Cause_CAUSE_STUCK:
			f.Text, f.Advice = who+" is stuck", e.stuckAdvice(c, first.task)
		default:
			f.Text = e.problemText(who, first.Problem)
		}
		stops := func(subject string) bool {
			return slices.ContainsFunc(all, func(p taskProblem) bool { return p.GetSubject() == subject })
		}
		switch {
		case cause != topov1.Cause_CAUSE_PROBLEM || stops(metrics.SubjectStart):
			c.stall()
		case stops(metrics.SubjectLetterBackup):
			p := all[slices.IndexFunc(all, func(p taskProblem) bool { return isBackupProblem(p.Problem) })]
			f.Text = fmt.Sprintf("%s has waited %s for the checkpoint store to copy its dead letters", who, e.lasted(p.Problem))
			f.Error, f.Advice = p.GetError(), "Fix the checkpoint store. Nothing is lost, but processing stops if many dead letters wait."
			e.ofStore[f] = true
			if e.ago(p.GetSince()) < stalledCheckpoint {
				f.State = degraded
			}
			c.stall()
		case stops(metrics.SubjectLetters):
			f.Advice = "It waits until its dead letters can be stored. " +
				either("make room on the disk", e.onCluster("replay or purge those that "+e.command("dead-letters", "list")+" shows"))
			c.stall()
		default:
			f.State = degraded
		}
	}
}

func isBackupProblem(p *topov1.Problem) bool { return p.GetSubject() == metrics.SubjectLetterBackup }

// waitsForBackup reports whether the dead letters of any task are waiting for the checkpoint store.
func (e *analysis) waitsForBackup() bool {
	for _, w := range e.status.GetWorkers() {
		for _, t := range w.GetReport().GetTasks() { // includes the replay spout, which is not a component
			if w.GetFresh() && slices.ContainsFunc(t.GetProblems(), isBackupProblem) {
				return true
			}
		}
	}
	return false
}

// stuckAfter is how many seconds a call may take before it counts as stuck, unless earlier calls took nearly as long.
const stuckAfter = 5

// checkCalls detects a call that does not return, well before the worker's watchdog reports it with its stack.
func (e *analysis) checkCalls(c *component) {
	if c.stalled {
		return
	}
	t := slices.MaxFunc(c.tasks, func(a, b task) int { return cmp.Compare(a.GetCallSeconds(), b.GetCallSeconds()) })
	seconds, hasInput := t.GetCallSeconds(), t.GetOldestSeconds() >= t.GetCallSeconds() && !c.isSpout()
	if seconds < stuckAfter || c.isUsual(t, seconds) {
		return
	}
	// A call without an input may be a factory or the snapshot of a large state, and both may be slow.
	if !hasInput && (int(e.running) < len(e.status.GetWorkers()) || e.checkpointReport().GetRunningSeconds() >= seconds) {
		return
	}
	e.findStuck(c, t, seconds, hasInput)
}

// isUsual reports whether a call of that many seconds is normal for the task. If the task has completed no call yet,
// the component's other tasks are the reference.
func (c *component) isUsual(t task, seconds float64) bool {
	var calls metrics.Histogram
	calls.Merge(t.GetExecuteLatency())
	if calls.Count() == 0 {
		calls = c.calls()
	}
	return seconds < 2*calls.Quantile(0.99)
}

// calls returns the durations of all the component's completed Execute calls.
func (c *component) calls() (all metrics.Histogram) {
	for _, t := range c.tasks {
		all.Merge(t.GetExecuteLatency())
	}
	return all
}

func (e *analysis) findStuck(c *component, t task, seconds float64, hasInput bool) {
	c.stall()
	// No call has completed, so the normal duration is unknown. If this call hangs, the worker soon reports a problem.
	if calls := c.calls(); hasInput && calls.Count() == 0 && t.waiting() == 0 && seconds < lasting {
		f := e.find(progressing, topov1.Cause_CAUSE_STARTING, c, "", "")
		f.Text = fmt.Sprintf("%s has been busy with its first input for %s", c.blame(f, t), Seconds(seconds))
		return
	}
	f := e.find(unhealthy, topov1.Cause_CAUSE_STUCK, c, "", e.stuckAdvice(c, t))
	f.Text = fmt.Sprintf("%s is stuck: one of its calls has not returned for %s", c.blame(f, t), Seconds(seconds))
	if hasInput {
		f.Text = fmt.Sprintf("%s is the bottleneck: it has been busy with one input for %s", c.blame(f, t), Seconds(seconds))
	}
}

func (e *analysis) stuckAdvice(c *component, t task) string {
	look := e.readLog(t.worker) + " for the call's stack, which is logged after 30 s"
	if !e.standalone() {
		look = "see where it waits with " + e.goroutines(t)
	}
	return sentences(either(look, e.rollBack()), c.inCode("Add a time-out in the program to the call that blocks."))
}

// destinations lists the subjects of the outages, with a leading space. It returns "" if all the subjects are generic.
func destinations(outages []taskProblem) string {
	var names []string
	for _, p := range outages {
		name := p.GetSubject()
		if name == metrics.SubjectStart {
			name = "its start"
		}
		if name != metrics.SubjectOutage && name != metrics.SubjectWriting {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " " + listFew(slices.Compact(slices.Sorted(slices.Values(names))))
}
