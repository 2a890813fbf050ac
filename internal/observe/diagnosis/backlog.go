package diagnosis

import (
	"fmt"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Even a spout that keeps up has records in transit: inTransit seconds' worth, plus fewRecords. For a spout that
// measures its backlog in bytes, up to fewBytes do not count as a backlog.
const inTransit, fewRecords, fewBytes = 2, 10, 1 << 20

// These are in seconds.
const (
	// minSpan is longer than the period that a report's recent figures can cover.
	minSpan = 12
	// minTrend is how long a backlog must have been observed before it is said to grow.
	minTrend = 25
	// longCatchUp is how long catching up may take before its bottleneck is worth reporting.
	longCatchUp = 15 * 60
)

// backlog describes the input that a spout knows it has not read yet, or returns "". It does not use the lag, which
// also counts records that have been read and await a commit.
func (c *component) backlog() string {
	if b := c.trend(); b.gauge == metrics.Unread && b.amount > c.allowedUnread() {
		return "its source has " + Count(b.amount) + " unread"
	}
	for _, t := range c.tasks {
		h := t.GetEventTime().GetHolder()
		if h.GetReason() == topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP && h.GetSilentSeconds() > inTransit {
			return fmt.Sprintf("its partition %q is not caught up", h.GetPartition())
		}
	}
	return ""
}

// oldBacklog is backlog for a spout that reads nothing, and uses whichever gauge the spout has. It ignores a backlog
// that has only just arrived, and a lag that may be waiting for an ack or a commit.
func (e *analysis) oldBacklog(c *component) string {
	switch b := c.trend(); {
	case e.isNew(c, b):
		return ""
	case b.gauge == metrics.UnreadBytes && e.isBehind(c, b):
		return "its source has " + b.words(b.amount) + " unread"
	case b.gauge == metrics.Lag && b.amount > 0 && c.quiet() > e.lagAllowed() && c.load.GetPending() == 0:
		return "it is " + Count(b.amount) + " behind"
	}
	return c.backlog()
}

func (c *component) allowedUnread() float64 {
	if rate := c.load.GetInRate(); rate > 0 {
		return rate*inTransit + fewRecords
	}
	return 0
}

// trend is the size of a spout's backlog, and how fast it changes.
type trend struct {
	gauge           string // the gauge that measures the backlog; empty if the spout has none
	amount          float64
	recent, minutes float64 // growth per second, over the last seconds and over the last minutes
	span            float64 // how many seconds "the last minutes" cover
	readRate        float64 // records/s over the last minutes
	furthest        string  // the partition with the largest backlog, if the spout reports it
}

func (c *component) trend() (b trend) {
	for _, gauge := range metrics.BacklogGauges {
		most := 0.0
		for _, t := range c.tasks {
			amount, known := t.GetGauges()[gauge]
			if !known || !metrics.Finite(b.amount+amount) {
				continue
			}
			b.gauge, b.amount = gauge, b.amount+amount
			b.recent += metrics.Rate(t.TaskReport, t.GetRecent().GetGauges()[gauge])
			if span := metrics.Span(t.GetMinutes()); span > 0 {
				b.minutes += t.GetMinutes().GetGauges()[gauge] / span
				b.readRate += float64(t.GetMinutes().GetEmitted()) / span
				b.span = max(b.span, span)
			}
			if amount > most {
				most, b.furthest = amount, t.GetFurthestBehind()
			}
		}
		if b.gauge != "" {
			break
		}
	}
	return b
}

func (b trend) words(amount float64) string {
	if b.gauge == metrics.UnreadBytes {
		return Count(amount) + " bytes"
	}
	return Count(amount) + " records"
}

// isBehind reports whether a spout's backlog exceeds the records that are in transit or await a commit.
func (e *analysis) isBehind(c *component, b trend) bool {
	switch b.gauge {
	case metrics.Unread:
		return b.amount > c.allowedUnread()
	case metrics.UnreadBytes:
		return b.amount > fewBytes
	}
	return b.amount > fewRecords+c.load.GetInRate()*e.lagAllowed()
}

// lastOutage returns the most recent outage of any task, and that task's component. Both are nil if there was none.
func (e *analysis) lastOutage() (last *topov1.Outage, of *component) {
	for _, c := range e.components {
		for _, t := range c.tasks {
			if o := t.GetLastOutage(); o.GetSeconds() >= minPeriod && o.GetEnded().AsTime().After(last.GetEnded().AsTime()) {
				last, of = o, c
			}
		}
	}
	return last, of
}

// isBottleneck reports whether a finding is about something that limits throughput but has not stopped it.
func isBottleneck(f *topov1.Finding) bool {
	switch f.GetCause() {
	case topov1.Cause_CAUSE_SLOW_BOLT, topov1.Cause_CAUSE_SKEWED_KEY, topov1.Cause_CAUSE_PENDING_LIMIT,
		topov1.Cause_CAUSE_BLOCKED, topov1.Cause_CAUSE_SLOW_SOURCE:
		return f.GetState() != unhealthy
	}
	return false
}

// checkBacklogs distinguishes a topology that is falling behind from one that is catching up. Both run at full speed
// and so have a bottleneck, but the second needs only time.
func (e *analysis) checkBacklogs() {
	outage, recovered := e.lastOutage()
	sinceOutage := e.ago(outage.GetEnded())
	var shrinking []*component
	young := false       // a spout has started with a backlog, and it is too early to see a trend
	unexplained := false // a spout is behind or under back-pressure, and is not known to be catching up
	for _, c := range e.components {
		if !c.isSpout() {
			continue
		}
		b, rate := c.trend(), c.load.GetInRate()
		behind, noise := e.isBehind(c, b), rate/50
		// Input comes in bursts, so a backlog that has grown for minutes at a steady read rate can still shrink for a
		// few seconds.
		steady := b.readRate >= 0.8*rate && sinceOutage > b.span && metrics.Span(c.tasks[0].TaskReport) > 1.5*b.span
		switch {
		case !behind:
			unexplained = unexplained || b.gauge == "" && c.load.GetBlocked()+c.load.GetFull() >= often
		case sinceOutage < minSpan: // the recent figures overlap the outage
		case e.isNew(c, b): // the backlog may be a burst
			unexplained = true
		case b.span >= minTrend && b.minutes*b.span > fewRecords+rate/2 && (b.recent > 0 || steady) && (rate > 0 || !c.explained):
			e.findFallingBehind(c, b)
			return
		case rate > 0 && min(b.recent, b.minutes) < -noise:
			shrinking = append(shrinking, c)
		default:
			age := metrics.Span(c.tasks[0].TaskReport)
			unexplained, young = true, young || age > 0 && age < farBehind
		}
	}
	stopped := slices.ContainsFunc(e.components, func(c *component) bool { return c.stalled && c.load.GetAckRate() == 0 })
	switch {
	case !e.hasBottleneck() || stopped && sinceOutage >= minSpan:
	case len(shrinking) > 0 && !unexplained:
		e.findCatchingUp(shrinking[0])
	case sinceOutage < minSpan+min(3*outage.GetSeconds(), longCatchUp): // soon after an outage, assume that it catches up
		e.findings = slices.DeleteFunc(e.findings, isBottleneck)
		e.find(progressing, topov1.Cause_CAUSE_CATCHING_UP, recovered, fmt.Sprintf("it is catching up after an outage of %s in %s, "+
			"which ended %s ago", Seconds(outage.GetSeconds()), recovered.GetName(), Seconds(sinceOutage)), "")
	case young:
		e.downgradeBottlenecks()
	}
}

func (e *analysis) hasBottleneck() bool { return slices.ContainsFunc(e.findings, isBottleneck) }

// downgradeBottlenecks keeps the bottleneck findings, but lowers them to a state that needs no attention.
func (e *analysis) downgradeBottlenecks() {
	for _, f := range e.findings {
		if isBottleneck(f) {
			f.State = progressing
		}
	}
}

func (e *analysis) findCatchingUp(c *component) {
	b := c.trend()
	left := b.amount / -min(b.recent, b.minutes)
	if left < longCatchUp {
		e.findings = slices.DeleteFunc(e.findings, isBottleneck)
	}
	e.downgradeBottlenecks()
	e.find(progressing, topov1.Cause_CAUSE_CATCHING_UP, c, fmt.Sprintf("it is catching up: %s is %s behind, "+
		"and needs about %s at this rate", c.GetName(), b.words(b.amount), Seconds(max(left, 1))), "")
}

func (e *analysis) findFallingBehind(c *component, b trend) {
	text := fmt.Sprintf("%s is falling behind: its backlog has grown by %s in %s, to %s",
		c.GetName(), b.words(b.minutes*b.span), Seconds(b.span), Count(b.amount))
	if b.furthest != "" {
		text += fmt.Sprintf(", and partition %q has the most", b.furthest)
	}
	e.findings = slices.DeleteFunc(e.findings, func(f *topov1.Finding) bool {
		// A finding that the spout reads nothing is kept, because it says more than that the spout is falling behind.
		return f.GetCause() == topov1.Cause_CAUSE_SLOW_SOURCE && f.GetComponent() == c.GetName() && !c.stalled && c.load.GetInRate() > 0
	})
	advice := ""
	if !e.hasBottleneck() && !c.explained && !c.stalled {
		advice = sentences("It is under no back-pressure.", e.slowSpoutAdvice(c))
	}
	e.find(degraded, topov1.Cause_CAUSE_FALLING_BEHIND, c, text, advice)
}

func (e *analysis) slowSpoutAdvice(c *component) string {
	const look = "Check its source, the network path to it, and any rate limit."
	if more := e.moreTasks(c); more != "" {
		return look + " If the source has more partitions than it has tasks, " + more + "."
	}
	return look
}
