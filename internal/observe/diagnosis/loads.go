package diagnosis

import (
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
