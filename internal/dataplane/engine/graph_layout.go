package engine

import (
	"fmt"
	"slices"

	"github.com/topo/topo/internal/dataplane/acker"
)

// layout says where every task of a topology runs. All workers derive the same layout, so they agree on the tasks' ids.
type layout struct {
	components []*Component
	vertices   []*vertex   // in the order of components
	placements []placement // indexed by task id
	byName     map[string][]placement
	spouts     []placement // indexed by the spout number that roots carry

	letters *Stream // the stream of dead letters, if a bolt reads it
	// belowLetters has the bolts that are downstream of the stream of dead letters.
	belowLetters map[*Component]bool
}

// placement identifies one task, and the worker that runs it.
type placement struct {
	component *Component
	vertex    *vertex
	id        int // unique among all tasks
	index     int // unique among the component's tasks
	worker    int
}

func newLayout(components []*Component, workersOf map[string][]int, workers int) (*layout, error) {
	l := &layout{components: components, byName: map[string][]placement{}, belowLetters: map[*Component]bool{}}
	for _, c := range components {
		for _, in := range c.Inputs { // components are in topological order
			if in.From.emitLetter != nil {
				l.letters = in.From
			}
			l.belowLetters[c] = l.belowLetters[c] || in.From == l.letters || l.belowLetters[in.From.Owner]
		}
		if len(workersOf[c.Name]) == 0 {
			return nil, fmt.Errorf("the assignment gives component %q no task", c.Name)
		}
		v := &vertex{component: c, number: len(l.vertices), firstSpout: len(l.spouts)}
		l.vertices = append(l.vertices, v)
		for index, worker := range workersOf[c.Name] {
			if worker >= workers {
				return nil, fmt.Errorf("the assignment puts %s[%d] on worker %d of %d", c.Name, index, worker, workers)
			}
			s := placement{component: c, vertex: v, id: len(l.placements), index: index, worker: worker}
			l.placements = append(l.placements, s)
			l.byName[c.Name] = append(l.byName[c.Name], s)
			if c.IsSpout() {
				l.spouts = append(l.spouts, s)
			}
		}
		v.placements, v.workers = l.byName[c.Name], sortedSet(slices.Clone(workersOf[c.Name]))
	}
	if len(l.spouts) > acker.MaxSpouts {
		return nil, fmt.Errorf("the topology has %d spout tasks, and the limit is %d", len(l.spouts), acker.MaxSpouts)
	}
	l.connectVertices()
	return l, nil
}

// routesLetters reports whether the dead letters of c go to a bolt.
func (l *layout) routesLetters(c *Component) bool {
	return l.letters != nil && !l.belowLetters[c] && !c.Replays && !c.KeepsLetters
}

// sends reports whether the tasks of one component can send to those of another.
func (l *layout) sends(from, to *Component) bool {
	return slices.ContainsFunc(to.Inputs, func(in *Input) bool {
		return in.From.Owner == from || from.Replays || in.From == l.letters && l.routesLetters(from)
	})
}
