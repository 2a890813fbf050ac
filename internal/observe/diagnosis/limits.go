package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These are shares of a task's time.
const (
	often, mostly = 0.25, 0.5
	// saturated is the busy share at which a bolt is a bottleneck, whether or not any task waits for it.
	saturated = 0.85
	// fullyBusy is the busy share of a bolt that has no spare time at all.
	fullyBusy = 0.98
)

const (
	// A task stands out if its figure is skew times the mean of the other tasks.
	skew = 2
	// minPeriod is how many seconds a report must cover before its shares are meaningful.
	minPeriod = 1
	// farBehind is the lag, in seconds of reading, beyond which commits and bursts no longer explain it.
	farBehind = 30
)

// checkLimits finds what limits the throughput of a topology whose workers are all running.
func (e *analysis) checkLimits() {
	for _, c := range e.components {
		if slices.ContainsFunc(c.tasks, func(t task) bool { return metrics.Period(t.TaskReport) < minPeriod }) {
			e.find(progressing, topov1.Cause_CAUSE_STARTING, nil, "it has only just started", "")
			return
		}
	}
	for _, c := range slices.Backward(e.components) {
		if !c.isSpout() && !c.stalled {
			e.checkBolt(c)
		}
	}
	for _, c := range slices.Backward(e.components) {
		e.explainBlocked(c)
	}
	if e.status.GetInactive() {
		e.findings = slices.DeleteFunc(e.findings, isBottleneck) // the figures may predate the deactivation
		e.find(inactive, topov1.Cause_CAUSE_INACTIVE, nil, "it is inactive: its spouts take no input",
			e.command("activate")+" resumes it.")
		return
	}
	stalling := e.checkStalls()
	for _, c := range e.components {
		if c.isSpout() && !c.stalled {
			e.checkReading(c)
		}
		if c.isSpout() && !c.stalled && !c.explained {
			e.checkSpout(c, stalling[c.GetName()])
		}
	}
	e.checkBacklogs()
	e.downgradeBursts()
	e.checkHealth()
}

// explainBlocked finds the bolt that blocks a sender, in cases where no bolt is saturated.
func (e *analysis) explainBlocked(sender *component) {
	if sender.below.busiest == nil || sender.explained || sender.below.busiest.stalled || sender.most((*topov1.Load).GetBlocked).load.GetBlocked() < often {
		return
	}
	c := sender.below.busiest
	// Keys arrive unevenly, so senders can wait for one task's queue while the other queues are empty.
	if c.peak >= mostly || c.peak >= often && len(c.tasks) > 1 && slices.ContainsFunc(c.GetInputs(), isKeyed) {
		e.explainBusy(c, c.hottest())
	}
}

func (e *analysis) checkBolt(c *component) {
	hot, fullest := c.hottest(), c.most((*topov1.Load).GetFull)
	switch {
	case hot.load.GetBusy() >= saturated && !hot.restsBetweenCalls():
		e.explainBusy(c, hot)
	case fullest.load.GetFull() >= mostly && fullest.GetHistograms()[metrics.WriteSeconds] != nil:
		// A sink holds its inputs until they are written, so a higher limit would only make more of them wait.
		f := e.find(degraded, topov1.Cause_CAUSE_SLOW_BOLT, c, "", either("check its destination", e.moreTasks(c)))
		f.Text = fmt.Sprintf("%s has waited for its writes %s of the time", c.blame(f, fullest), Percent(fullest.load.GetFull()))
		if writes := fullest.GetRecent().GetHistograms()[metrics.WriteSeconds]; writes.GetSum() > 0 {
			f.Text += ", " + cost(fullest)
		}
		c.stall()
	case fullest.load.GetFull() >= mostly:
		f := e.find(degraded, topov1.Cause_CAUSE_PENDING_LIMIT, c, "",
			either("look at what its inputs wait for", c.change("raise", "MaxPendingBytes"), e.moreTasks(c)))
		f.Text = fmt.Sprintf("%s is at its limit of held inputs %s of the time, with %s held",
			c.blame(f, fullest), Percent(fullest.load.GetFull()), Count(float64(fullest.GetPending())))
		c.stall()
	}
}

// explainBusy reports why a task has no spare time: it is stuck, it gets more than its share of the input, or its work
// is slow.
func (e *analysis) explainBusy(c *component, hot task) {
	busy, in, oldest := hot.load.GetBusy(), hot.load.GetInRate(), hot.GetOldestSeconds()
	oneCall := in == 0 && hot.load.GetAckRate() == 0 && oldest >= max(stuckAfter, saturated*metrics.Period(hot.TaskReport))
	if oneCall && !c.isUsual(hot, oldest) {
		e.findStuck(c, hot, oldest, true)
		return
	}
	c.stall()
	f := e.find(degraded, topov1.Cause_CAUSE_SLOW_BOLT, c, "", "")
	others := float64(max(len(c.tasks)-1, 1))
	othersBusy := (c.load.GetBusy()*float64(len(c.tasks)) - busy) / others
	const uneven = "More tasks will not help until its input is spread more evenly."
	standsOut := len(c.tasks) > 1 && busy >= skew*othersBusy
	switch {
	case standsOut && in > 0 && in >= skew*(c.load.GetInRate()-in)/others:
		f.Text = fmt.Sprintf("%s is the bottleneck: it gets %s of the tuples of %d tasks, and is %s busy while the others are %s",
			c.blame(f, hot), Percent(in/c.load.GetInRate()), len(c.tasks), Percent(busy), Percent(othersBusy))
		f.Advice = sentences(uneven, c.inCode("In the program, use a grouping that spreads its input."))
		if slices.ContainsFunc(c.GetInputs(), isKeyed) {
			f.Cause, f.Text = topov1.Cause_CAUSE_SKEWED_KEY, "a key is skewed, so "+f.GetText()
			f.Advice = sentences(uneven, c.inCode("In the program, choose a finer key, or use PartialKey and merge the results."))
		}
	case standsOut:
		f.Text = fmt.Sprintf("%s is the bottleneck: %s busy while the other tasks are %s, %s",
			c.blame(f, hot), Percent(busy), Percent(othersBusy), cost(hot))
		f.Advice = "Its tuples cost more than the others', or its host is slower."
	default:
		f.Text = fmt.Sprintf("%s is the bottleneck: %s busy, %s", c.GetName(), Percent(c.load.GetBusy()), cost(hot))
		look := "look at the CPU of its host"
		if hot.GetHistograms()[metrics.WriteSeconds] != nil {
			look = "check its destination"
		} else if !e.standalone() && c.GetConfiguration() == nil {
			look = "see where its time goes with " + e.command("profile")
		}
		f.Advice = either(e.moreTasks(c), look)
	}
}

// isKeyed reports whether an input's grouping chooses the task from the value, and so can be skewed.
func isKeyed(in *topov1.Input) bool {
	switch in.GetGrouping() {
	case topov1.Grouping_GROUPING_FIELDS, topov1.Grouping_GROUPING_PARTIAL_KEY,
		topov1.Grouping_GROUPING_DIRECT, topov1.Grouping_GROUPING_CUSTOM:
		return true
	}
	return false
}

// cost describes where a busy task's time goes.
func cost(t task) string {
	recent := t.GetRecent()
	calls, writes := recent.GetExecuteLatency(), recent.GetHistograms()[metrics.WriteSeconds]
	present := 0.0 // the duration of the running call, which is in no histogram yet
	if t.GetQueued() > 0 && t.GetPending() == 0 {
		present = t.GetOldestSeconds()
	}
	switch {
	case writes.GetSum() > calls.GetSum():
		return fmt.Sprintf("taking %s to write a batch of %s",
			Seconds(metrics.Mean(writes)), Count(metrics.Mean(recent.GetHistograms()[metrics.BatchItems])))
	case calls.GetSum()+present < recent.GetTimes().GetBusy()/2:
		return "mostly outside Execute"
	}
	return "taking " + Seconds(max(t.meanCall(), present)) + " per tuple"
}

// checkReading detects a spout task that has a backlog and no back-pressure, but has read nothing for a long time. Only
// the backlog distinguishes a hung Next from one with nothing to read. Each task is judged separately, because the
// others may still be reading.
func (e *analysis) checkReading(c *component) {
	var hung []task
	for _, t := range c.tasks {
		if t.GetQuietSeconds() > farBehind && t.load.GetIdle() >= mostly && !t.GetFinished() && e.oldBacklog(c.only(t)) != "" {
			hung = append(hung, t)
		}
	}
	if len(hung) == 0 {
		return
	}
	t := hung[0]
	f := e.find(unhealthy, topov1.Cause_CAUSE_SLOW_SOURCE, c, "", sentences(
		either("check its source and the network path to it", e.onCluster("see where it waits with "+e.goroutines(t))),
		c.inCode("If its Next hangs, add a time-out in the program to the call that blocks.")))
	who, of := c.GetName(), c
	if len(hung) < len(c.tasks) {
		who, of = c.blame(f, t), c.only(t)
	}
	backlog := cmp.Or(e.oldBacklog(of), e.oldBacklog(c.only(t)))
	f.Text = fmt.Sprintf("%s has read nothing for %s, though %s", who, Seconds(of.quiet()), backlog)
	c.stall()
}

// checkSpout judges a spout that has no stalled bolt downstream. If stalling is set, an event time finding already
// reports its backlog.
func (e *analysis) checkSpout(c *component, stalling bool) {
	fullest, held := c.most((*topov1.Load).GetFull), c.most((*topov1.Load).GetBlocked)
	quiet, finished := c.quiet(), !slices.ContainsFunc(c.tasks, func(t task) bool { return !t.GetFinished() })
	name, rate, lag, backlog := c.GetName(), c.load.GetInRate(), c.load.GetLag(), c.backlog()
	switch {
	case fullest.load.GetFull() >= mostly:
		e.find(degraded, topov1.Cause_CAUSE_PENDING_LIMIT, c, fmt.Sprintf(
			"%s is at its pending limit %s of the time, with %s unacked, while %s",
			name, Percent(fullest.load.GetFull()), Count(float64(c.load.GetPending())), c.slack()),
			either("look at how long the bolts below it take to ack a tuple",
				c.change("raise", "MaxPending"), c.change("raise", "MaxPendingBytes")))
	case held.load.GetBlocked() >= mostly:
		e.find(degraded, topov1.Cause_CAUSE_BLOCKED, c, fmt.Sprintf("%s is held back %s of the time, though %s",
			name, Percent(held.load.GetBlocked()), c.slack()),
			sentences("Look at the hosts' CPU, at the network, and at bursts that go to one task after another.",
				c.inCode("The times of chained bolts add up.")))
	case finished:
		e.find(healthy, topov1.Cause_CAUSE_IDLE_SOURCE, c, name+" has reached the end of its input", "")
	case rate > 0 && lag > rate*e.lagAllowed():
		e.find(degraded, topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s is the bottleneck: it reads %s records/s and is %s behind, "+
			"though nothing holds it back", name, Count(rate), Count(lag)), e.slowSpoutAdvice(c))
	case backlog != "" && stalling:
	case rate > 0 && backlog != "":
		e.find(degraded, topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s is behind: it reads %s records/s and nothing holds it back, but %s",
			name, Count(rate), backlog), e.slowSpoutAdvice(c))
	case rate > 0:
	case backlog != "":
		e.find(degraded, topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s has read nothing for %s, though %s",
			name, Seconds(quiet), backlog), "Check its source and the network path to it.")
	case lag > 0 && quiet > e.lagAllowed() && c.load.GetPending() == 0:
		e.find(degraded, topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s has read nothing for %s, though it is %s behind",
			name, Seconds(quiet), Count(lag)), "Look at its source.")
	default:
		e.find(healthy, topov1.Cause_CAUSE_IDLE_SOURCE, c, name+" is idle: its source has had no records for "+Seconds(quiet), "")
	}
}

// lagAllowed returns the acceptable lag in seconds of reading. It adds the time since the last checkpoint to farBehind,
// because a source's committed position moves only at checkpoints.
func (e *analysis) lagAllowed() float64 {
	if last := e.checkpointReport().GetLast(); last != nil {
		return farBehind + e.ago(last)
	}
	return farBehind
}

// slack describes the spare capacity of the bolts downstream of a spout, and names the bolt that holds the most inputs.
func (c *component) slack() string {
	busiest, text := 0.0, ""
	if b := c.below.busiest; b != nil {
		busiest = b.peak
	}
	if b := c.below.holdsMost; b != nil && b.load.GetPending() > 0 {
		text = fmt.Sprintf(" and %s holds %s", b.GetName(), Count(float64(b.load.GetPending())))
	}
	return "no bolt is more than " + Percent(busiest) + " busy" + text
}

// checkHealth adds the "healthy" finding if tuples flow and the only other findings are idle sources.
func (e *analysis) checkHealth() {
	if slices.ContainsFunc(e.findings, func(f *topov1.Finding) bool { return f.GetCause() != topov1.Cause_CAUSE_IDLE_SOURCE }) {
		return
	}
	rate, busiest, room := 0.0, -1.0, ""
	for _, c := range e.components {
		if busy := c.peak; c.isSpout() {
			rate += c.load.GetInRate()
		} else if busy > busiest {
			busiest, room = busy, fmt.Sprintf("; the busiest bolt is %s, at %s", c.GetName(), Percent(busy))
		}
	}
	if len(e.components) == 0 {
		e.find(healthy, topov1.Cause_CAUSE_HEALTHY, nil, "its workers are running", "")
	} else if rate > 0 || len(e.findings) == 0 {
		e.find(healthy, topov1.Cause_CAUSE_HEALTHY, nil, "it keeps up with its sources, at "+Count(rate)+" tuples per second"+room, "")
	}
}
