package scheduler

// A tuple that stays in its worker is neither encoded nor sent. Rates are not known, so every input is taken to carry
// one unit of traffic, sent evenly by the tasks upstream; its grouping then says how much of that stays.

import topov1 "github.com/topo/topo/proto/topo/v1"

const (
	// stepsPerTask bounds the search for better neighbours, which so takes time in proportion to the topology.
	stepsPerTask = 200
	// worthwhile is the least traffic that a swap must save. It also keeps rounding from making a cycle.
	worthwhile = 1e-6
)

// link is an input of a component.
type link struct {
	from, to *part
	grouping topov1.Grouping
}

// link tells each part of its inputs and its readers.
func (b *board) link(components []*topov1.Component) {
	byName := map[string]*part{}
	for i, c := range components {
		to := b.parts[i]
		for _, in := range c.GetInputs() {
			if from := byName[in.GetComponent()]; from != nil {
				l := link{from, to, in.GetGrouping()}
				from.links, to.links = append(from.links, l), append(to.links, l)
			}
		}
		byName[to.name] = to
	}
}

// within returns how much of l's traffic begins and ends in w.
func (l link) within(w *worker) float64 {
	senders := len(w.tasks[l.from])
	if senders == 0 {
		return 0
	}
	sent, receivers := float64(senders)/float64(len(l.from.on)), float64(len(w.tasks[l.to]))
	switch l.grouping {
	case topov1.Grouping_GROUPING_LOCAL_OR_SHUFFLE:
		return sent * min(receivers, 1)
	case topov1.Grouping_GROUPING_GLOBAL:
		return sent * float64(rank(l.to.on[0] == w))
	case topov1.Grouping_GROUPING_ALL:
		return sent * receivers
	default:
		return sent * receivers / float64(len(l.to.on))
	}
}

// search is one run of gather.
type search struct{ steps int }

// gather swaps pairs of tasks for as long as that saves traffic. It touches only tasks that are being placed anyway,
// and no swap makes the spread of a part or of the load less even.
func (b *board) gather() {
	var s search
	for _, p := range b.parts {
		s.steps += stepsPerTask * len(p.on)
	}
	for improved := true; improved; {
		improved = false
		for _, p := range b.parts {
			for task := 0; task < len(p.settled) && s.steps > 0; task++ {
				improved = s.improve(p, p.on[task]) || improved
			}
		}
	}
}

// improve tries a task of p from one worker on each worker that has a neighbour of it, and reports whether it moved.
func (s *search) improve(p *part, from *worker) bool {
	if p.settled[from.last(p)] {
		return false
	}
	for _, l := range p.links {
		neighbour := l.from
		if neighbour == p {
			neighbour = l.to
		}
		for _, to := range neighbour.on {
			s.steps--
			if s.steps <= 0 {
				return false
			}
			if to.admits(p, from) && len(to.tasks[p]) < len(from.tasks[p]) && s.swap(p, from, to) {
				return true
			}
		}
	}
	return false
}

// swap exchanges a task of p on v for the task on w with which that saves most, if any does.
func (s *search) swap(p *part, v, w *worker) bool {
	heaviest := max(v.load, w.load)
	gain := s.move(p, v, w)
	var best *part
	if most := worthwhile; gain > 0 {
		var partners []*part
		for q, tasks := range w.tasks {
			if q != p && v.admits(q, w) && !q.settled[w.last(q)] && len(tasks) > len(v.tasks[q]) {
				partners = append(partners, q)
			}
		}
		for _, q := range partners {
			total := gain + s.move(q, w, v)
			sound := max(v.load, w.load) <= heaviest && !v.site.overdrawn() && !w.site.overdrawn()
			if sound && (total > most || total == most && best != nil && q.index < best.index) {
				best, most = q, total
			}
			v.give(q, w)
		}
	}
	if best == nil {
		w.give(p, v)
		return false
	}
	w.give(best, v)
	return true
}

// move gives a task of p to another worker, and returns the traffic that this saves.
func (s *search) move(p *part, from, to *worker) float64 {
	local := func() (sum float64) {
		for _, l := range p.links {
			sum += l.within(from) + l.within(to)
		}
		return sum
	}
	s.steps -= 4 * len(p.links)
	before := local()
	from.give(p, to)
	return local() - before
}

func (s *site) overdrawn() bool { return s.room.cpu < 0 || s.room.memory < 0 }
