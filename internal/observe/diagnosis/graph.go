package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// component is a spout or a bolt, together with its tasks' reports.
type component struct {
	*topov1.Component
	index   int    // position in the graph's order
	tasks   []task // the tasks that have reported, by index
	load    *topov1.Load
	peak    float64 // the busy share of its busiest task
	senders []*component
	below   below

	stalled   bool // a finding explains why it causes back-pressure
	explained bool // a downstream bolt is stalled

	allLate   bool              // a finding says that all of its values are late
	eventTime *topov1.EventTime // nil unless it has watermarks
}

type task struct {
	*topov1.TaskReport
	load   *topov1.Load
	worker uint32
}

// below holds the most notable bolts downstream of a component. The fields are nil if no such bolt has reported.
type below struct {
	busiest   *component
	holdsMost *component
	hasOldest *component
}

func (b *below) add(other below) {
	higher := func(a, b *component, figure func(*component) float64) *component {
		if a == nil || b != nil && figure(b) >= figure(a) {
			return b
		}
		return a
	}
	b.busiest = higher(b.busiest, other.busiest, func(c *component) float64 { return c.peak })
	b.holdsMost = higher(b.holdsMost, other.holdsMost, func(c *component) float64 { return float64(c.load.GetPending()) })
	b.hasOldest = higher(b.hasOldest, other.hasOldest, func(c *component) float64 { return c.load.GetOldestSeconds() })
}

// graph is a topology's components.
type graph struct {
	components     []*component          // the components that have reported, in the graph's order
	byName         map[string]*component // all components
	deadLetterBolt *component            // the bolt that reads the dead letter stream, or nil
}

func graphOf(st *topov1.TopologyStatus) graph {
	g := graph{byName: map[string]*component{}}
	letters := &component{} // stands for the dead letter stream, to which any component may send
	for i, spec := range st.GetGraph().GetComponents() {
		c := &component{Component: spec, index: i}
		for _, in := range spec.GetInputs() {
			if sender := g.byName[in.GetComponent()]; sender != nil {
				c.senders = append(c.senders, sender)
			} else if in.GetComponent() == "" {
				c.senders, g.deadLetterBolt = append(c.senders, letters), c
			}
		}
		g.byName[spec.GetName()], g.components = c, append(g.components, c)
	}
	letters.senders = slices.Clone(g.components)
	g.addTasks(st.GetWorkers())

	for _, c := range slices.Backward(g.components) {
		for _, sender := range c.senders {
			sender.below.add(c.below)
			if len(c.tasks) > 0 {
				sender.below.add(below{c, c, c})
			}
		}
	}
	for _, c := range g.components {
		if c != g.deadLetterBolt {
			c.below.add(letters.below)
		}
	}
	g.components = slices.DeleteFunc(g.components, func(c *component) bool { return len(c.tasks) == 0 })
	return g
}

func (g graph) addTasks(workers []*topov1.WorkerStatus) {
	for _, w := range workers {
		if !w.GetFresh() { // the rates in a stale report would be mistaken for current ones
			continue
		}
		for _, r := range w.GetReport().GetTasks() {
			if c := g.byName[r.GetComponent()]; c != nil {
				c.tasks = append(c.tasks, task{r, metrics.LoadOf(r), w.GetIndex()})
			}
		}
	}
	for _, c := range g.components {
		slices.SortFunc(c.tasks, func(a, b task) int { return cmp.Compare(a.GetIndex(), b.GetIndex()) })
		reports := make([]*topov1.TaskReport, len(c.tasks))
		for i, t := range c.tasks {
			reports[i], c.peak = t.TaskReport, max(c.peak, t.load.GetBusy())
		}
		c.load = metrics.LoadOf(reports...)
	}
}

func (c *component) isSpout() bool { return len(c.GetInputs()) == 0 }

// place returns the component's position in the graph's order. A nil component stands for the topology, and comes
// first.
func (c *component) place() int {
	if c == nil {
		return -1
	}
	return c.index
}

// stall records that a finding explains the component's back-pressure, so that upstream components are not blamed for
// it.
func (c *component) stall() {
	c.stalled = true
	c.explainSenders()
}

func (c *component) explainSenders() {
	for _, sender := range c.senders {
		if !sender.explained {
			sender.explained = true
			sender.explainSenders()
		}
	}
}

// most returns the task with the greatest figure. The component must have at least one task.
func (c *component) most(figure func(*topov1.Load) float64) task {
	return slices.MaxFunc(c.tasks, func(a, b task) int { return cmp.Compare(figure(a.load), figure(b.load)) })
}

// only returns a view of the component that has t as its only task.
func (c *component) only(t task) *component {
	return &component{Component: c.Component, tasks: []task{t}, load: t.load}
}

func (c *component) hottest() task { return c.most((*topov1.Load).GetBusy) }

// quiet returns the seconds since any of the component's tasks last took a value.
func (c *component) quiet() float64 {
	quiet := math.Inf(1)
	for _, t := range c.tasks {
		quiet = min(quiet, t.GetQuietSeconds())
	}
	return quiet
}

// blame narrows a finding to task t, unless t is the component's only task. It returns the name to use in the finding's
// text.
func (c *component) blame(f *topov1.Finding, t task) string {
	if len(c.tasks) == 1 && t.GetIndex() == 0 {
		return c.GetName()
	}
	f.Task = new(t.GetIndex())
	return fmt.Sprintf("%s[%d]", c.GetName(), t.GetIndex())
}

// received returns the total number of inputs in a bolt's report.
func received(r *topov1.TaskReport) (n uint64) {
	for _, count := range r.GetReceived() {
		n += count
	}
	return n
}

// loads returns an entry for every component, even one that has not reported, so that the charts do not drop it.
func (e *analysis) loads() (loads []*topov1.ComponentLoad) {
	for _, spec := range e.status.GetGraph().GetComponents() {
		c, l := e.byName[spec.GetName()], &topov1.ComponentLoad{Name: spec.GetName(), Tasks: map[uint32]*topov1.Load{}}
		for _, t := range c.tasks {
			l.Tasks[t.GetIndex()] = t.load
		}
		if len(c.tasks) > 0 {
			l.Load, l.EventTime = c.load, c.eventTime
		}
		loads = append(loads, l)
	}
	return loads
}

func (e *analysis) edges() (edges []*topov1.Edge) {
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

func (e *analysis) oldest() *topov1.OldestPending {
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
	if c := spout.below.hasOldest; c != nil && c.load.GetOldestSeconds() > 0 {
		t := c.most((*topov1.Load).GetOldestSeconds)
		o.Holder, o.HolderTask, longest = c.GetName(), t.GetIndex(), t.GetOldestSeconds()
	}
	if recent := root.GetRecent(); longest < o.GetSeconds()/2 && recent.GetFailed()+recent.GetReplayed() > 0 {
		o.Holder, o.HolderTask = o.GetSpout(), o.GetTask()
	}
	return o
}
