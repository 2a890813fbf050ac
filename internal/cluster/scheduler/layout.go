package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// layout is a placement in progress: the topology's workers, and the tasks that each has been given so far.
type layout struct {
	nodes      []*node
	components []*component // in the graph's order
	workers    []*worker
	free       int       // the number of tasks that have no Placement
	need       resources // the total need of the free tasks
	steps      int       // the steps that colocate has left
}

// component is one component of the topology in a layout.
type component struct {
	name   string
	index  int
	nodes  []*node   // the node of each task; nil unless it has a Placement
	need   resources // of each task
	weight int64     // what each task adds to a worker's load
	edges  []edge

	workerOf []*worker // by task
	unmoved  []bool    // by task, whether it is where it was in the previous epoch
}

// worker is one worker in a layout.
type worker struct {
	node  *node
	tasks map[*component][]int // task indexes, with the unmoved tasks first
	load  int64
}

func newWorker(s *node) *worker { return &worker{node: s, tasks: map[*component][]int{}} }

func newLayout(r request, nodes []*node, pinned map[string][]*node) *layout {
	b := &layout{nodes: nodes}
	components := r.blueprint.GetGraph().GetComponents()
	var declared, cpu int64
	for i, c := range components {
		p := &component{name: c.GetName(), index: i, nodes: pinned[c.GetName()], need: resourcesOf(c.GetResources())}
		n := len(p.nodes)
		if !p.pinned() {
			n = r.tasks(c)
			b.free, b.need = b.free+n, b.need.plus(p.need.times(n))
		}
		p.workerOf, p.unmoved = make([]*worker, n), make([]bool, n)
		declared, cpu = declared+int64(boolToInt(p.need.cpu > 0)), cpu+p.need.cpu
		b.components = append(b.components, p)
	}
	for _, p := range b.components { // a component that declares no CPU is assumed to need the average
		p.weight = cmp.Or(p.need.cpu, cpu/max(declared, 1), 1)
	}
	b.connect(components)
	return b
}

func (p *component) pinned() bool { return p.nodes != nil }

func (w *worker) idle() bool { return len(w.tasks) == 0 }

// assign gives w a task of p. It books the task's resources unless p is pinned, in which case pin has booked them.
func (w *worker) assign(p *component, task int) {
	p.workerOf[task], w.tasks[p] = w, append(w.tasks[p], task)
	w.load += p.weight
	if !p.pinned() {
		w.node.available = w.node.available.minus(p.need)
	}
}

// last returns the task of p that w would give up first.
func (w *worker) last(p *component) int { return w.tasks[p][len(w.tasks[p])-1] }

// moveTask moves w's last task of p to another worker.
func (w *worker) moveTask(p *component, to *worker) {
	task := w.last(p)
	if w.tasks[p] = w.tasks[p][:len(w.tasks[p])-1]; len(w.tasks[p]) == 0 {
		delete(w.tasks, p)
	}
	w.load -= p.weight
	if !p.pinned() {
		w.node.available = w.node.available.plus(p.need)
	}
	p.unmoved[task] = false
	to.assign(p, task)
}

// canTake reports whether w is allowed, and has the resources for, one more task of p. from is the worker that has the
// task now, or nil.
func (w *worker) canTake(p *component, from *worker) bool {
	return w.allows(p, from) && (from != nil && from.node == w.node || w.node.available.holds(p.need))
}

// allows is like canTake, but ignores resources.
func (w *worker) allows(p *component, from *worker) bool {
	if p.pinned() {
		return from != nil && from.node == w.node
	}
	return w.node.open
}

func byLoad(v, w *worker) int { return cmp.Compare(v.load, w.load) }

// keep leaves each task on the successor of its previous worker, if there is a successor and its host has the
// resources. Pinned tasks are assigned again on a host whose number of workers has changed.
func (b *layout) keep(previous *topov1.Assignment, inherited []*worker) {
	pinned := slices.DeleteFunc(slices.Clone(b.components), func(p *component) bool { return !p.pinned() })
	for _, p := range append(pinned, b.largestFirst()...) {
		was := previous.GetTasks()[p.name].GetWorkers()
		for task, i := range was[:min(len(was), len(p.workerOf))] {
			w := inherited[i]
			if w != nil && (w.canTake(p, nil) || p.pinned() && p.nodes[task] == w.node && w.node.workers == w.node.hadWorkers) {
				w.assign(p, task)
				p.unmoved[task] = true
			}
		}
	}
}

// assignPinned gives each unassigned pinned task to the least loaded worker on its node.
func (b *layout) assignPinned() {
	at := map[*node][]*worker{}
	for _, w := range b.workers {
		at[w.node] = append(at[w.node], w)
	}
	for _, p := range b.components {
		for task, s := range p.nodes {
			if p.workerOf[task] == nil {
				slices.MinFunc(at[s], byLoad).assign(p, task)
			}
		}
	}
}

// largestFirst returns the components that are not pinned, sorted by the size of one task, largest first. A task's size
// is its share of the topology's cores or of its memory, whichever is greater.
func (b *layout) largestFirst() []*component {
	size := func(p *component) float64 {
		return max(float64(p.need.cpu)/float64(b.need.cpu+1), float64(p.need.memory)/float64(b.need.memory+1))
	}
	components := slices.DeleteFunc(slices.Clone(b.components), (*component).pinned)
	slices.SortStableFunc(components, func(p, q *component) int { return cmp.Compare(size(q), size(p)) })
	return components
}

// taskCounts holds how many tasks of one component each worker has, by worker index. It saves the inner loops a map
// lookup.
type taskCounts []int

func (b *layout) taskCounts(p *component) taskCounts {
	t := make(taskCounts, len(b.workers))
	for i, w := range b.workers {
		t[i] = len(w.tasks[p])
	}
	return t
}

// lighter reports whether worker i has fewer of the counted tasks than worker j, or as many and a lower load.
func (b *layout) lighter(t taskCounts, i, j int) bool {
	return t[i] < t[j] || t[i] == t[j] && b.workers[i].load < b.workers[j].load
}

// lightest returns the index of the lightest worker that can take a task of p, or -1.
func (b *layout) lightest(t taskCounts, p *component, from *worker) int {
	best := -1
	for i, w := range b.workers {
		if (best < 0 || b.lighter(t, i, best)) && w.canTake(p, from) {
			best = i
		}
	}
	return best
}

// assignFree gives each unassigned free task to the lightest worker. If no worker's host has the resources, it adds a
// worker on another host, even beyond the number requested.
func (b *layout) assignFree() error {
	for _, p := range b.largestFirst() {
		t := b.taskCounts(p)
		for task := range p.workerOf {
			if p.workerOf[task] != nil {
				continue
			}
			i := b.lightest(t, p, nil)
			if i < 0 {
				open := slices.DeleteFunc(slices.Clone(b.nodes), func(s *node) bool { return !s.open })
				roomy := slices.DeleteFunc(slices.Clone(open), func(s *node) bool { return !s.available.holds(p.need) })
				if len(roomy) == 0 {
					return fmt.Errorf("task %d of component %s: %w", task, p.name, noRoom(open, p.need))
				}
				i, t, b.workers = len(t), append(t, 0), append(b.workers, newWorker(slices.MinFunc(roomy, roomier)))
			}
			b.workers[i].assign(p, task)
			t[i]++
		}
	}
	return nil
}

// balance moves tasks one at a time, from the worker that has most, until each free component is spread evenly. Then it
// evens out the workers' loads, as far as it can without making a component uneven again.
func (b *layout) balance() {
	components := b.largestFirst()
	for _, p := range components {
		for t := b.taskCounts(p); ; {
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
			b.workers[from].moveTask(p, b.workers[to])
			t[from], t[to] = t[from]-1, t[to]+1
		}
	}
	// Every move lowers the sum of the squares of the loads, so the loop ends.
	for donors := slices.Clone(b.workers); len(donors) > 0; {
		if from := slices.MaxFunc(donors, byLoad); !b.offload(from) {
			donors = slices.DeleteFunc(donors, func(w *worker) bool { return w == from })
		}
	}
}

// offload moves one task from a worker to the least loaded worker that would still end up with a lower load than the
// donor had. It reports whether there was such a move.
func (b *layout) offload(from *worker) bool {
	var best *worker
	var moved *component
	for _, to := range b.workers {
		if from.load-to.load < 2 || best != nil && to.load >= best.load {
			continue
		}
		for p, tasks := range from.tasks {
			helps := p.weight < from.load-to.load && len(tasks) > len(to.tasks[p]) && to.canTake(p, from)
			if helps && (best != to || from.prefersToMove(p, moved)) {
				best, moved = to, p
			}
		}
	}
	if best != nil {
		from.moveTask(moved, best)
	}
	return best != nil
}

// prefersToMove reports whether w would rather give up a task of p than a task of q.
func (w *worker) prefersToMove(p, q *component) bool {
	return cmp.Or(boolToInt(p.unmoved[w.last(p)])-boolToInt(q.unmoved[w.last(q)]), q.index-p.index) < 0
}

// assignment returns the finished layout, without the workers that got no task.
func (b *layout) assignment(blueprint *topov1.Blueprint) *topov1.Assignment {
	a := &topov1.Assignment{Blueprint: blueprint, Tasks: map[string]*topov1.TaskWorkers{}}
	index := map[*worker]uint32{}
	for _, w := range b.workers {
		if !w.idle() {
			index[w], a.Hosts = uint32(len(a.Hosts)), append(a.Hosts, w.node.id)
		}
	}
	for _, p := range b.components {
		workers := make([]uint32, len(p.workerOf))
		for task, w := range p.workerOf {
			workers[task] = index[w]
		}
		a.Tasks[p.name] = &topov1.TaskWorkers{Workers: workers}
	}
	return a
}
