package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// component is a spout or a bolt, with what its tasks have reported.
type component struct {
	*topov1.Component
	index   int    // in the graph's order
	tasks   []task // by index, without those that have not reported
	load    *topov1.Load
	peak    float64 // how busy the hottest task is
	senders []*component
	below   below

	stalled   bool // a finding has said why it holds back those above it
	explained bool // a bolt below it is stalled

	allLate   bool              // a finding has said that every value is late for it
	eventTime *topov1.EventTime // nil unless it has watermarks
}

type task struct {
	*topov1.TaskReport
	load   *topov1.Load
	worker uint32
}

// below has the bolts that stand out among those that a component's tuples can reach. All are nil if none has reported.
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
	components     []*component          // in the graph's order, without those that have not reported
	byName         map[string]*component // with those
	deadLetterBolt *component            // a bolt that reads the dead letters, or nil
}

func graphOf(st *topov1.TopologyStatus) graph {
	g := graph{byName: map[string]*component{}}
	letters := &component{} // stands for the stream of dead letters, which any component may send to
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
		if !w.GetFresh() { // the rates of its last report would pass for present ones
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

// place is the component's in the graph's order. No component at all, which stands for the topology, comes first.
func (c *component) place() int {
	if c == nil {
		return -1
	}
	return c.index
}

// stall notes that a finding has said why the component holds back those above it.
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

// most returns the task with the greatest figure. The component must have one.
func (c *component) most(figure func(*topov1.Load) float64) task {
	return slices.MaxFunc(c.tasks, func(a, b task) int { return cmp.Compare(figure(a.load), figure(b.load)) })
}

// only returns the component as if it had no other task than t.
func (c *component) only(t task) *component {
	return &component{Component: c.Component, tasks: []task{t}, load: t.load}
}

func (c *component) hottest() task { return c.most((*topov1.Load).GetBusy) }

// quiet is how long ago any of its tasks last took a value.
func (c *component) quiet() float64 {
	quiet := math.Inf(1)
	for _, t := range c.tasks {
		quiet = min(quiet, t.GetQuietSeconds())
	}
	return quiet
}

// blame narrows a finding to one task, unless that is the whole component, and returns what to call it.
func (c *component) blame(f *topov1.Finding, t task) string {
	if len(c.tasks) == 1 && t.GetIndex() == 0 {
		return c.GetName()
	}
	f.Task = new(t.GetIndex())
	return fmt.Sprintf("%s[%d]", c.GetName(), t.GetIndex())
}

// received is how many inputs a bolt's report, or what that has gained, counts.
func received(r *topov1.TaskReport) (n uint64) {
	for _, count := range r.GetReceived() {
		n += count
	}
	return n
}
