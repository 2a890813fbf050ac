package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// checkWorkers reports whether every worker is running, and has just answered.
func (e *examination) checkWorkers() (whole bool) {
	if len(e.status.GetWorkers()) == 0 {
		text := strings.Join(append([]string{"it has no workers yet"}, e.status.GetProblems()...), ": ")
		e.find(topov1.Cause_CAUSE_WORKER_DOWN, nil, text, "")
		return false
	}
	var starting []string
	whole = true
	for _, w := range e.status.GetWorkers() {
		who, phase := fmt.Sprintf("worker %d", w.GetIndex()), w.GetReport().GetPhase()
		alive := w.GetState() == topov1.WorkerState_WORKER_STATE_ALIVE
		switch {
		case w.GetState() == topov1.WorkerState_WORKER_STATE_PREPARING,
			alive && (phase <= topov1.WorkerPhase_WORKER_PHASE_STARTING || phase == topov1.WorkerPhase_WORKER_PHASE_STANDING_BY):
			starting, whole = append(starting, who), false
		case !alive || !w.GetFresh():
			state := cmp.Or(downWords[w.GetState()], "does not answer")
			f := e.find(topov1.Cause_CAUSE_WORKER_DOWN, nil, fmt.Sprintf("%s, on %s, %s", who, w.GetHost(), state), "")
			if whole = false; w.GetState() == topov1.WorkerState_WORKER_STATE_RESTARTING {
				f.Error = cmp.Or(w.GetLastExit().GetError(), w.GetLastExit().GetStatus())
			}
		}
		for _, p := range w.GetReport().GetProblems() {
			e.find(topov1.Cause_CAUSE_PROBLEM, nil, e.problemText(who, p), "").Error = p.GetError()
		}
	}
	if len(starting) > 0 {
		e.find(topov1.Cause_CAUSE_STARTING, nil, "it is starting, and waits for "+some(starting), "")
	}
	return whole
}

var downWords = map[topov1.WorkerState]string{
	topov1.WorkerState_WORKER_STATE_RESTARTING: "is down, and will be tried again",
	topov1.WorkerState_WORKER_STATE_STOPPED:    "has stopped",
	topov1.WorkerState_WORKER_STATE_LOST:       "has lost its supervisor",
}

func (e *examination) lasted(p *topov1.Problem) string {
	return Seconds(e.now.Sub(p.GetSince().AsTime()).Seconds())
}

func (e *examination) problemText(who string, p *topov1.Problem) string {
	return fmt.Sprintf("%s has had a problem for %s (%s)", who, e.lasted(p), p.GetSubject())
}

// complaint is a problem, and the task that has it.
type complaint struct {
	*topov1.Problem
	task task
}

func (c complaint) cause(spout bool) topov1.Cause {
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

// checkProblems makes one finding for each kind of problem that a component has, from the oldest of that kind.
func (e *examination) checkProblems(c *component) {
	byCause := map[topov1.Cause][]complaint{}
	for _, t := range c.tasks {
		for _, p := range t.GetProblems() {
			cause := complaint{p, t}.cause(c.isSpout())
			byCause[cause] = append(byCause[cause], complaint{p, t})
		}
	}
	for cause, all := range byCause {
		slices.SortStableFunc(all, func(a, b complaint) int { return a.GetSince().AsTime().Compare(b.GetSince().AsTime()) })
		first := all[0]
		f := e.find(cause, c, "", "")
		f.Error = first.GetError()
		who := c.GetName()
		if !slices.ContainsFunc(all, func(other complaint) bool { return other.task != first.task }) {
			who = c.blame(f, first.task)
		}
		switch cause {
		case topov1.Cause_CAUSE_SINK_OUTAGE:
			f.Text = fmt.Sprintf("%s is the bottleneck: %s busy, retrying%s for %s",
				who, Percent(first.task.load.GetBusy()), destinations(all), e.lasted(first.Problem))
			f.Advice = "Mend what it writes to. Nothing is lost meanwhile, and it goes on by itself."
		case topov1.Cause_CAUSE_SOURCE_OUTAGE:
			f.Text = fmt.Sprintf("%s has not reached its source for %s", who, e.lasted(first.Problem))
			f.Advice = "Mend what it reads from. It goes on by itself."
		case topov1.Cause_CAUSE_STUCK:
			f.Text = who + " is stuck"
		default:
			f.Text = e.problemText(who, first.Problem)
		}
		c.stalled = c.stalled || cause != topov1.Cause_CAUSE_PROBLEM || slices.ContainsFunc(all, func(p complaint) bool {
			return p.GetSubject() == metrics.SubjectLetters || p.GetSubject() == metrics.SubjectStart
		})
	}
}

// destinations names what the outages are of, after a space, unless their subjects say nothing.
func destinations(outages []complaint) string {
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
	return " " + some(slices.Compact(slices.Sorted(slices.Values(names))))
}

// blame narrows a finding to one task, unless that is the whole component, and returns what to call it.
func (c *component) blame(f *topov1.Finding, t task) string {
	if len(c.tasks) == 1 && t.GetIndex() == 0 {
		return c.GetName()
	}
	f.Task = new(t.GetIndex())
	return fmt.Sprintf("%s[%d]", c.GetName(), t.GetIndex())
}

// failureWords has the causes that begin in the task that counts them. An outage is a finding of its own.
var failureWords = []struct{ cause, words string }{
	{metrics.Panic, "panicked"},
	{metrics.Error, "failed"},
	{metrics.Permanent, "dead-lettered"},
	{metrics.Undecodable, "could not be decoded"},
	{metrics.Timeout, "timed out"},
	{metrics.Lost, "lost between workers and replayed"},
}

func (e *examination) checkFailures(c *component) {
	failures, period := map[string]uint64{}, 0.0
	var acked, failed uint64
	var latest task
	for _, t := range c.tasks {
		before := failed
		for _, w := range failureWords {
			n := t.GetRecent().GetFailures()[w.cause]
			failures[w.cause] += n
			failed += n
		}
		if failed > before && t.GetLastErrorTime().AsTime().After(latest.GetLastErrorTime().AsTime()) {
			latest = t
		}
		acked, period = acked+t.GetRecent().GetAcked(), max(period, metrics.Period(t.TaskReport))
	}
	if failed == 0 {
		e.checkErrors(c)
		return
	}
	var parts []string
	for _, w := range failureWords {
		if n := failures[w.cause]; n > 0 {
			parts = append(parts, Count(float64(n))+" "+w.words)
		}
	}
	f := e.find(topov1.Cause_CAUSE_FAILING, c, fmt.Sprintf("%s of the tuples of %s went wrong in the last %s (%s)",
		Percent(float64(failed)/float64(failed+acked)), c.GetName(), Seconds(period), strings.Join(parts, ", ")), "")
	if failed > failures[metrics.Lost] { // which leaves no error
		f.Error = latest.GetLastError()
	}
}

// checkErrors finds a recent error that has failed no tuple, such as one from Next or Tick. A spout that is rebuilt
// over and over would otherwise pass for idle.
func (e *examination) checkErrors(c *component) {
	for _, t := range c.tasks {
		if ago := e.now.Sub(t.GetLastErrorTime().AsTime()).Seconds(); ago < metrics.Period(t.TaskReport) {
			f := e.find(topov1.Cause_CAUSE_FAILING, c, "", "")
			f.Text, f.Error = fmt.Sprintf("%s had an error %s ago", c.blame(f, t), Seconds(ago)), t.GetLastError()
			c.stalled = c.stalled || c.isSpout() && c.load.GetInRate() == 0
			return
		}
	}
}
