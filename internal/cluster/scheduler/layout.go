package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// board is a placement in the making: which of a topology's tasks each of its workers has.
type board struct {
	sites   []*site
	parts   []*part // in the graph's order
	workers []*worker
	free    int    // tasks that have no Placement
	need    amount // of those together
}

// part is a component on a board.
type part struct {
	name   string
	index  int
	sites  []*site // by task; nil unless it has a Placement
	need   amount  // of each task
	weight int64   // what each task adds to a worker's load
	links  []link

	on      []*worker // by task
	settled []bool    // by task: it is where it was in the previous epoch
}

// worker is one on a board.
type worker struct {
	site  *site
	tasks map[*part][]int // settled ones first
	load  int64
}

func newWorker(s *site) *worker { return &worker{site: s, tasks: map[*part][]int{}} }

func newBoard(r request, sites []*site, pinned map[string][]*site) *board {
	b := &board{sites: sites}
	components := r.blueprint.GetGraph().GetComponents()
	var declared, cpu int64
	for i, c := range components {
		p := &part{name: c.GetName(), index: i, sites: pinned[c.GetName()], need: amountOf(c.GetResources())}
		n := len(p.sites)
		if !p.pinned() {
			n = r.tasks(c)
			b.free, b.need = b.free+n, b.need.plus(p.need.times(n))
		}
		p.on, p.settled = make([]*worker, n), make([]bool, n)
		declared, cpu = declared+int64(rank(p.need.cpu > 0)), cpu+p.need.cpu
		b.parts = append(b.parts, p)
	}
	for _, p := range b.parts { // a component that declares nothing is taken to be like the others
		p.weight = cmp.Or(p.need.cpu, cpu/max(declared, 1), 1)
	}
	b.link(components)
	return b
}

func (p *part) pinned() bool { return p.sites != nil }

func (w *worker) idle() bool { return len(w.tasks) == 0 }

// put gives w a task. A pinned one has claimed its room already.
func (w *worker) put(p *part, task int) {
	p.on[task], w.tasks[p] = w, append(w.tasks[p], task)
	w.load += p.weight
	if !p.pinned() {
		w.site.room = w.site.room.minus(p.need)
	}
}

// last returns the task of p that w would part with first.
func (w *worker) last(p *part) int { return w.tasks[p][len(w.tasks[p])-1] }

// give moves w's last task of p to another worker.
func (w *worker) give(p *part, to *worker) {
	task := w.last(p)
	if w.tasks[p] = w.tasks[p][:len(w.tasks[p])-1]; len(w.tasks[p]) == 0 {
		delete(w.tasks, p)
	}
	w.load -= p.weight
	if !p.pinned() {
		w.site.room = w.site.room.plus(p.need)
	}
	p.settled[task] = false
	to.put(p, task)
}

// takes reports whether w can have one more task of p, from a worker that may be nil.
func (w *worker) takes(p *part, from *worker) bool {
	return w.admits(p, from) && (from != nil && from.site == w.site || w.site.room.holds(p.need))
}

// admits is takes, whatever the room.
func (w *worker) admits(p *part, from *worker) bool {
	if p.pinned() {
		return from != nil && from.site == w.site
	}
	return w.site.open
}

func byLoad(v, w *worker) int { return cmp.Compare(v.load, w.load) }

// keep leaves each task with the worker that carries on from its old one, if there is one and it has the room. Pinned
// tasks are dealt anew where their host has another number of workers.
func (b *board) keep(previous *topov1.Assignment, inherited []*worker) {
	pinned := slices.DeleteFunc(slices.Clone(b.parts), func(p *part) bool { return !p.pinned() })
	for _, p := range append(pinned, b.largestFirst()...) {
		was := previous.GetTasks()[p.name].GetWorkers()
		for task, i := range was[:min(len(was), len(p.on))] {
			w := inherited[i]
			if w != nil && (w.takes(p, nil) || p.pinned() && p.sites[task] == w.site && w.site.seats == w.site.had) {
				w.put(p, task)
				p.settled[task] = true
			}
		}
	}
}

// dealPinned gives each pinned task that has no worker to the least loaded one of its site.
func (b *board) dealPinned() {
	at := map[*site][]*worker{}
	for _, w := range b.workers {
		at[w.site] = append(at[w.site], w)
	}
	for _, p := range b.parts {
		for task, s := range p.sites {
			if p.on[task] == nil {
				slices.MinFunc(at[s], byLoad).put(p, task)
			}
		}
	}
}

// largestFirst returns the free parts, by the larger of their shares in the topology's cores and in its memory.
func (b *board) largestFirst() []*part {
	size := func(p *part) float64 {
		return max(float64(p.need.cpu)/float64(b.need.cpu+1), float64(p.need.memory)/float64(b.need.memory+1))
	}
	parts := slices.DeleteFunc(slices.Clone(b.parts), (*part).pinned)
	slices.SortStableFunc(parts, func(p, q *part) int { return cmp.Compare(size(q), size(p)) })
	return parts
}

// tally is how many tasks of one part each worker has, by the worker's index. It spares the inner loops a map.
type tally []int

func (b *board) tally(p *part) tally {
	t := make(tally, len(b.workers))
	for i, w := range b.workers {
		t[i] = len(w.tasks[p])
	}
	return t
}

// lighter reports whether worker i has fewer of the tallied tasks than worker j, or as many and less load.
func (b *board) lighter(t tally, i, j int) bool {
	return t[i] < t[j] || t[i] == t[j] && b.workers[i].load < b.workers[j].load
}

// lightest returns the index of the lightest worker that takes a task of p, or -1.
func (b *board) lightest(t tally, p *part, from *worker) int {
	best := -1
	for i, w := range b.workers {
		if (best < 0 || b.lighter(t, i, best)) && w.takes(p, from) {
			best = i
		}
	}
	return best
}

// dealFree gives each free task that has no worker to the lightest. If no worker's host has the room, another host
// gets a worker, beyond the number wanted.
func (b *board) dealFree() error {
	for _, p := range b.largestFirst() {
		t := b.tally(p)
		for task := range p.on {
			if p.on[task] != nil {
				continue
			}
			i := b.lightest(t, p, nil)
			if i < 0 {
				open := slices.DeleteFunc(slices.Clone(b.sites), func(s *site) bool { return !s.open })
				roomy := slices.DeleteFunc(slices.Clone(open), func(s *site) bool { return !s.room.holds(p.need) })
				if len(roomy) == 0 {
					return fmt.Errorf("task %d of component %s: %w", task, p.name, noRoom(open, p.need))
				}
				i, t, b.workers = len(t), append(t, 0), append(b.workers, newWorker(slices.MinFunc(roomy, roomier)))
			}
			b.workers[i].put(p, task)
			t[i]++
		}
	}
	return nil
}

// level moves tasks, one at a time from where there are most, until each free part is spread evenly. Then it evens
// out the workers' loads, as far as that keeps the parts so.
func (b *board) level() {
	parts := b.largestFirst()
	for _, p := range parts {
		for t := b.tally(p); ; {
			from := 0
			for i := range t {
				if b.lighter(t, from, i) {
					from = i
				}
			}
			to := b.lightest(t, p, b.workers[from])
			if to < 0 || t[from]-t[to] < 2 {
				break
			}
			b.workers[from].give(p, b.workers[to])
			t[from], t[to] = t[from]-1, t[to]+1
		}
	}
	// Every move lessens the sum of the squares of the loads, so this ends.
	for donors := slices.Clone(b.workers); len(donors) > 0; {
		if from := slices.MaxFunc(donors, byLoad); !b.relieve(from) {
			donors = slices.DeleteFunc(donors, func(w *worker) bool { return w == from })
		}
	}
}

// relieve moves one of a worker's tasks to the least loaded worker that is then still better off, if there is one.
func (b *board) relieve(from *worker) bool {
	var best *worker
	var moved *part
	for _, to := range b.workers {
		if from.load-to.load < 2 || best != nil && to.load >= best.load {
			continue
		}
		for p, tasks := range from.tasks {
			helps := p.weight < from.load-to.load && len(tasks) > len(to.tasks[p]) && to.takes(p, from)
			if helps && (best != to || from.readier(p, moved)) {
				best, moved = to, p
			}
		}
	}
	if best != nil {
		from.give(moved, best)
	}
	return best != nil
}

// readier reports whether w would sooner part with a task of p than with one of q.
func (w *worker) readier(p, q *part) bool {
	return cmp.Or(rank(p.settled[w.last(p)])-rank(q.settled[w.last(q)]), q.index-p.index) < 0
}

// assignment leaves out the workers that got no task.
func (b *board) assignment(blueprint *topov1.Blueprint) *topov1.Assignment {
	a := &topov1.Assignment{Blueprint: blueprint, Tasks: map[string]*topov1.TaskWorkers{}}
	index := map[*worker]uint32{}
	for _, w := range b.workers {
		if !w.idle() {
			index[w], a.Hosts = uint32(len(a.Hosts)), append(a.Hosts, w.site.id)
		}
	}
	for _, p := range b.parts {
		workers := make([]uint32, len(p.on))
		for task, w := range p.on {
			workers[task] = index[w]
		}
		a.Tasks[p.name] = &topov1.TaskWorkers{Workers: workers}
	}
	return a
}
