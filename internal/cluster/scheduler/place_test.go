package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func host(id string, labels ...string) *topov1.Host {
	return &topov1.Host{Id: id, Labels: labelsOf(labels)}
}

func hostsOf(hosts ...*topov1.Host) map[string]*topov1.Host {
	byID := map[string]*topov1.Host{}
	for _, h := range hosts {
		byID[h.GetId()] = h
	}
	return byID
}

func labelsOf(roles []string) map[string]string {
	labels := map[string]string{}
	for _, role := range roles {
		labels[role] = "yes"
	}
	return labels
}

func free(name string, tasks uint32) *topov1.Component {
	return &topov1.Component{Name: name, Tasks: tasks}
}

func onHost(name string, tasks uint32, labels ...string) *topov1.Component {
	return &topov1.Component{Name: name, Tasks: tasks, Placement: &topov1.Placement{Labels: labelsOf(labels)}}
}

func onEachHost(name string, tasks uint32, labels ...string) *topov1.Component {
	c := onHost(name, tasks, labels...)
	c.Placement.EachHost = true
	return c
}

func topologyOf(name string, workers uint32, components ...*topov1.Component) *privatepb.Topology {
	return &privatepb.Topology{
		Name: name, Deployment: "d", Revision: 1, Workers: workers, Graph: &topov1.Graph{Components: components},
	}
}

// placed returns the epoch that top would get on the hosts, with so many other workers on each, and the pins after it.
func placed(top *privatepb.Topology, hosts map[string]*topov1.Host, load map[string]int, pins *privatepb.Pins) (
	*topov1.Assignment, *privatepb.Pins, error,
) {
	snap := etcdstate.NewSnapshot()
	snap.Hosts, snap.Assignments["other"] = hosts, &topov1.Assignment{}
	for id, n := range load {
		snap.Assignments["other"].Hosts = append(snap.Assignments["other"].Hosts, slices.Repeat([]string{id}, n)...)
	}
	a, err := Preview(snap, top, pins)
	return a, &privatepb.Pins{Components: updatePins(pins.GetComponents(), a)}, err
}

func reading(c *topov1.Component, from string, grouping topov1.Grouping) *topov1.Component {
	c.Inputs = append(c.Inputs, &topov1.Input{Component: from, Grouping: grouping})
	return c
}

const shuffle = topov1.Grouping_GROUPING_SHUFFLE

func needing(c *topov1.Component, cores, gibibytes uint64) *topov1.Component {
	c.Resources = &topov1.Resources{CpuMillis: cores * 1000, MemoryBytes: gibibytes << 30}
	return c
}

func sized(h *topov1.Host, cores, gibibytes uint64) *topov1.Host {
	h.Capacity = &topov1.Resources{CpuMillis: cores * 1000, MemoryBytes: gibibytes << 30}
	return h
}

var someLabels = rapid.SliceOfN(rapid.SampledFrom([]string{"web", "ssd"}), 0, 2)

func drawHosts(t *rapid.T, prefix string, least int) (map[string]*topov1.Host, map[string]int) {
	hosts, load := hostsOf(), map[string]int{}
	for i := range rapid.IntRange(least, 5).Draw(t, "hosts") {
		id := fmt.Sprint(prefix, i)
		hosts[id], load[id] = host(id, someLabels.Draw(t, "labels")...), rapid.IntRange(0, 3).Draw(t, "load")
	}
	return hosts, load
}

func drawTopology(t *rapid.T, kinds int) *privatepb.Topology {
	top := topologyOf("t", rapid.Uint32Range(1, 12).Draw(t, "workers"))
	for i := range rapid.IntRange(1, 5).Draw(t, "components") {
		name, tasks := fmt.Sprint("c", i), rapid.Uint32Range(1, 6).Draw(t, "tasks")
		c := free(name, tasks)
		switch rapid.IntRange(1, kinds).Draw(t, "kind") {
		case 2:
			c = onHost(name, tasks, someLabels.Draw(t, "wants")...)
		case 3:
			c = onEachHost(name, tasks, someLabels.Draw(t, "wants")...)
		}
		if from := rapid.IntRange(-1, i-1).Draw(t, "input"); from >= 0 {
			reading(c, fmt.Sprint("c", from), topov1.Grouping(rapid.Int32Range(1, 8).Draw(t, "grouping")))
		}
		top.Graph.Components = append(top.Graph.Components, c)
	}
	return top
}

func matching(hosts map[string]*topov1.Host, c *topov1.Component) (ids []string) {
	for _, id := range slices.Sorted(maps.Keys(hosts)) {
		merged := maps.Clone(hosts[id].GetLabels())
		maps.Copy(merged, c.GetPlacement().GetLabels())
		if maps.Equal(merged, hosts[id].GetLabels()) {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestEveryPlacementIsSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, load := drawHosts(t, "h", 1)
		top := drawTopology(t, 3)
		components := top.GetGraph().GetComponents()
		a, _, err := placed(top, hosts, load, nil)
		impossible := slices.ContainsFunc(components, func(c *topov1.Component) bool { return matching(hosts, c) == nil })
		if impossible != (err != nil) {
			t.Fatalf("impossible is %v, but the error is %v", impossible, err)
		}
		if impossible {
			return
		}

		total, busy, needed, homes := 0, map[uint32]bool{}, map[string]bool{}, map[string]bool{}
		for _, c := range components {
			got, allowed := taskHosts(a, c.GetName()), matching(hosts, c)
			if c.GetPlacement().GetEachHost() {
				want := slices.Sorted(slices.Values(slices.Repeat(allowed, int(c.GetTasks()))))
				if !slices.Equal(got, want) {
					t.Fatalf("%s is on %v, want %v", c.GetName(), got, want)
				}
			} else if len(got) != int(c.GetTasks()) {
				t.Fatalf("%s has %d tasks", c.GetName(), len(got))
			}
			for i, id := range got {
				if !slices.Contains(allowed, id) {
					t.Fatalf("%s is on %s, which does not match", c.GetName(), id)
				}
				total++
				busy[a.GetTasks()[c.GetName()].GetWorkers()[i]] = true
				if c.GetPlacement() != nil {
					needed[id] = true
				}
				if anyOneHost(c.GetPlacement()) {
					homes[id] = true
				}
			}
		}
		if want := max(min(int(top.GetWorkers()), total), len(needed)); len(a.GetHosts()) != want || len(busy) != want {
			t.Fatalf("%d workers, %d of them with tasks; want %d", len(a.GetHosts()), len(busy), want)
		}
		if len(homes) > 1 {
			t.Fatalf("the pinned components without labels are on %v", homes)
		}
		if again, _, _ := placed(top, hosts, load, nil); !proto.Equal(a, again) {
			t.Fatalf("the same input gave %v and %v", a, again)
		}
	})
}

// mustBeEven fails unless workers are spread evenly over the hosts, and each component and all tasks over the workers.
func mustBeEven(t *rapid.T, a *topov1.Assignment, hosts map[string]*topov1.Host) {
	uneven := func(counts []int) bool { return slices.Max(counts)-slices.Min(counts) > 1 }
	ids := slices.Sorted(maps.Keys(hosts))
	perHost, perWorker := make([]int, len(ids)), make([]int, len(a.GetHosts()))
	for _, id := range a.GetHosts() {
		perHost[slices.Index(ids, id)]++
	}
	for name, tasks := range a.GetTasks() {
		own := make([]int, len(a.GetHosts()))
		for _, w := range tasks.GetWorkers() {
			own[w]++
			perWorker[w]++
		}
		if uneven(own) {
			t.Fatalf("%s has %v tasks on its workers", name, own)
		}
	}
	if uneven(perHost) || uneven(perWorker) {
		t.Fatalf("workers by host %v, tasks by worker %v", perHost, perWorker)
	}
}

func TestFreeTasksAreSpreadEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, load := drawHosts(t, "h", 1)
		a, _, err := placed(drawTopology(t, 1), hosts, load, nil)
		if err != nil {
			t.Fatal(err)
		}
		mustBeEven(t, a, hosts)
	})
}

// Where all tasks are alike, whether they fit is a matter of counting, so the scheduler has no excuse.
func TestLikeTasksArePlacedIfAndOnlyIfTheyFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, load := drawHosts(t, "h", 1)
		top, slots := drawTopology(t, 1), 0
		for _, id := range slices.Sorted(maps.Keys(hosts)) {
			cores, memory := rapid.Uint64Range(0, 12).Draw(t, "cores"), rapid.Uint64Range(0, 18).Draw(t, "memory")
			sized(hosts[id], cores, memory)
			slots += int(min(cores/2, memory/3))
		}
		for _, c := range top.GetGraph().GetComponents() {
			slots -= int(needing(c, 2, 3).GetTasks())
		}
		if _, _, err := placed(top, hosts, load, nil); (err == nil) != (slots >= 0) {
			t.Fatalf("with %d places to spare, the error is %v", slots, err)
		}
	})
}

func TestNeighboursShareWorkers(t *testing.T) {
	const local, global = topov1.Grouping_GROUPING_LOCAL_OR_SHUFFLE, topov1.Grouping_GROUPING_GLOBAL
	for why, c := range map[string]struct {
		top      *privatepb.Topology
		hosts    int
		together [][2]string // the first's tasks are all in workers that have one of the second's
	}{
		"a chain is cut once": {topologyOf("t", 2, free("a", 1), reading(free("b", 1), "a", shuffle),
			reading(free("c", 1), "b", shuffle), reading(free("d", 1), "c", shuffle)), 2, [][2]string{{"a", "b"}, {"c", "d"}}},
		"local-or-shuffle stays local": {topologyOf("t", 4, free("a", 2), reading(free("b", 2), "a", local), free("c", 2),
			reading(free("d", 2), "c", local)), 4, [][2]string{{"a", "b"}, {"c", "d"}}},
		"a free task joins a pinned one": {topologyOf("t", 2, onHost("a", 1), reading(free("b", 1), "a", global),
			free("c", 1), free("d", 1)), 2, [][2]string{{"a", "b"}}},
		"pinned tasks meet within their host": {topologyOf("t", 2, onHost("a", 1), reading(onHost("b", 1), "a", shuffle),
			free("c", 1), free("d", 1)), 1, [][2]string{{"a", "b"}}},
	} {
		hosts := hostsOf()
		for i := range c.hosts {
			hosts[fmt.Sprint(i)] = host(fmt.Sprint(i))
		}
		a, _, err := placed(c.top, hosts, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, pair := range c.together {
			for _, w := range a.GetTasks()[pair[0]].GetWorkers() {
				if !slices.Contains(a.GetTasks()[pair[1]].GetWorkers(), w) {
					t.Errorf("%s: %s and %s are apart in %v", why, pair[0], pair[1], a.GetTasks())
				}
			}
		}
	}
}

func TestPinnedTasksStayWhateverElseChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, load := drawHosts(t, "old", 0)
		hosts["full"] = host("full", "web", "ssd")
		top := drawTopology(t, 3)
		before, pins, err := placed(top, hosts, load, nil)
		if err != nil {
			t.Fatal(err)
		}
		joined, load := drawHosts(t, "a-new", 0)
		maps.Copy(hosts, joined)
		top.Workers = rapid.Uint32Range(1, 12).Draw(t, "workers")
		after, _, err := placed(top, hosts, load, pins)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range top.GetGraph().GetComponents() {
			was, is := taskHosts(before, c.GetName()), taskHosts(after, c.GetName())
			if c.GetPlacement() != nil && !slices.Equal(was, is[:len(was)]) {
				t.Fatalf("%s was on %v and is on %v", c.GetName(), was, is)
			}
		}
	})
}

func TestResubmissions(t *testing.T) {
	hosts := hostsOf(host("a", "web"), host("b", "web"), host("c", "ssd"))
	var pins *privatepb.Pins
	for _, step := range []struct {
		why       string
		component *topov1.Component
		load      map[string]int
		want      string
	}{
		{"first", onHost("x", 2, "web"), map[string]int{"a": 1}, "b a"},
		{"fewer tasks", onHost("x", 1, "web"), map[string]int{"b": 9}, "b"},
		{"another component", onHost("y", 1), map[string]int{"a": 1, "b": 1}, "c"},
		{"the tasks come back", onHost("x", 2, "web"), nil, "b a"},
		{"other labels", onHost("x", 2, "ssd"), nil, "c c"},
	} {
		a, next, err := placed(topologyOf("t", 1, step.component), hosts, step.load, pins)
		if got := strings.Join(taskHosts(a, step.component.GetName()), " "); err != nil || got != step.want {
			t.Fatalf("%s: got %q, %v; want %q", step.why, got, err, step.want)
		}
		pins = next
	}
}

func TestReasons(t *testing.T) {
	binary := topologyOf("t", 1, free("x", 1))
	binary.Program = &topov1.Program{Binary: "b", Platform: "linux/arm64"}
	pinned := topologyOf("t", 1, onHost("x", 1, "web"))
	pins := &privatepb.Pins{Components: map[string]*privatepb.Pin{
		"x": {Placement: pinned.GetGraph().GetComponents()[0].GetPlacement(), Hosts: []string{"a"}},
	}}
	for _, c := range []struct {
		top   *privatepb.Topology
		hosts map[string]*topov1.Host
		pins  *privatepb.Pins
		want  string
	}{
		{binary, nil, nil, "no supervisor is running"},
		{binary, hostsOf(&topov1.Host{Id: "a", Platform: "linux/amd64"}), nil,
			"for linux/arm64 (a runs binaries for linux/amd64)"},
		{binary, hostsOf(host("a")), nil, "a is embedded"},
		{pinned, hostsOf(host("a")), nil, "component x: no host matches (a lacks the label web=yes)"},
		{pinned, hostsOf(host("b", "web")), pins, "stays on host a, where its files are, but that host is lost"},
		{pinned, hostsOf(host("a"), host("b", "web")), pins, "but that host lacks the label web=yes"},
		{topologyOf("t", 1, needing(free("x", 3), 2, 0)), hostsOf(sized(host("a"), 5, 1), sized(host("b"), 1, 1)), nil,
			"task 2 of component x: it needs 2 CPU on one host, and too little is left (a has 1 CPU, b has 1 CPU)"},
		{topologyOf("t", 1, needing(onHost("x", 2), 0, 3)), hostsOf(sized(host("a"), 5, 4)), nil,
			"component x: it needs 6.0 GiB on one host, and too little is left (a has 4.0 GiB)"},
		{topologyOf("t", 1, onEachHost("x", etcdstate.MaxTasks)), hostsOf(host("a"), host("b")), nil, "more than the 65536 tasks"},
	} {
		if _, _, err := placed(c.top, c.hosts, nil, c.pins); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
