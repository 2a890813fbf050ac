package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/cluster/etcdstate"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// amount is so many thousandths of a core and bytes of memory. As a host's room it can be negative.
type amount struct{ cpu, memory int64 }

func amountOf(r *topov1.Resources) amount {
	return amount{int64(r.GetCpuMillis()), int64(r.GetMemoryBytes())}
}

func (a amount) plus(b amount) amount    { return amount{a.cpu + b.cpu, a.memory + b.memory} }
func (a amount) minus(b amount) amount   { return amount{a.cpu - b.cpu, a.memory - b.memory} }
func (a amount) times(n int) amount      { return amount{a.cpu * int64(n), a.memory * int64(n)} }
func (a amount) atLeast(b amount) amount { return amount{max(a.cpu, b.cpu), max(a.memory, b.memory)} }

// holds reports whether need fits into a. What claims nothing fits anywhere.
func (a amount) holds(need amount) bool {
	return need.cpu <= max(a.cpu, 0) && need.memory <= max(a.memory, 0)
}

// describe gives those of a's two parts that are set in like.
func (a amount) describe(like amount) string {
	var parts []string
	if like.cpu > 0 {
		parts = append(parts, strconv.FormatFloat(float64(max(a.cpu, 0))/1000, 'f', -1, 64)+" CPU")
	}
	if like.memory > 0 {
		parts = append(parts, humanize.IBytes(uint64(max(a.memory, 0))))
	}
	return strings.Join(parts, " and ")
}

// use is what is placed on one host.
type use struct {
	claimed        amount
	workers, tasks int
}

// usage returns what the epochs of one topology take of each host. They never run together, so it is the most that
// any of them takes.
func usage(epochs ...*topov1.Assignment) map[string]use {
	most := map[string]use{}
	for _, a := range epochs {
		byHost := map[string]use{}
		addUsage(byHost, a)
		for id, u := range byHost {
			m := most[id]
			most[id] = use{m.claimed.atLeast(u.claimed), max(m.workers, u.workers), max(m.tasks, u.tasks)}
		}
	}
	return most
}

// addUsage adds what one epoch takes of each host.
func addUsage(byHost map[string]use, a *topov1.Assignment) {
	byWorker := make([]use, len(a.GetHosts()))
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		task := use{claimed: amountOf(c.GetResources()), tasks: 1}
		for _, w := range a.GetTasks()[c.GetName()].GetWorkers() {
			byWorker[w] = byWorker[w].add(task, 1)
		}
	}
	for w, id := range a.GetHosts() {
		byWorker[w].workers = 1
		byHost[id] = byHost[id].add(byWorker[w], 1)
	}
}

func (u use) add(v use, sign int) use {
	return use{u.claimed.plus(v.claimed.times(sign)), u.workers + sign*v.workers, u.tasks + sign*v.tasks}
}

// fleet is the hosts of a cluster and what is placed on them, with the changes that have been planned so far.
type fleet struct {
	live   []*topov1.Host // by id
	closed map[string]bool
	used   map[string]use
	// closing is the one of the closed hosts that is in fact open, while its drain is only being considered.
	closing string
}

func newFleet(snap *etcdstate.Snapshot) *fleet {
	f := &fleet{closed: map[string]bool{}, used: map[string]use{}}
	for _, id := range slices.Sorted(maps.Keys(snap.Hosts)) {
		f.live = append(f.live, snap.Hosts[id])
	}
	for id := range snap.Cordons {
		f.closed[id] = true
	}
	for _, a := range snap.Assignments {
		if a.GetNext() == nil { // nearly all, and far cheaper
			addUsage(f.used, a)
		} else {
			f.rebook(nil, a)
		}
	}
	return f
}

// rebook adds what next takes beyond what old, which it replaces, has booked. Either may have a staged successor.
func (f *fleet) rebook(old, next *topov1.Assignment) {
	booked := usage(etcdstate.Epochs(old)...)
	for id, u := range usage(append(etcdstate.Epochs(old), etcdstate.Epochs(next)...)...) {
		f.used[id] = f.used[id].add(u, 1).add(booked[id], -1)
	}
}

// site is a host as one placement sees it.
type site struct {
	id     string
	host   *topov1.Host // nil if it is lost
	closed bool
	open   bool   // it can take any of the topology's free tasks
	room   amount // what is left for the topology
	others int    // workers of other topologies
	had    int    // the topology's workers in the previous epoch
	pinned int    // its pinned tasks in this one
	seats  int    // and its workers

	closing bool // as in fleet
}

// sites returns the live hosts by id, and then the lost ones where previous, which may be nil, has workers.
func (f *fleet) sites(program *topov1.Program, previous *topov1.Assignment) []*site {
	booked, held := usage(etcdstate.Epochs(previous)...), usage(previous)
	live, sites := make([]site, len(f.live)), make([]*site, len(f.live))
	for i, h := range f.live {
		id, s := h.GetId(), &live[i]
		others := f.used[id].add(booked[id], -1)
		*s = site{id: id, host: h, closed: f.closed[id], closing: id == f.closing, others: others.workers, had: held[id].workers}
		// It may keep what it has, even on a host that has since been given less capacity.
		s.room = amountOf(h.GetCapacity()).minus(others.claimed).atLeast(held[id].claimed)
		s.open = !s.closed && h.GetPlatform() == program.GetPlatform() && trouble(h, program) == ""
		sites[i] = s
		delete(held, id)
	}
	for _, id := range slices.Sorted(maps.Keys(held)) {
		sites = append(sites, &site{id: id, closed: f.closed[id], closing: id == f.closing, had: held[id].workers, room: held[id].claimed})
	}
	return sites
}

// unfit says what rules the site out for a component, whose placement may be nil, or returns "". The answer is the rest
// of a sentence about the host.
func (s *site) unfit(program *topov1.Program, want *topov1.Placement) string {
	return cmp.Or(s.mismatch(program, want), trouble(s.host, program))
}

// mismatch is unfit, whatever the state of the host's disk.
func (s *site) mismatch(program *topov1.Program, want *topov1.Placement) string {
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

// fitting returns the sites that can run the program and match want, which may be nil. If there are none, its error
// says what rules each out.
func fitting(sites []*site, program *topov1.Program, want *topov1.Placement) ([]*site, error) {
	var fit []*site
	var reasons, troubled []string
	unavailable := 0
	for _, s := range sites {
		switch why := s.unfit(program, want); {
		case why == "":
			fit = append(fit, s)
		case s.mismatch(program, want) == "":
			troubled = append(troubled, s.id+" "+why)
		default:
			reasons = append(reasons, s.id+" "+why)
			unavailable += rank(s.closed || s.host == nil)
		}
	}
	switch {
	case len(fit) > 0:
		return fit, nil
	case len(sites) == 0:
		return nil, errNoHosts
	case len(troubled) > 0:
		return nil, fmt.Errorf("no host can take it (%s); free or repair a disk, or add a host", some(append(troubled, reasons...)))
	case unavailable == len(sites):
		return nil, fmt.Errorf("no other host is open (%s); start a supervisor, or `topo nodes resume` one", some(reasons))
	case len(want.GetLabels()) > 0:
		var flags []string
		for _, key := range slices.Sorted(maps.Keys(want.GetLabels())) {
			flags = append(flags, "--label "+key+"="+want.GetLabels()[key])
		}
		return nil, fmt.Errorf("no host matches (%s); start a supervisor with %s", some(reasons), strings.Join(flags, " "))
	case program.GetBinary() == "":
		return nil, fmt.Errorf("no host can run it (%s); submit a binary, or embed a supervisor", some(reasons))
	default:
		return nil, fmt.Errorf("no host can run a binary for %s (%s); build and submit it on the hosts' platform, "+
			"or start `topo supervisor` on this one", program.GetPlatform(), some(reasons))
	}
}

// noRoom is the error for a need that none of the sites holds.
func noRoom(sites []*site, need amount) error {
	reasons := make([]string, len(sites))
	for i, s := range sites {
		reasons[i] = s.id + " has " + s.room.describe(need)
	}
	return fmt.Errorf("it needs %s on one host, and too little is left (%s); add a host, or free or raise a "+
		"supervisor's --cores and --memory", need.describe(need), some(reasons))
}

// some lists the first few items.
func some(items []string) string {
	const few = 5
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}
