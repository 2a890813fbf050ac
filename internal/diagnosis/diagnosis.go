// Package diagnosis says in words what limits a topology, from one set of its workers' reports. It does no I/O and
// reads no clock.
//
// Back-pressure spreads upstream, so most of the tasks of a stalled topology look unwell. Only causes are named: a task
// that is blocked waits for another, and a spout's pending limit counts only if no bolt below it explains it.
package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// component is a spout or a bolt, with what its tasks have reported.
type component struct {
	*topov1.Component
	tasks   []task // by index, without those that have not reported
	load    *topov1.Load
	below   []*component // the bolts that its tuples can reach
	stalled bool         // a finding has said why it holds back those above it

	eventTime *topov1.EventTime // nil unless it has watermarks
}

type task struct {
	*topov1.TaskReport
	load *topov1.Load
}

func (c *component) isSpout() bool { return len(c.GetInputs()) == 0 }

// most returns the task with the greatest figure. The component must have one.
func (c *component) most(figure func(*topov1.Load) float64) task {
	return slices.MaxFunc(c.tasks, func(a, b task) int { return cmp.Compare(figure(a.load), figure(b.load)) })
}

func (c *component) hottest() task { return c.most((*topov1.Load).GetBusy) }

// peak is how busy the hottest task is.
func (c *component) peak() float64 { return c.hottest().load.GetBusy() }

// examination is one diagnosis in the making.
type examination struct {
	status     *topov1.TopologyStatus
	now        time.Time
	components []*component // in the graph's order, without those that have not reported
	findings   []*topov1.Finding
}

// Complete fills in the parts of a status that follow from its graph and its workers' reports.
func Complete(st *topov1.TopologyStatus, now time.Time) {
	e := &examination{status: st, now: now, components: componentsOf(st)}
	e.traceEventTimes()
	st.Loads, st.Edges, st.Oldest = e.loads(), e.edges(), e.oldest()
	st.Diagnosis = e.diagnose()
}

func componentsOf(st *topov1.TopologyStatus) []*component {
	reports := map[string][]*topov1.TaskReport{}
	for _, w := range st.GetWorkers() {
		if !w.GetFresh() { // the rates of its last report would pass for present ones
			continue
		}
		for _, r := range w.GetReport().GetTasks() {
			reports[r.GetComponent()] = append(reports[r.GetComponent()], r)
		}
	}
	var all []*component
	for _, spec := range st.GetGraph().GetComponents() {
		own := reports[spec.GetName()]
		slices.SortFunc(own, func(a, b *topov1.TaskReport) int { return cmp.Compare(a.GetIndex(), b.GetIndex()) })
		c := &component{Component: spec, load: metrics.LoadOf(own...)}
		for _, r := range own {
			c.tasks = append(c.tasks, task{r, metrics.LoadOf(r)})
		}
		all = append(all, c)
	}
	unreported := func(c *component) bool { return len(c.tasks) == 0 }
	for _, c := range all {
		reached := map[string]bool{c.GetName(): true, "": true} // any component may send dead letters
		isReached := func(in *topov1.Input) bool { return reached[in.GetComponent()] }
		for _, later := range all {
			if later != c && slices.ContainsFunc(later.GetInputs(), isReached) {
				reached[later.GetName()], c.below = true, append(c.below, later)
			}
		}
		c.below = slices.DeleteFunc(c.below, unreported)
	}
	return slices.DeleteFunc(all, unreported)
}

// loads has one for each component, even if that has not reported: a history must not take it for removed.
func (e *examination) loads() (loads []*topov1.ComponentLoad) {
	byName := map[string]*topov1.ComponentLoad{}
	for _, spec := range e.status.GetGraph().GetComponents() {
		l := &topov1.ComponentLoad{Name: spec.GetName(), Tasks: map[uint32]*topov1.Load{}}
		byName[l.GetName()], loads = l, append(loads, l)
	}
	for _, c := range e.components {
		l := byName[c.GetName()]
		l.Load, l.EventTime = c.load, c.eventTime
		for _, t := range c.tasks {
			l.Tasks[t.GetIndex()] = t.load
		}
	}
	return loads
}

func (e *examination) edges() (edges []*topov1.Edge) {
	for _, c := range e.components {
		for i, in := range c.GetInputs() {
			edge := &topov1.Edge{From: in.GetComponent(), Stream: in.GetStream(), To: c.GetName()}
			for _, t := range c.tasks {
				if all, recent := t.GetReceived(), t.GetRecent().GetReceived(); i < min(len(all), len(recent)) {
					edge.Tuples += all[i]
					edge.Rate += metrics.Rate(t.TaskReport, recent[i])
				}
			}
			edges = append(edges, edge)
		}
	}
	return edges
}

func (e *examination) oldest() *topov1.OldestPending {
	var spout *component
	for _, c := range e.components {
		if c.isSpout() && c.load.GetOldestSeconds() > 0 && (spout == nil || c.load.GetOldestSeconds() > spout.load.GetOldestSeconds()) {
			spout = c
		}
	}
	if spout == nil {
		return nil
	}
	root := spout.most((*topov1.Load).GetOldestSeconds)
	o := &topov1.OldestPending{Spout: spout.GetName(), Task: root.GetIndex(), Seconds: root.GetOldestSeconds()}
	longest := 0.0
	for _, c := range spout.below {
		if t := c.most((*topov1.Load).GetOldestSeconds); t.GetOldestSeconds() > longest {
			o.Holder, o.HolderTask, longest = c.GetName(), t.GetIndex(), t.GetOldestSeconds()
		}
	}
	if recent := root.GetRecent(); longest < o.GetSeconds()/2 && recent.GetFailed()+recent.GetReplayed() > 0 {
		o.Holder, o.HolderTask = o.GetSpout(), o.GetTask()
	}
	return o
}

func (e *examination) diagnose() []*topov1.Finding {
	whole := e.checkWorkers()
	for _, c := range e.components {
		e.checkProblems(c)
		e.checkFailures(c)
		e.checkLosses(c)
		e.checkLateValues(c)
	}
	if whole { // or else the figures are old, or show only that a worker is missing
		e.checkLimits()
	}
	slices.SortStableFunc(e.findings, func(a, b *topov1.Finding) int { return cmp.Compare(rank(a.GetCause()), rank(b.GetCause())) })
	return e.findings
}

// rank orders the causes, the gravest first. Their numbers do that, but for those of event time.
func rank(c topov1.Cause) float64 {
	switch c {
	case topov1.Cause_CAUSE_LATE_VALUES:
		return float64(topov1.Cause_CAUSE_PROBLEM) + 0.1
	case topov1.Cause_CAUSE_STALLED_EVENT_TIME:
		return float64(topov1.Cause_CAUSE_PROBLEM) + 0.2
	}
	return float64(c)
}

// find adds a finding about a component, which may be nil.
func (e *examination) find(cause topov1.Cause, c *component, text, advice string) *topov1.Finding {
	f := &topov1.Finding{Cause: cause, Text: text, Advice: advice}
	if c != nil {
		f.Component = c.GetName()
	}
	e.findings = append(e.findings, f)
	return f
}
