package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// resources is an amount of CPU, in thousandths of a core, and of memory, in bytes. The resources available on a host
// can be negative.
type resources struct{ cpu, memory int64 }

func resourcesOf(r *topov1.Resources) resources {
	return resources{int64(r.GetCpuMillis()), int64(r.GetMemoryBytes())}
}

func (a resources) plus(b resources) resources  { return resources{a.cpu + b.cpu, a.memory + b.memory} }
func (a resources) minus(b resources) resources { return resources{a.cpu - b.cpu, a.memory - b.memory} }
func (a resources) times(n int) resources       { return resources{a.cpu * int64(n), a.memory * int64(n)} }
func (a resources) atLeast(b resources) resources {
	return resources{max(a.cpu, b.cpu), max(a.memory, b.memory)}
}

// holds reports whether need fits into a. A need of zero fits even where a is negative.
func (a resources) holds(need resources) bool {
	return need.cpu <= max(a.cpu, 0) && need.memory <= max(a.memory, 0)
}

// describe formats a's CPU and memory for a message, leaving out whichever is zero in like.
func (a resources) describe(like resources) string {
	var parts []string
	if like.cpu > 0 {
		parts = append(parts, strconv.FormatFloat(float64(max(a.cpu, 0))/1000, 'f', -1, 64)+" CPU")
	}
	if like.memory > 0 {
		parts = append(parts, humanize.IBytes(uint64(max(a.memory, 0))))
	}
	return strings.Join(parts, " and ")
}

// hostUsage is the total of the workers and tasks that are placed on one host.
type hostUsage struct {
	claimed        resources
	workers, tasks int
}

// usage returns how much of each host the epochs of one topology use. Two epochs never run their tasks at the same
// time, so the result is the maximum over the epochs, not the sum.
func usage(epochs ...*topov1.Assignment) map[string]hostUsage {
	most := map[string]hostUsage{}
	for _, a := range epochs {
		byHost := map[string]hostUsage{}
		addUsage(byHost, a)
		for id, u := range byHost {
			m := most[id]
			most[id] = hostUsage{m.claimed.atLeast(u.claimed), max(m.workers, u.workers), max(m.tasks, u.tasks)}
		}
	}
	return most
}

// addUsage adds one epoch's usage of each host to byHost.
func addUsage(byHost map[string]hostUsage, a *topov1.Assignment) {
	byWorker := make([]hostUsage, len(a.GetHosts()))
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		task := hostUsage{claimed: resourcesOf(c.GetResources()), tasks: 1}
		for _, w := range a.GetTasks()[c.GetName()].GetWorkers() {
			byWorker[w] = byWorker[w].add(task, 1)
		}
	}
	for w, id := range a.GetHosts() {
		byWorker[w].workers = 1
		byHost[id] = byHost[id].add(byWorker[w], 1)
	}
}

func (u hostUsage) add(v hostUsage, sign int) hostUsage {
	return hostUsage{u.claimed.plus(v.claimed.times(sign)), u.workers + sign*v.workers, u.tasks + sign*v.tasks}
}

// fleet holds the cluster's hosts and their usage, including the changes that have been planned so far.
type fleet struct {
	live   []*topov1.Host // by id
	closed map[string]bool
	used   map[string]hostUsage
	// unreachable holds the live hosts that do not answer nimbus.
	unreachable map[string]bool
	// closing is a host that CheckDrain has added to closed for its simulation, although it has no cordon yet.
	closing string
}

func newFleet(snap *etcdstate.Snapshot) *fleet {
	f := &fleet{closed: map[string]bool{}, used: map[string]hostUsage{}, unreachable: map[string]bool{}}
	for _, id := range slices.Sorted(maps.Keys(snap.Hosts)) {
		f.live = append(f.live, snap.Hosts[id])
		if snap.Unreachable(id) {
			f.unreachable[id] = true
		}
	}
	for id := range snap.Cordons {
		f.closed[id] = true
	}
	for _, a := range snap.Assignments {
		if a.GetNext() == nil { // the usual case, and much cheaper than rebook
			addUsage(f.used, a)
		} else {
			f.rebook(nil, a)
		}
	}
	return f
}

// rebook books whatever next needs beyond the booking of old, which it replaces. Either may have a staged successor.
func (f *fleet) rebook(old, next *topov1.Assignment) {
	booked := usage(etcdstate.Epochs(old)...)
	for id, u := range usage(append(etcdstate.Epochs(old), etcdstate.Epochs(next)...)...) {
		f.used[id] = f.used[id].add(u, 1).add(booked[id], -1)
	}
}

// node is a host as the placement of one topology sees it.
type node struct {
	id         string
	host       *topov1.Host // nil if it is lost
	closed     bool
	open       bool      // it can take any of the topology's free tasks
	available  resources // the resources left for the topology
	others     int       // workers of other topologies
	hadWorkers int       // the topology's workers in the previous epoch
	pinned     int       // the topology's pinned tasks in the new epoch
	workers    int       // the topology's workers in the new epoch

	closing, unreachable bool // as in fleet
}

// nodes returns the live hosts, sorted by id, followed by the lost hosts on which previous has workers. previous may be
// nil.
func (f *fleet) nodes(program *topov1.Program, previous *topov1.Assignment) []*node {
	booked, held := usage(etcdstate.Epochs(previous)...), usage(previous)
	live, nodes := make([]node, len(f.live)), make([]*node, len(f.live))
	for i, h := range f.live {
		id, s := h.GetId(), &live[i]
		others := f.used[id].add(booked[id], -1)
		*s = node{id: id, host: h, closed: f.closed[id], closing: id == f.closing, others: others.workers, hadWorkers: held[id].workers}
		// The topology may keep the resources that it has, even if the host's capacity has been lowered since.
		s.available = resourcesOf(h.GetCapacity()).minus(others.claimed).atLeast(held[id].claimed)
		s.unreachable = f.unreachable[id]
		s.open = !s.closed && !s.unreachable && h.GetPlatform() == program.GetPlatform() && hostProblem(h, program) == ""
		nodes[i] = s
		delete(held, id)
	}
	for _, id := range slices.Sorted(maps.Keys(held)) {
		nodes = append(nodes, &node{id: id, closed: f.closed[id], closing: id == f.closing, hadWorkers: held[id].workers, available: held[id].claimed})
	}
	return nodes
}

// unfit returns why the node cannot run a component, or "" if it can. want may be nil. The result completes a sentence
// that starts with the host's name.
func (s *node) unfit(program *topov1.Program, want *topov1.Placement) string {
	why := cmp.Or(s.mismatch(program, want), hostProblem(s.host, program))
	if why == "" && s.unreachable {
		return "does not answer nimbus"
	}
	return why
}

// mismatch is like unfit, but ignores the state of the host's disk, and whether the host answers.
func (s *node) mismatch(program *topov1.Program, want *topov1.Placement) string {
	switch {
	case s.closing:
		return "is the host to be drained"
	case s.closed:
		return "is closed by `topo nodes drain`"
	case s.host == nil:
		return "is lost"
	case s.host.GetPlatform() == program.GetPlatform():
	case s.host.GetPlatform() == "":
		return "is embedded and runs no binaries"
	default:
		return "runs binaries for " + s.host.GetPlatform()
	}
	var lacking []string
	for key, wanted := range want.GetLabels() {
		if value, ok := s.host.GetLabels()[key]; !ok || value != wanted {
			lacking = append(lacking, key+"="+wanted)
		}
	}
	if len(lacking) > 0 {
		return "lacks the label " + slices.Min(lacking)
	}
	return ""
}

// fitting returns the nodes that can run the program and match want, which may be nil. If there are none, the error
// gives the reason for each node.
func fitting(nodes []*node, program *topov1.Program, want *topov1.Placement) ([]*node, error) {
	var fit []*node
	var reasons, troubled []string
	unavailable := 0
	for _, s := range nodes {
		switch why := s.unfit(program, want); {
		case why == "":
			fit = append(fit, s)
		case s.mismatch(program, want) == "":
			troubled = append(troubled, s.id+" "+why)
		default:
			reasons = append(reasons, s.id+" "+why)
			unavailable += boolToInt(s.closed || s.host == nil)
		}
	}
	switch {
	case len(fit) > 0:
		return fit, nil
	case len(nodes) == 0:
		return nil, errNoHosts
	case len(troubled) > 0:
		return nil, fmt.Errorf("no host can take it (%s); free or repair a disk, or add a host", listSome(append(troubled, reasons...)))
	case unavailable == len(nodes):
		return nil, fmt.Errorf("no other host is open (%s); start a supervisor, or `topo nodes resume` one", listSome(reasons))
	case len(want.GetLabels()) > 0:
		var flags []string
		for _, key := range slices.Sorted(maps.Keys(want.GetLabels())) {
			flags = append(flags, "--label "+key+"="+want.GetLabels()[key])
		}
		return nil, fmt.Errorf("no host matches (%s); start a supervisor with %s", listSome(reasons), strings.Join(flags, " "))
	case program.GetBinary() == "":
		return nil, fmt.Errorf("no host can run it (%s); submit a binary, or embed a supervisor", listSome(reasons))
	default:
		return nil, fmt.Errorf("no host can run a binary for %s (%s); build and submit it on the hosts' platform, "+
			"or start `topo supervisor` on this one", program.GetPlatform(), listSome(reasons))
	}
}

// noRoom returns the error for a need that fits on none of the nodes.
func noRoom(nodes []*node, need resources) error {
	reasons := make([]string, len(nodes))
	for i, s := range nodes {
		reasons[i] = s.id + " has " + s.available.describe(need)
	}
	return advice.Errorf("it needs %s on one host, and too little is left (%s); add a host, or free or raise a supervisor's %s",
		need.describe(need), listSome(reasons), advice.Remedy{CLI: "--cores and --memory", Go: "Config.Cores and Config.MemoryBytes"})
}

// listSome joins the first few items, and counts the rest.
func listSome(items []string) string { return printable.List(items, 5) }
