package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// pinner chooses the host of every task that has a Placement, and books the task's resources there.
type pinner struct {
	request
	nodes []*node
	byID  map[string]*node

	home     *node     // where the components without labels go
	homeNeed resources // the total need of the components without labels
}

// pin returns the node of each task, for every component that has a Placement.
func pin(r request, nodes []*node) (map[string][]*node, error) {
	p := pinner{request: r, nodes: nodes, byID: map[string]*node{}}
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
		for _, s := range nodes {
			p.byID[s.id] = s
		}
	}
	for _, c := range components {
		if !anyOneHost(c.GetPlacement()) {
			continue
		}
		p.homeNeed = p.homeNeed.plus(resourcesOf(c.GetResources()).times(r.tasks(c)))
		old := p.remembered(c)
		if p.home == nil && anyOneHost(old.GetPlacement()) && len(old.GetHosts()) > 0 && !slices.Contains(p.unpin, old.GetHosts()[0]) {
			p.home = p.byID[old.GetHosts()[0]]
		}
	}

	pinned := map[string][]*node{}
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

// cannotKeep returns why s cannot keep a task of c that it has had, or "" if it can. The tasks of a running topology
// wait for a lost host, and stay on a host whose disk has a problem. A new topology is not started on such a host.
func (p *pinner) cannotKeep(s *node, c *topov1.Component) string {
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

// claim books resources on s for n tasks of c. A lost host's capacity is not known, so it gets no more than it had.
func claim(s *node, c *topov1.Component, n int) error {
	need := resourcesOf(c.GetResources()).times(n)
	if s.host == nil && !s.available.holds(need) {
		return fmt.Errorf("it needs more of host %s than it has had, and that host is lost; start its supervisor again first", s.id)
	}
	if !s.available.holds(need) {
		return noRoom([]*node{s}, need)
	}
	s.available = s.available.minus(need)
	s.pinned += n
	return nil
}

// onEachHost returns the node of each task of a once-per-host component. The hosts that already had tasks come first,
// in their old order, so that those tasks keep their indexes.
func (p *pinner) onEachHost(c *topov1.Component) ([]*node, error) {
	old, n := p.remembered(c), p.tasks(c)
	running := p.previous.GetTasks()[c.GetName()] != nil && proto.Equal(old.GetPlacement(), c.GetPlacement())
	var hosts []*node
	for _, id := range slices.Compact(slices.Clone(old.GetHosts())) {
		if s := p.byID[id]; p.cannotKeep(s, c) == "" && (running || s.host != nil) {
			hosts = append(hosts, s)
		}
	}
	if p.grow || !running || len(hosts) == 0 {
		fit, err := fitting(p.nodes, p.blueprint.GetProgram(), c.GetPlacement())
		if err != nil && len(hosts) == 0 {
			return nil, err
		}
		has := map[*node]bool{}
		for _, s := range hosts {
			has[s] = true
		}
		hosts = append(hosts, slices.DeleteFunc(fit, func(s *node) bool { return has[s] })...)
	}
	if len(hosts)*n > etcdstate.MaxTasks {
		return nil, errTooManyTasks
	}
	var chosen []*node
	for _, s := range hosts {
		if err := claim(s, c, n); err != nil {
			return nil, err
		}
		chosen = append(chosen, slices.Repeat([]*node{s}, n)...)
	}
	return chosen, nil
}

func (p *pinner) onHost(c *topov1.Component) ([]*node, error) {
	chosen, err := p.kept(c)
	if err != nil {
		return nil, err
	}
	if anyOneHost(c.GetPlacement()) {
		s, err := p.homeFor(c, cmp.Or(chosen...))
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]*node{s}, len(chosen)), claim(s, c, len(chosen))
	}

	own := map[*node]int{}
	for _, s := range chosen {
		if s != nil {
			own[s]++
			if err := claim(s, c, 1); err != nil {
				return nil, err
			}
		}
	}
	fit, unfit := fitting(p.nodes, p.blueprint.GetProgram(), c.GetPlacement())
	for i := range chosen {
		if chosen[i] != nil {
			continue
		}
		s, err := emptiest(fit, resourcesOf(c.GetResources()), own)
		if err := cmp.Or(unfit, err); err != nil {
			return nil, err
		}
		chosen[i], own[s] = s, own[s]+1
		_ = claim(s, c, 1) // emptiest has checked that it fits
	}
	return chosen, nil
}

// homeFor returns the single host of a component without labels. If s is not nil, the component stays there.
func (p *pinner) homeFor(c *topov1.Component, s *node) (*node, error) {
	if s == nil && p.home != nil && p.home.open {
		s = p.home
	}
	if s == nil {
		fit, err := fitting(p.nodes, p.blueprint.GetProgram(), nil)
		if err != nil {
			return nil, err
		}
		if s, err = emptiest(fit, p.homeNeed, nil); err != nil {
			return nil, err
		}
	}
	p.home, p.homeNeed = cmp.Or(p.home, s), p.homeNeed.minus(resourcesOf(c.GetResources()).times(p.tasks(c)))
	return s, nil
}

// kept returns, for each task of c, the node that it must stay on, or nil if it may go anywhere.
//
// A task's offsets and files are on its host, so it is never moved implicitly. Only a change of the component's own
// labels, such that the host no longer matches, shows that its author wants it elsewhere.
func (p *pinner) kept(c *topov1.Component) ([]*node, error) {
	nodes, old := make([]*node, p.tasks(c)), p.remembered(c)
	if old.GetPlacement().GetEachHost() {
		return nodes, nil
	}
	relabelled := !maps.Equal(old.GetPlacement().GetLabels(), c.GetPlacement().GetLabels())
	for i, id := range old.GetHosts()[:min(len(nodes), len(old.GetHosts()))] {
		s := p.byID[id]
		switch why := p.cannotKeep(s, c); {
		case why == "" && (s.host != nil || !relabelled):
			nodes[i] = s
		case !relabelled && !slices.Contains(p.unpin, id):
			return nil, advice.Errorf("task %d stays on host %s, where its files are, but that host %s; bring it back, or "+
				"submit with %s to start over on another", i, id, why, advice.ForgetHosts)
		}
	}
	return nodes, nil
}

// emptiest returns the node that has resources for need and the fewest of the component's own tasks. Ties go to the
// node with fewer pinned tasks, and then with fewer workers of other topologies.
func emptiest(nodes []*node, need resources, own map[*node]int) (*node, error) {
	var best *node
	for _, s := range nodes {
		if s.available.holds(need) && (best == nil || cmp.Or(own[s]-own[best], s.pinned-best.pinned, s.others-best.others) < 0) {
			best = s
		}
	}
	if best == nil {
		return nil, noRoom(nodes, need)
	}
	return best, nil
}

// anyOneHost reports whether p asks for a single host and has no labels to choose it by.
func anyOneHost(p *topov1.Placement) bool {
	return p != nil && !p.GetEachHost() && len(p.GetLabels()) == 0
}

// updatePins returns old, updated with the hosts of a's pinned tasks. Components and tasks that a no longer has keep
// their entries, in case they come back.
func updatePins(old map[string]*privatepb.Pin, a *topov1.Assignment) map[string]*privatepb.Pin {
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
