package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// pinner chooses the host of every task that has a Placement, and claims its room there.
type pinner struct {
	request
	sites []*site
	byID  map[string]*site

	home     *site  // where the components without labels go
	homeNeed amount // what they need together
}

// pin returns the sites of the tasks of each component that has a Placement.
func pin(r request, sites []*site) (map[string][]*site, error) {
	p := pinner{request: r, sites: sites, byID: map[string]*site{}}
	var components []*topov1.Component
	total := 0
	for _, c := range r.blueprint.GetGraph().GetComponents() {
		if c.GetPlacement() == nil {
			total += r.tasks(c)
		} else {
			components = append(components, c)
		}
	}
	if len(components) > 0 {
		for _, s := range sites {
			p.byID[s.id] = s
		}
	}
	for _, c := range components {
		if !labelless(c.GetPlacement()) {
			continue
		}
		p.homeNeed = p.homeNeed.plus(amountOf(c.GetResources()).times(r.tasks(c)))
		old := p.remembered(c)
		if p.home == nil && labelless(old.GetPlacement()) && len(old.GetHosts()) > 0 && !slices.Contains(p.unpin, old.GetHosts()[0]) {
			p.home = p.byID[old.GetHosts()[0]]
		}
	}

	pinned := map[string][]*site{}
	for _, c := range components {
		choose := p.onHost
		if c.GetPlacement().GetEachHost() {
			choose = p.onEachHost
		}
		chosen, err := choose(c)
		if err != nil {
			return nil, fmt.Errorf("component %s: %w", c.GetName(), err)
		}
		total += len(chosen)
		if total > etcdstate.MaxTasks {
			break
		}
		pinned[c.GetName()] = chosen
	}
	if total > etcdstate.MaxTasks {
		return nil, errTooManyTasks
	}
	return pinned, nil
}

func (p *pinner) remembered(c *topov1.Component) *privatepb.Pin {
	return p.pins.GetComponents()[c.GetName()]
}

// keeps says why s cannot keep a task of c that it has had, or returns "". A running topology's tasks wait for a lost
// host, and stay on one whose disk is in trouble, but a new one is not started without them.
func (p *pinner) keeps(s *site, c *topov1.Component) string {
	switch {
	case s == nil:
		return "is lost"
	case s.host == nil && !s.closed:
		return ""
	case p.previous != nil && !slices.Contains(p.unpin, s.id):
		return s.mismatch(p.blueprint.GetProgram(), c.GetPlacement())
	default:
		return s.unfit(p.blueprint.GetProgram(), c.GetPlacement())
	}
}

// claim takes room for n tasks of c. A lost host's capacity is not known, so it takes no more than it had.
func claim(s *site, c *topov1.Component, n int) error {
	need := amountOf(c.GetResources()).times(n)
	if s.host == nil && !s.room.holds(need) {
		return fmt.Errorf("it needs more of host %s than it has had, and that host is lost; start its supervisor again first", s.id)
	}
	if !s.room.holds(need) {
		return noRoom([]*site{s}, need)
	}
	s.room = s.room.minus(need)
	s.pinned += n
	return nil
}

// onEachHost puts the hosts that had tasks before first, as they were, so that their tasks keep their indexes.
func (p *pinner) onEachHost(c *topov1.Component) ([]*site, error) {
	old, n := p.remembered(c), p.tasks(c)
	running := p.previous.GetTasks()[c.GetName()] != nil && proto.Equal(old.GetPlacement(), c.GetPlacement())
	var hosts []*site
	for _, id := range slices.Compact(slices.Clone(old.GetHosts())) {
		if s := p.byID[id]; p.keeps(s, c) == "" && (running || s.host != nil) {
			hosts = append(hosts, s)
		}
	}
	if p.grow || !running || len(hosts) == 0 {
		fit, err := fitting(p.sites, p.blueprint.GetProgram(), c.GetPlacement())
		if err != nil && len(hosts) == 0 {
			return nil, err
		}
		has := map[*site]bool{}
		for _, s := range hosts {
			has[s] = true
		}
		hosts = append(hosts, slices.DeleteFunc(fit, func(s *site) bool { return has[s] })...)
	}
	if len(hosts)*n > etcdstate.MaxTasks {
		return nil, errTooManyTasks
	}
	var chosen []*site
	for _, s := range hosts {
		if err := claim(s, c, n); err != nil {
			return nil, err
		}
		chosen = append(chosen, slices.Repeat([]*site{s}, n)...)
	}
	return chosen, nil
}

func (p *pinner) onHost(c *topov1.Component) ([]*site, error) {
	chosen, err := p.kept(c)
	if err != nil {
		return nil, err
	}
	if labelless(c.GetPlacement()) {
		s, err := p.homeFor(c, cmp.Or(chosen...))
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]*site{s}, len(chosen)), claim(s, c, len(chosen))
	}

	own := map[*site]int{}
	for _, s := range chosen {
		if s != nil {
			own[s]++
			if err := claim(s, c, 1); err != nil {
				return nil, err
			}
		}
	}
	fit, unfit := fitting(p.sites, p.blueprint.GetProgram(), c.GetPlacement())
	for i := range chosen {
		if chosen[i] != nil {
			continue
		}
		s, err := emptiest(fit, amountOf(c.GetResources()), own)
		if err := cmp.Or(unfit, err); err != nil {
			return nil, err
		}
		chosen[i], own[s] = s, own[s]+1
		_ = claim(s, c, 1) // emptiest has checked the room
	}
	return chosen, nil
}

// homeFor returns the one host of a component without labels: kept, if that is not nil.
func (p *pinner) homeFor(c *topov1.Component, kept *site) (*site, error) {
	s := kept
	if s == nil && p.home != nil && p.home.open {
		s = p.home
	}
	if s == nil {
		fit, err := fitting(p.sites, p.blueprint.GetProgram(), nil)
		if err != nil {
			return nil, err
		}
		if s, err = emptiest(fit, p.homeNeed, nil); err != nil {
			return nil, err
		}
	}
	p.home, p.homeNeed = cmp.Or(p.home, s), p.homeNeed.minus(amountOf(c.GetResources()).times(p.tasks(c)))
	return s, nil
}

// kept returns, for each task of c, the site that it must stay on, or nil if it is free to go to any.
//
// A task's positions and files are on its host, so it is never moved in silence. Only a change of the component's
// own labels, away from that host, says that its author wants it elsewhere.
func (p *pinner) kept(c *topov1.Component) ([]*site, error) {
	sites, old := make([]*site, p.tasks(c)), p.remembered(c)
	if old.GetPlacement().GetEachHost() {
		return sites, nil
	}
	relabelled := !maps.Equal(old.GetPlacement().GetLabels(), c.GetPlacement().GetLabels())
	for i, id := range old.GetHosts()[:min(len(sites), len(old.GetHosts()))] {
		s := p.byID[id]
		switch why := p.keeps(s, c); {
		case why == "" && (s.host != nil || !relabelled):
			sites[i] = s
		case !relabelled && !slices.Contains(p.unpin, id):
			return nil, fmt.Errorf("task %d stays on host %s, where its files are, but that host %s; "+
				"bring it back, or submit with --forget-hosts to start afresh on another", i, id, why)
		}
	}
	return sites, nil
}

// emptiest returns, of the sites with room for need, the one with the fewest of the component's own tasks, then of
// pinned tasks, then of workers.
func emptiest(sites []*site, need amount, own map[*site]int) (*site, error) {
	var best *site
	for _, s := range sites {
		if s.room.holds(need) && (best == nil || cmp.Or(own[s]-own[best], s.pinned-best.pinned, s.others-best.others) < 0) {
			best = s
		}
	}
	if best == nil {
		return nil, noRoom(sites, need)
	}
	return best, nil
}

// labelless reports whether p asks for one host, and any will do.
func labelless(p *topov1.Placement) bool {
	return p != nil && !p.GetEachHost() && len(p.GetLabels()) == 0
}

// remember lays the hosts of a's pinned tasks over the old. Components and tasks that have gone keep theirs, in case
// they come back.
func remember(old map[string]*privatepb.Pin, a *topov1.Assignment) map[string]*privatepb.Pin {
	pins := map[string]*privatepb.Pin{}
	maps.Copy(pins, old)
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		want, was := c.GetPlacement(), pins[c.GetName()]
		if want == nil {
			continue
		}
		hosts := taskHosts(a, c.GetName())
		if !want.GetEachHost() && proto.Equal(want, was.GetPlacement()) && len(was.GetHosts()) > len(hosts) {
			hosts = append(hosts, was.GetHosts()[len(hosts):]...)
		}
		pins[c.GetName()] = &privatepb.Pin{Placement: want, Hosts: hosts}
	}
	return pins
}

// taskHosts returns the host of each task of a component.
func taskHosts(a *topov1.Assignment, component string) (hosts []string) {
	for _, w := range a.GetTasks()[component].GetWorkers() {
		hosts = append(hosts, a.GetHosts()[w])
	}
	return hosts
}
