package scheduler

// Properties of a cluster that changes.

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func drawRunning(t *rapid.T, leastHosts int) (*world, *topov1.Assignment) {
	hosts, _ := drawHosts(t, "h", leastHosts)
	w := newWorld(t, hosts, drawTopology(t, 1))
	w.settle()
	return w, w.Assignments["t"]
}

func TestOnlyTheTasksOfALostOrDrainedHostMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, before := drawRunning(t, 2)
		gone := rapid.SampledFrom(before.GetHosts()).Draw(t, "host")
		if rapid.Bool().Draw(t, "lost") {
			delete(w.Hosts, gone)
		} else {
			w.Cordons[gone] = &topov1.Cordon{}
		}
		w.settle()
		after := w.Assignments["t"]
		if from := slices.Compact(moves(before, after)); !slices.Equal(from, []string{gone}) ||
			slices.Contains(after.GetHosts(), gone) || len(after.GetHosts()) != len(before.GetHosts()) {
			t.Fatalf("tasks left %v: %v became %v", from, before, after)
		}
	})
}

func TestRebalanceEvensOutAndThenRests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawRunning(t, 1)
		joined, _ := drawHosts(t, "new", 0)
		maps.Copy(w.Hosts, joined)
		workers, tasks := rapid.Uint32Range(1, 12).Draw(t, "workers"), rapid.Uint32Range(1, 20).Draw(t, "tasks")
		w.rebalance("t", workers, map[string]uint32{"c0": tasks})
		w.settle()
		a, total := w.Assignments["t"], 0
		for _, tasks := range a.GetTasks() {
			total += len(tasks.GetWorkers())
		}
		if len(taskHosts(a, "c0")) != int(tasks) || len(a.GetHosts()) != min(int(workers), total) {
			t.Fatalf("got %v", a)
		}
		mustBeEven(t, a, w.Hosts)

		w.rebalance("t", workers, map[string]uint32{"c0": tasks})
		w.settle()
		if w.Assignments["t"].GetEpoch() != a.GetEpoch() {
			t.Fatalf("the same rebalance again made %v of %v", w.Assignments["t"], a)
		}
	})
}

// A new worker's own tasks have to move. Few others do: only where evenness leaves no choice.
func TestAddedWorkerMovesLittleElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, before := drawRunning(t, 1)
		w.Hosts["new"] = host("new")
		w.rebalance("t", uint32(len(before.GetHosts()))+1, nil)
		w.settle()
		after := w.Assignments["t"]
		needed := 0
		for id, u := range usage(after) {
			needed += max(0, u.tasks-usage(before)[id].tasks)
		}
		if moved := len(moves(before, after)); moved > 2*needed {
			t.Fatalf("%d tasks moved where %d had to: %v became %v", moved, needed, before, after)
		}
	})
}

// chaos makes random things happen to a world, and checks every change that the scheduler answers with.
type chaos struct {
	*world
	machines map[string]*topov1.Host // live or not
	epochs   map[string]uint64       // the last that ran, by name
}

var names = rapid.SampledFrom([]string{"t", "u"})

func (c *chaos) checkChange(ch etcdstate.Change) {
	old, a := c.Assignments[ch.Name], ch.Assignment
	if a == nil {
		return
	}
	if err := etcdstate.CheckAssignment(a); err != nil {
		c.t.Fatalf("%s, which could not be read back: %v", ch.Reason, err)
	}
	for _, epoch := range etcdstate.Epochs(a) {
		isNew := epoch.GetEpoch() > c.Pins[ch.Name].GetEpoch()
		for _, id := range epoch.GetHosts() {
			if isNew && (c.Cordons[id] != nil || c.Hosts[id] == nil && !slices.Contains(old.GetHosts(), id)) {
				c.t.Fatalf("%s puts a worker on %s", ch.Reason, id)
			}
		}
	}
	if a.GetEpoch() == old.GetEpoch() {
		return
	}
	if a.GetEpoch() <= c.epochs[ch.Name] {
		c.t.Fatalf("epoch %d follows %d", a.GetEpoch(), c.epochs[ch.Name])
	}
	c.epochs[ch.Name] = a.GetEpoch()
	for i, id := range old.GetHosts() {
		n := c.NoticeIn(ch.Name, old, i)
		hunted := slices.ContainsFunc(ch.Pins.GetOrphans(), func(o *privatepb.Orphan) bool { return o.GetAddress() == n.GetAddress() })
		if n != nil && n.GetEnd() == nil && !hunted {
			c.t.Fatalf("worker %d on %s may run on, and nobody will stop it", i, id)
		}
	}
	for _, component := range old.GetBlueprint().GetGraph().GetComponents() {
		was, is := taskHosts(old, component.GetName()), taskHosts(a, component.GetName())
		n := min(len(was), len(is))
		if p := component.GetPlacement(); p != nil && !p.GetEachHost() && !slices.Equal(was[:n], is[:n]) {
			c.t.Fatalf("the pinned component %s went from %v to %v", component.GetName(), was, is)
		}
	}
}

// checkCapacity counts by itself, and for each topology takes whichever of its epochs needs more.
func (c *chaos) checkCapacity() {
	for id, h := range c.Hosts {
		var cpu, memory uint64
		for _, present := range c.Assignments {
			var mostCPU, mostMemory uint64
			for _, a := range etcdstate.Epochs(present) {
				var cpu, memory uint64
				for _, component := range a.GetBlueprint().GetGraph().GetComponents() {
					here := uint64(len(slices.DeleteFunc(taskHosts(a, component.GetName()), func(h string) bool { return h != id })))
					cpu += here * component.GetResources().GetCpuMillis()
					memory += here * component.GetResources().GetMemoryBytes()
				}
				mostCPU, mostMemory = max(mostCPU, cpu), max(mostMemory, memory)
			}
			cpu, memory = cpu+mostCPU, memory+mostMemory
		}
		if cpu > h.GetCapacity().GetCpuMillis() || memory > h.GetCapacity().GetMemoryBytes() {
			c.t.Fatalf("%v has claims of %d and %d: %v", h, cpu, memory, c.Assignments)
		}
	}
}

func (c *chaos) events() map[string]func(*rapid.T) {
	anyHost := rapid.SampledFrom(slices.Sorted(maps.Keys(c.machines)))
	edit := func(change func(*rapid.T, *privatepb.Topology)) func(*rapid.T) {
		return func(t *rapid.T) {
			if name := names.Draw(t, "name"); c.Topologies[name] != nil && c.Topologies[name].GetKill() == nil {
				c.edit(name, func(top *privatepb.Topology) { change(t, top) })
			}
		}
	}
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { c.plan(); c.checkCapacity() },
		"submit": func(t *rapid.T) {
			top := drawTopology(t, 3)
			for _, component := range top.GetGraph().GetComponents() {
				needing(component, rapid.Uint64Range(0, 2).Draw(t, "cores"), rapid.Uint64Range(0, 2).Draw(t, "memory"))
			}
			top.Name = names.Draw(t, "name")
			if c.Topologies[top.GetName()] == nil {
				c.Topologies[top.GetName()] = top
			}
		},
		"kill":    edit(func(_ *rapid.T, top *privatepb.Topology) { top.Kill = NewDrain(c.now, time.Second) }),
		"upgrade": edit(func(t *rapid.T, top *privatepb.Topology) { top.Revision = rapid.Uint64Range(1, 3).Draw(t, "revision") }),
		"rebalance": edit(func(t *rapid.T, top *privatepb.Topology) {
			top.Workers, top.Rebalances = rapid.Uint32Range(1, 8).Draw(t, "workers"), top.GetRebalances()+1
			top.Tasks = map[string]uint32{"c0": rapid.Uint32Range(1, 8).Draw(t, "tasks")}
		}),
		"lose":   func(t *rapid.T) { delete(c.Hosts, anyHost.Draw(t, "host")) },
		"return": func(t *rapid.T) { id := anyHost.Draw(t, "host"); c.Hosts[id] = c.machines[id] },
		"drain":  func(t *rapid.T) { c.Cordons[anyHost.Draw(t, "host")] = &topov1.Cordon{} },
		"resume": func(t *rapid.T) { delete(c.Cordons, anyHost.Draw(t, "host")) },
		"obey":   func(*rapid.T) { c.obey() },
		"fail": func(t *rapid.T) {
			name := names.Draw(t, "name")
			c.notice(name, c.Assignments[name].GetNext(), 0).Failure = &topov1.WorkerExit{}
		},
		"wait": func(t *rapid.T) {
			c.now = c.now.Add(time.Duration(rapid.IntRange(1, 40).Draw(t, "seconds")) * time.Second)
		},
		"elect": func(*rapid.T) { c.tracker = NewHostTracker(c.now, DefaultFailoverAfter) },
	}
}

func TestClusterStaysSafeAndComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &chaos{machines: hostsOf(), epochs: map[string]uint64{}}
		for i := range rapid.IntRange(1, 5).Draw(t, "hosts") {
			size := rapid.Uint64Range(4, 30)
			h := sized(host(fmt.Sprint("h", i), someLabels.Draw(t, "labels")...), size.Draw(t, "cores"), size.Draw(t, "memory"))
			c.machines[h.GetId()] = h
		}
		c.world = newWorld(t, maps.Clone(c.machines))
		c.check = c.checkChange
		t.Repeat(c.events())

		// At rest, each topology has all that it wants, or a reason why not.
		blocked := c.settle().Blocked
		c.checkCapacity()
		p := newPlanner(c.Snapshot, c.now, nil)
		for name, top := range c.Topologies {
			a := c.Assignments[name]
			component, _ := p.uncovered(a)
			content := a != nil && wants(top, a) && p.strandedOn(a) == nil && p.closedHost(a) == "" && component == ""
			if top.GetKill() != nil || a.GetNext() != nil || content != (blocked[name] == "") {
				t.Fatalf("%v rests as %v, blocked by %q", top, a, blocked[name])
			}
		}
	})
}
