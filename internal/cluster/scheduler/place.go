package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var (
	errNoHosts      = errors.New("no supervisor is running; start one with `topo supervisor`")
	errTooManyTasks = fmt.Errorf("that would be more than the %d tasks that a topology may have", etcdstate.MaxTasks)
)

// request is a topology to place.
type request struct {
	blueprint *topov1.Blueprint
	previous  *topov1.Assignment // where it runs now, if it does
	pins      *privatepb.Pins
	// grow lets running once-per-host components spread to new hosts. That takes an epoch of its own, so that a new
	// host without free resources cannot block a failover.
	grow bool
	// unpin lists hosts that the topology's pinned tasks should leave. They hold none of its files.
	unpin []string
	// failover is set if the stream has stopped because a host is lost.
	failover bool
}

// tasks returns the number of tasks of c. For a once-per-host component, that is the number on each host.
func (r request) tasks(c *topov1.Component) int {
	return int(cmp.Or(r.blueprint.GetTasks()[c.GetName()], c.GetTasks()))
}

// reshaped reports whether the numbers of workers or tasks have changed, or a rebalance has been requested. Only then
// are tasks moved just to even out the load.
func (r request) reshaped() bool {
	old := request{blueprint: r.previous.GetBlueprint()}
	same := func(a, b *topov1.Component) bool { return a.GetName() == b.GetName() && old.tasks(a) == r.tasks(b) }
	return r.blueprint.GetRebalances() != old.blueprint.GetRebalances() ||
		r.blueprint.GetWorkers() != old.blueprint.GetWorkers() ||
		!slices.EqualFunc(old.blueprint.GetGraph().GetComponents(), r.blueprint.GetGraph().GetComponents(), same)
}

// pack returns an assignment with its blueprint, hosts and tasks. In order of precedence:
//
//  1. No host's capacity is exceeded, and pinned tasks are on their hosts.
//  2. A task stays where it is, unless the topology is reshaped and 3 needs it elsewhere.
//  3. Workers are spread evenly over hosts, and each component and the load as a whole over workers.
//  4. Tasks that exchange tuples share a worker.
//
// The algorithm is greedy, largest tasks first, so it can miss a packing that would fill the hosts exactly.
func (f *fleet) pack(r request) (*topov1.Assignment, error) {
	a, err := f.arrange(r, true)
	if err != nil && r.previous != nil { // the tasks that stayed may have fragmented the free resources
		if afresh, again := f.arrange(r, false); again == nil {
			return afresh, nil
		}
	}
	return a, err
}

// arrange is one attempt of pack. If keep is set, tasks stay where they are when possible.
func (f *fleet) arrange(r request, keep bool) (*topov1.Assignment, error) {
	nodes := f.nodes(r.blueprint.GetProgram(), r.previous)
	free := func(c *topov1.Component) bool { return c.GetPlacement() == nil }
	if r.previous == nil || slices.ContainsFunc(r.blueprint.GetGraph().GetComponents(), free) {
		if _, err := fitting(nodes, r.blueprint.GetProgram(), nil); err != nil {
			return nil, err
		}
	}
	pinned, err := pin(r, nodes)
	if err != nil {
		return nil, err
	}
	b, even := newLayout(r, nodes, pinned), r.reshaped()
	b.allotWorkers(int(r.blueprint.GetWorkers()), even)
	inherited := b.createWorkers(r.previous.GetHosts())
	if keep {
		b.keep(r.previous, inherited)
	}
	b.assignPinned()
	if err := b.assignFree(); err != nil {
		return nil, err
	}
	if even || slices.ContainsFunc(b.workers, (*worker).idle) {
		b.balance()
	}
	b.colocate()
	return b.assignment(r.blueprint), nil
}

// allotWorkers decides how many workers each node gets. Every node with pinned tasks gets one, even beyond the number
// requested. More are added as long as each can have a task, either a free task or a task that is pinned to its host.
func (b *layout) allotWorkers(want int, even bool) {
	allotted, free := 0, b.free
	for _, s := range b.nodes {
		if s.pinned > 0 {
			s.workers = 1
			allotted++
		}
	}
	n := int64(max(1, min(want, free)))
	share := resources{b.need.cpu / n, b.need.memory / n}
	cramped := func(s *node) int { return boolToInt(!s.available.holds(share.times(s.workers + 1))) }
	isNew := func(s *node) int { return boolToInt(s.workers >= s.hadWorkers) }
	compare := func(s, t *node) int {
		spread, stay := cmp.Or(cramped(s)-cramped(t), s.workers-t.workers), isNew(s)-isNew(t)
		if !even {
			spread, stay = stay, spread
		}
		return cmp.Or(spread, stay, s.others-t.others, roomier(s, t))
	}
	for ; ; allotted++ {
		var best *node
		for _, s := range b.nodes {
			wanted := allotted < want || !even && s.workers < s.hadWorkers
			if wanted && s.open && (free > 0 || s.workers < s.pinned) && (best == nil || compare(s, best) < 0) {
				best = s
			}
		}
		if best == nil {
			return
		}
		if best.workers >= best.pinned {
			free--
		}
		best.workers++
	}
}

// createWorkers creates the allotted workers. A worker on the same host as a worker of the previous epoch succeeds that
// worker and keeps its position where possible. The result holds the successor of each previous worker, or nil.
func (b *layout) createWorkers(previous []string) (inherited []*worker) {
	vacant := map[string][]*worker{}
	for _, s := range b.nodes {
		for range s.workers {
			vacant[s.id] = append(vacant[s.id], newWorker(s))
		}
	}
	inherited = make([]*worker, len(previous))
	for i, id := range previous {
		if len(vacant[id]) > 0 {
			inherited[i], vacant[id] = vacant[id][0], vacant[id][1:]
		}
	}
	var rest []*worker
	for _, s := range b.nodes {
		if s.workers > 0 {
			rest = append(rest, vacant[s.id]...)
		}
	}
	for _, w := range inherited {
		if w == nil && len(rest) > 0 {
			w, rest = rest[0], rest[1:]
		}
		if w != nil {
			b.workers = append(b.workers, w)
		}
	}
	b.workers = append(b.workers, rest...)
	return inherited
}

// roomier orders nodes by their available resources, most first.
func roomier(s, t *node) int {
	return cmp.Or(cmp.Compare(t.available.cpu, s.available.cpu), cmp.Compare(t.available.memory, s.available.memory))
}

// boolToInt lets a comparison put false before true.
func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}
