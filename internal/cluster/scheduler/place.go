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
	// grow lets running once-per-host components take in new hosts. It is a step of its own, so that a newcomer without
	// room cannot hold up a failover.
	grow bool
	// unpin lists hosts that have no files of the topology, and that its pinned tasks are to leave.
	unpin []string
}

// tasks returns how many tasks c has, on each host if it runs once per host.
func (r request) tasks(c *topov1.Component) int {
	return int(cmp.Or(r.blueprint.GetTasks()[c.GetName()], c.GetTasks()))
}

// reshaped reports whether the numbers of workers or tasks are new, or a rebalance has been asked for. Only then are
// tasks moved for the sake of evenness.
func (r request) reshaped() bool {
	old := request{blueprint: r.previous.GetBlueprint()}
	same := func(a, b *topov1.Component) bool { return a.GetName() == b.GetName() && old.tasks(a) == r.tasks(b) }
	return r.blueprint.GetRebalances() != old.blueprint.GetRebalances() ||
		r.blueprint.GetWorkers() != old.blueprint.GetWorkers() ||
		!slices.EqualFunc(old.blueprint.GetGraph().GetComponents(), r.blueprint.GetGraph().GetComponents(), same)
}

// place returns an assignment with its blueprint, hosts and tasks. In order of precedence:
//
//  1. No host's capacity is exceeded, and pinned tasks are on their hosts.
//  2. A task stays where it is, unless the topology is reshaped and 3 needs it elsewhere.
//  3. Workers are spread evenly over hosts, and each component and the load as a whole over workers.
//  4. Tasks that exchange tuples share a worker.
//
// It is greedy, largest tasks first, so it can miss a packing that fills the hosts to the brim.
func (f *fleet) place(r request) (*topov1.Assignment, error) {
	a, err := f.arrange(r, true)
	if err != nil && r.previous != nil { // the tasks that stayed may have left the room in pieces
		if afresh, again := f.arrange(r, false); again == nil {
			return afresh, nil
		}
	}
	return a, err
}

// arrange is one try of place: with free tasks left where they are, or not.
func (f *fleet) arrange(r request, keep bool) (*topov1.Assignment, error) {
	sites := f.sites(r.blueprint.GetProgram(), r.previous)
	free := func(c *topov1.Component) bool { return c.GetPlacement() == nil }
	if r.previous == nil || slices.ContainsFunc(r.blueprint.GetGraph().GetComponents(), free) {
		if _, err := fitting(sites, r.blueprint.GetProgram(), nil); err != nil {
			return nil, err
		}
	}
	pinned, err := pin(r, sites)
	if err != nil {
		return nil, err
	}
	b, even := newBoard(r, sites, pinned), r.reshaped()
	b.seat(int(r.blueprint.GetWorkers()), even)
	inherited := b.hire(r.previous.GetHosts())
	if keep {
		b.keep(r.previous, inherited)
	}
	b.dealPinned()
	if err := b.dealFree(); err != nil {
		return nil, err
	}
	if even || slices.ContainsFunc(b.workers, (*worker).idle) {
		b.level()
	}
	b.gather()
	return b.assignment(r.blueprint), nil
}

// seat decides how many workers each site gets. Every site with pinned tasks gets one, even beyond the number wanted.
// More are added for as long as there is a task for each: one pinned to its host, or a free one.
func (b *board) seat(want int, even bool) {
	seated, free := 0, b.free
	for _, s := range b.sites {
		if s.pinned > 0 {
			s.seats = 1
			seated++
		}
	}
	n := int64(max(1, min(want, free)))
	share := amount{b.need.cpu / n, b.need.memory / n}
	cramped := func(s *site) int { return rank(!s.room.holds(share.times(s.seats + 1))) }
	novel := func(s *site) int { return rank(s.seats >= s.had) }
	compare := func(s, t *site) int {
		spread, stay := cmp.Or(cramped(s)-cramped(t), s.seats-t.seats), novel(s)-novel(t)
		if !even {
			spread, stay = stay, spread
		}
		return cmp.Or(spread, stay, s.others-t.others, roomier(s, t))
	}
	for ; ; seated++ {
		var best *site
		for _, s := range b.sites {
			wanted := seated < want || !even && s.seats < s.had
			if wanted && s.open && (free > 0 || s.seats < s.pinned) && (best == nil || compare(s, best) < 0) {
				best = s
			}
		}
		if best == nil {
			return
		}
		if best.seats >= best.pinned {
			free--
		}
		best.seats++
	}
}

// hire makes a worker for each seat. Those that can carry on from one of the previous epoch come at its index, and are
// returned by it.
func (b *board) hire(previous []string) (inherited []*worker) {
	vacant := map[string][]*worker{}
	for _, s := range b.sites {
		for range s.seats {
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
	for _, s := range b.sites {
		if s.seats > 0 {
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

// roomier orders sites by their room, the largest first.
func roomier(s, t *site) int {
	return cmp.Or(cmp.Compare(t.room.cpu, s.room.cpu), cmp.Compare(t.room.memory, s.room.memory))
}

// rank puts false before true.
func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
