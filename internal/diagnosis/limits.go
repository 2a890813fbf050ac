package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Shares of a task's time.
const (
	often, mostly = 0.25, 0.5
	// saturated is how busy a bolt must be to be a bottleneck, whether or not any task waits for it.
	saturated = 0.85
)

const (
	// skew is how many times the mean of the other tasks makes one stand out.
	skew = 2
	// leastPeriod is the seconds of figures that it takes to judge shares.
	leastPeriod = 1
	// farBehind is the lag, in seconds of reading, that commits and bursts do not explain.
	farBehind = 30
)

// checkLimits finds what bounds the throughput of a topology whose workers all run.
func (e *examination) checkLimits() {
	for _, c := range e.components {
		if slices.ContainsFunc(c.tasks, func(t task) bool { return metrics.Period(t.TaskReport) < leastPeriod }) {
			e.find(topov1.Cause_CAUSE_STARTING, nil, "it has only just started", "")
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
		e.find(topov1.Cause_CAUSE_INACTIVE, nil, "it is inactive: its spouts take no input", "`topo activate` resumes it.")
		return
	}
	for _, c := range e.components {
		if c.isSpout() && !c.stalled && !c.explained() {
			e.checkSpout(c)
		}
	}
	e.checkStalls()
	e.checkHealth()
}

// explained reports whether a bolt below has been found to hold the component back.
func (c *component) explained() bool {
	return slices.ContainsFunc(c.below, func(b *component) bool { return b.stalled })
}

// explainBlocked finds the bolt that holds a component back, when none is busy all the time.
func (e *examination) explainBlocked(sender *component) {
	if len(sender.below) == 0 || sender.explained() || sender.most((*topov1.Load).GetBlocked).load.GetBlocked() < often {
		return
	}
	c := slices.MaxFunc(sender.below, func(a, b *component) int { return cmp.Compare(a.peak(), b.peak()) })
	// Keys come in no even order, so senders wait for one task's queue while the others' run dry.
	if c.peak() >= mostly || c.peak() >= often && len(c.tasks) > 1 && slices.ContainsFunc(c.GetInputs(), isKeyed) {
		e.explainBusy(c, c.hottest())
	}
}

func (e *examination) checkBolt(c *component) {
	hot, fullest := c.hottest(), c.most((*topov1.Load).GetFull)
	switch {
	case hot.load.GetBusy() >= saturated:
		e.explainBusy(c, hot)
	case fullest.load.GetFull() >= mostly && fullest.GetHistograms()[metrics.WriteSeconds] != nil:
		// A sink holds its inputs until they are written, so a higher limit would only let more of them wait.
		f := e.find(topov1.Cause_CAUSE_SLOW_BOLT, c, "", "Look at what it writes to, or give it more tasks.")
		f.Text = fmt.Sprintf("%s has waited for its writes %s of the time", c.blame(f, fullest), Percent(fullest.load.GetFull()))
		if writes := fullest.GetRecent().GetHistograms()[metrics.WriteSeconds]; writes.GetSum() > 0 {
			f.Text += ", " + cost(fullest)
		}
		c.stalled = true
	case fullest.load.GetFull() >= mostly:
		f := e.find(topov1.Cause_CAUSE_PENDING_LIMIT, c, "", "Raise its MaxPendingBytes, or have it settle its inputs sooner.")
		f.Text = fmt.Sprintf("%s is at its limit of held inputs %s of the time, with %s held",
			c.blame(f, fullest), Percent(fullest.load.GetFull()), Count(float64(fullest.GetPending())))
		c.stalled = true
	}
}

// explainBusy says why a task has no time to spare: it is stuck, it has more than its share, or its work is slow.
func (e *examination) explainBusy(c *component, hot task) {
	c.stalled = true
	f := e.find(topov1.Cause_CAUSE_SLOW_BOLT, c, "", "")
	busy, in := hot.load.GetBusy(), hot.load.GetInRate()
	others := float64(max(len(c.tasks)-1, 1))
	othersBusy := (c.load.GetBusy()*float64(len(c.tasks)) - busy) / others
	alone := len(c.tasks) > 1 && busy >= skew*othersBusy
	switch {
	case in == 0 && hot.load.GetAckRate() == 0 && hot.GetOldestSeconds() >= saturated*metrics.Period(hot.TaskReport):
		f.Cause = topov1.Cause_CAUSE_STUCK
		f.Text = fmt.Sprintf("%s is the bottleneck: it has been busy with one input for %s",
			c.blame(f, hot), Seconds(hot.GetOldestSeconds()))
	case alone && in > 0 && in >= skew*(c.load.GetInRate()-in)/others:
		f.Text = fmt.Sprintf("%s is the bottleneck: it gets %s of the tuples of %d tasks, and is %s busy while the others are %s",
			c.blame(f, hot), Percent(in/c.load.GetInRate()), len(c.tasks), Percent(busy), Percent(othersBusy))
		f.Advice = "More tasks will not help: use a grouping that spreads its input."
		if slices.ContainsFunc(c.GetInputs(), isKeyed) {
			f.Cause, f.Text = topov1.Cause_CAUSE_SKEWED_KEY, "a key is skewed, so "+f.GetText()
			f.Advice = "More tasks will not help: choose a finer key, or use PartialKey and merge the results."
		}
	case alone:
		f.Text = fmt.Sprintf("%s is the bottleneck: %s busy while the other tasks are %s, %s",
			c.blame(f, hot), Percent(busy), Percent(othersBusy), cost(hot))
		f.Advice = "Its tuples cost more than the others', or its host is slower."
	default:
		f.Text = fmt.Sprintf("%s is the bottleneck: %s busy, %s", c.GetName(), Percent(c.load.GetBusy()), cost(hot))
		f.Advice = "Give it more tasks, or make it faster."
	}
}

func isKeyed(in *topov1.Input) bool {
	switch in.GetGrouping() {
	case topov1.Grouping_GROUPING_FIELDS, topov1.Grouping_GROUPING_PARTIAL_KEY,
		topov1.Grouping_GROUPING_DIRECT, topov1.Grouping_GROUPING_CUSTOM:
		return true
	}
	return false
}

// cost says what a busy task spends its time on.
func cost(t task) string {
	recent := t.GetRecent()
	calls, writes := recent.GetExecuteLatency(), recent.GetHistograms()[metrics.WriteSeconds]
	switch {
	case writes.GetSum() > calls.GetSum():
		return fmt.Sprintf("taking %s to write a batch of %s",
			Seconds(metrics.Mean(writes)), Count(metrics.Mean(recent.GetHistograms()[metrics.BatchItems])))
	case calls.GetSum() < recent.GetTimes().GetBusy()/2:
		return "mostly outside Execute"
	}
	return "taking " + Seconds(metrics.Mean(calls)) + " for a tuple"
}

func (e *examination) checkSpout(c *component) {
	fullest, held := c.most((*topov1.Load).GetFull), c.most((*topov1.Load).GetBlocked)
	quiet, finished := math.Inf(1), true
	for _, t := range c.tasks {
		quiet, finished = min(quiet, t.GetQuietSeconds()), finished && t.GetFinished()
	}
	name, rate, lag, backlog := c.GetName(), c.load.GetInRate(), c.load.GetLag(), c.backlog()
	switch {
	case fullest.load.GetFull() >= mostly:
		e.find(topov1.Cause_CAUSE_PENDING_LIMIT, c, fmt.Sprintf(
			"%s is at its pending limit %s of the time, with %s unacked, while %s",
			name, Percent(fullest.load.GetFull()), Count(float64(c.load.GetPending())), c.slack()),
			"Raise its MaxPending or MaxPendingBytes.")
	case held.load.GetBlocked() >= mostly:
		e.find(topov1.Cause_CAUSE_BLOCKED, c, fmt.Sprintf("%s is held back %s of the time, though %s",
			name, Percent(held.load.GetBlocked()), c.slack()),
			"Look at the hosts' CPU, at the network, at bursts that go to one task after another, and at chained bolts, "+
				"whose times add up.")
	case finished:
		e.find(topov1.Cause_CAUSE_IDLE_SOURCE, c, name+" has reached the end of its input", "")
	case rate > 0 && lag > rate*e.lagAllowed():
		e.find(topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s is the bottleneck: it reads %s a second and is %s behind, "+
			"though nothing holds it back", name, Count(rate), Count(lag)), "Give it more tasks, or look at its source.")
	case backlog != "" && e.backlogStallsEventTime(c): // which is a finding of its own
	case rate > 0 && backlog != "":
		e.find(topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s is behind: it reads %s a second and nothing holds it back, but %s",
			name, Count(rate), backlog), "Look at its source and the link to it, or give it more tasks.")
	case rate > 0:
	case backlog != "":
		e.find(topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s has read nothing for %s, though %s",
			name, Seconds(quiet), backlog), "Look at its source, and the link to it.")
	case lag > 0 && quiet > e.lagAllowed() && c.load.GetPending() == 0:
		e.find(topov1.Cause_CAUSE_SLOW_SOURCE, c, fmt.Sprintf("%s has read nothing for %s, though it is %s behind",
			name, Seconds(quiet), Count(lag)), "Look at its source.")
	default:
		e.find(topov1.Cause_CAUSE_IDLE_SOURCE, c, name+" is idle: its source has given nothing for "+Seconds(quiet), "")
	}
}

// lagAllowed is farBehind, and the time since the last checkpoint, before which a source's position does not move.
func (e *examination) lagAllowed() float64 {
	if last := e.status.GetWorkers()[0].GetReport().GetCheckpoints().GetLast(); last != nil {
		return farBehind + e.now.Sub(last.AsTime()).Seconds()
	}
	return farBehind
}

// slack says that the bolts below a spout could do more, and which holds its tuples if one does.
func (c *component) slack() string {
	busiest, text := 0.0, ""
	var held uint64
	for _, b := range c.below {
		busiest = max(busiest, b.peak())
		if n := b.load.GetPending(); n > held {
			held, text = n, fmt.Sprintf(" and %s holds %s", b.GetName(), Count(float64(n)))
		}
	}
	return "no bolt is more than " + Percent(busiest) + " busy" + text
}

// checkHealth says that all is well, if tuples flow and at worst some source is idle.
func (e *examination) checkHealth() {
	if slices.ContainsFunc(e.findings, func(f *topov1.Finding) bool { return f.GetCause() != topov1.Cause_CAUSE_IDLE_SOURCE }) {
		return
	}
	rate, busiest, room := 0.0, -1.0, ""
	for _, c := range e.components {
		if busy := c.peak(); c.isSpout() {
			rate += c.load.GetInRate()
		} else if busy > busiest {
			busiest, room = busy, fmt.Sprintf("; the busiest bolt is %s, at %s", c.GetName(), Percent(busy))
		}
	}
	if rate > 0 || len(e.findings) == 0 {
		e.find(topov1.Cause_CAUSE_HEALTHY, nil, "it keeps up with its sources, at "+Count(rate)+" tuples a second"+room, "")
	}
}
