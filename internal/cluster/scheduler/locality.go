package scheduler

// This file puts tasks that exchange tuples on the same worker, where a tuple is neither encoded nor sent. The
// scheduler knows no rates, so it assumes that every input carries one unit of traffic, sent evenly by the upstream
// tasks. The input's grouping then determines how much of the traffic stays within a worker.

import topov1 "github.com/topo/topo/proto/topo/v1"

const (
	// stepsPerTask bounds the search for better swaps, so that its time is proportional to the size of the topology.
	stepsPerTask = 200
	// minGain is the least traffic that a swap must save. It also keeps rounding errors from causing an endless cycle
	// of swaps.
	minGain = 1e-6
)

// edge is one input of a component.
type edge struct {
	from, to *component
	grouping topov1.Grouping
}

// connect records each input as an edge of both the sending and the receiving component.
func (b *layout) connect(components []*topov1.Component) {
	byName := map[string]*component{}
	for i, c := range components {
		to := b.components[i]
		for _, in := range c.GetInputs() {
			if from := byName[in.GetComponent()]; from != nil {
				l := edge{from, to, in.GetGrouping()}
				from.edges, to.edges = append(from.edges, l), append(to.edges, l)
			}
		}
		byName[to.name] = to
	}
}

// within returns how much of l's traffic begins and ends in w.
func (l edge) within(w *worker) float64 {
	senders := len(w.tasks[l.from])
	if senders == 0 {
		return 0
	}
	sent, receivers := float64(senders)/float64(len(l.from.workerOf)), float64(len(w.tasks[l.to]))
	switch l.grouping {
	case topov1.Grouping_GROUPING_LOCAL_OR_SHUFFLE:
		return sent * min(receivers, 1)
	case topov1.Grouping_GROUPING_GLOBAL:
		return sent * float64(boolToInt(l.to.workerOf[0] == w))
	case topov1.Grouping_GROUPING_ALL:
		return sent * receivers
	default:
		return sent * receivers / float64(len(l.to.workerOf))
	}
}

// colocate swaps pairs of tasks for as long as that saves traffic. It touches only tasks that are being moved or placed
// anyway, and no swap makes a component's spread or the load less even.
func (b *layout) colocate() {
	for _, p := range b.components {
		b.steps += stepsPerTask * len(p.workerOf)
	}
	for improved := true; improved; {
		improved = false
		for _, p := range b.components {
			for task := 0; task < len(p.unmoved) && b.steps > 0; task++ {
				improved = b.improve(p, p.workerOf[task]) || improved
			}
		}
	}
}

// improve tries to swap one task of p from its worker to each worker that has a task of a neighbouring component. It
// reports whether it made a swap.
func (b *layout) improve(p *component, from *worker) bool {
	if p.unmoved[from.last(p)] {
		return false
	}
	for _, l := range p.edges {
		neighbour := l.from
		if neighbour == p {
			neighbour = l.to
		}
		for _, to := range neighbour.workerOf {
			b.steps--
			if b.steps <= 0 {
				return false
			}
			if to.allows(p, from) && len(to.tasks[p]) < len(from.tasks[p]) && b.swap(p, from, to) {
				return true
			}
		}
	}
	return false
}

// swap exchanges a task of p on v for the task on w that saves the most traffic. It reports whether any exchange saved
// enough.
func (b *layout) swap(p *component, v, w *worker) bool {
	heaviest := max(v.load, w.load)
	gain := b.move(p, v, w)
	var best *component
	if most := minGain; gain > 0 {
		var partners []*component
		for q, tasks := range w.tasks {
			if q != p && v.allows(q, w) && !q.unmoved[w.last(q)] && len(tasks) > len(v.tasks[q]) {
				partners = append(partners, q)
			}
		}
		for _, q := range partners {
			total := gain + b.move(q, w, v)
			sound := max(v.load, w.load) <= heaviest && !v.node.overdrawn() && !w.node.overdrawn()
			if sound && (total > most || total == most && best != nil && q.index < best.index) {
				best, most = q, total
			}
			v.moveTask(q, w)
		}
	}
	if best == nil {
		w.moveTask(p, v)
		return false
	}
	w.moveTask(best, v)
	return true
}

// move gives a task of p to another worker, and returns the traffic that this saves.
func (b *layout) move(p *component, from, to *worker) float64 {
	local := func() (sum float64) {
		for _, l := range p.edges {
			sum += l.within(from) + l.within(to)
		}
		return sum
	}
	b.steps -= 4 * len(p.edges)
	before := local()
	from.moveTask(p, to)
	return local() - before
}

func (s *node) overdrawn() bool { return s.available.cpu < 0 || s.available.memory < 0 }
