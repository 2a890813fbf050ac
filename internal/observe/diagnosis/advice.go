package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Advice must be something that the operator can do. A standalone topology has no `topo` commands, and the operator of
// a configured program, such as the log pipeline, cannot change its code. The functions in this file return an
// imperative phrase, or "" if the action is not open to this operator.

// maxTasks is the largest number of tasks that a component can have.
const maxTasks = 4000

func (e *analysis) standalone() bool { return e.status.GetDeployment() == "" }

// command formats a `topo` command line for this topology. The topology's name follows the verb.
func (e *analysis) command(verb string, args ...string) string {
	return "`" + strings.Join(append([]string{"topo", verb, e.status.GetName()}, args...), " ") + "`"
}

// onCluster returns words, which name a `topo` command, or "" for a standalone topology.
func (e *analysis) onCluster(words string) string {
	if e.standalone() {
		return ""
	}
	return words
}

// inCode returns words, which ask for a change to the component's code, or "" if the component comes from a
// configuration.
func (c *component) inCode(words string) string {
	if c.GetConfiguration() != nil {
		return ""
	}
	return words
}

// change advises raising or lowering one of a component's options, by its configuration key if it has one.
func (c *component) change(verb, option string) string {
	if key := c.GetConfiguration().GetKeys()[option]; key != "" {
		return verb + " " + key
	}
	return c.inCode(fmt.Sprintf("%s the option %s of %s in the program", verb, option, c.GetName()))
}

// moreTasks advises giving a component more tasks, unless they would not share its work.
func (e *analysis) moreTasks(c *component) string {
	unshared := func(in *topov1.Input) bool {
		return in.GetGrouping() == topov1.Grouping_GROUPING_GLOBAL || in.GetGrouping() == topov1.Grouping_GROUPING_ALL
	}
	hasKey := c.GetConfiguration().GetKeys()["Tasks"] != ""
	switch {
	case slices.ContainsFunc(c.GetInputs(), unshared), len(c.tasks) >= maxTasks, c.GetConfiguration() != nil && !hasKey:
		return ""
	case c.GetPlacement() != nil && !hasKey: // a pinned component works on its host's data, and more tasks might each repeat that work
		return ""
	case c.GetPlacement() != nil || e.standalone():
		return c.change("raise", "Tasks")
	}
	return "give it more tasks with " + e.command("rebalance", "--tasks", fmt.Sprintf("%s=%d", c.GetName(), min(2*len(c.tasks), maxTasks)))
}

// readLog advises reading a worker's log.
func (e *analysis) readLog(worker uint32) string {
	if e.standalone() {
		return "read the program's log"
	}
	return "read " + e.command("logs", "--worker", fmt.Sprint(worker))
}

// goroutines formats the command that shows the stacks of a task's worker.
func (e *analysis) goroutines(t task) string {
	return e.command("profile", "--kind", "goroutine", "--worker", fmt.Sprint(t.worker))
}

// readDeadLetters advises where to find a component's dead letters.
func (e *analysis) readDeadLetters(c *component) string {
	switch {
	case e.deadLetterBolt != nil && e.deadLetterBolt != c:
		return "look at the dead letters that " + e.deadLetterBolt.GetName() + " has written"
	case e.standalone():
		return "look at the dead letters in the topology's data folder"
	}
	return "look at " + e.command("dead-letters", "list", "--component", c.GetName())
}

// rollBack advises returning to the previous revision. It returns "" after an upgrade has been undone or cancelled,
// because the command then refuses to go further back.
func (e *analysis) rollBack() string {
	r := e.status.GetRelease()
	if r == nil || r.GetUndone() != nil || r.GetTrial() == nil && (r.GetCurrent() <= 1 || r.GetNewest().GetNumber() != r.GetCurrent()) {
		return ""
	}
	return "roll back to the previous revision with " + e.command("rollback")
}

// suspectFor is how many seconds after its acceptance an upgrade is still suspected of causing a new fault.
const suspectFor = 3600

// suspectUpgrade adds rollback advice to the worst finding that a recent upgrade may have caused. The findings must be
// sorted.
func (e *analysis) suspectUpgrade() {
	back, release := e.rollBack(), e.status.GetRelease()
	i := slices.IndexFunc(e.findings, func(f *topov1.Finding) bool {
		return f.GetState() >= degraded && !slices.Contains(unaffectedByRollback, f.GetCause())
	})
	if back == "" || i < 0 || release.GetTrial() != nil { // during a trial, the trial's own finding says how to cancel it
		return
	}
	f, revision := e.findings[i], release.GetNewest()
	began := e.ago(revision.GetJudged())
	if f.GetCause() == topov1.Cause_CAUSE_STALLED_EVENT_TIME {
		began -= e.byName[f.GetComponent()].eventTime.GetStillSeconds()
	}
	if began < suspectFor && !strings.Contains(f.GetAdvice(), e.command("rollback")) {
		f.Advice = sentences(f.GetAdvice(), fmt.Sprintf("If this began with the upgrade to revision %d, %s ago, %s.",
			revision.GetNumber(), Seconds(e.ago(revision.GetCreated())), back))
	}
}

// unaffectedByRollback lists the causes that a rollback does not fix. Findings about dead workers add their own
// rollback advice.
var unaffectedByRollback = []topov1.Cause{
	topov1.Cause_CAUSE_UNPLACED, topov1.Cause_CAUSE_WORKER_DOWN, topov1.Cause_CAUSE_CLUSTER_PROBLEM,
	topov1.Cause_CAUSE_SWITCH_FAILED, topov1.Cause_CAUSE_LOST_DATA,
}

// either joins the non-empty phrases into one sentence of alternatives.
func either(phrases ...string) string {
	phrases = slices.DeleteFunc(phrases, func(p string) bool { return p == "" })
	if len(phrases) == 0 {
		return ""
	}
	if last := len(phrases) - 1; last > 0 {
		phrases[last] = "or " + phrases[last]
	}
	text := strings.Join(phrases, ", ")
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

// sentences joins the non-empty sentences with spaces.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}
