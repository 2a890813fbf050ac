package scheduler

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestPinsAreRetiredOnceNothingNeedsThem(t *testing.T) {
	w := newWorld(t, hostsOf(host("a")), topologyOf("running", 1, free("x", 1)), topologyOf("killed", 1, free("x", 1)))
	w.settle()
	for i := range 3 * maxRetirements {
		w.Pins[fmt.Sprint("ci-", i)] = &privatepb.Pins{Hosts: []string{"a"}}
	}
	w.step(maxRetirements)
	w.Pins["hunted"] = &privatepb.Pins{Orphans: []*privatepb.Orphan{{Host: "lost", Since: NewDrain(w.now, 0).GetSince()}}}
	w.edit("killed", func(t *privatepb.Topology) { t.Kill = NewDrain(w.now, 0) })
	w.settle()
	if len(w.Pins) != 3 {
		t.Errorf("want the pins of running, killed and hunted; got %v", w.Pins)
	}
	w.now = w.now.Add(keepKillOutcomes)
	w.settle()
	if len(w.Pins) != 2 || w.Pins["killed"] != nil {
		t.Errorf("want the pins of running and hunted; got %v", w.Pins)
	}
}

func TestKeysThatAreDeletedByHandAreMadeUpFor(t *testing.T) {
	w := newWorld(t, hostsOf(host("a"), host("b")), topologyOf("t", 1, onHost("x", 1)), topologyOf("u", 1, free("x", 1)))
	w.settle()
	pins := w.Pins["t"]
	delete(w.Pins, "t")
	delete(w.Topologies, "u")
	w.step(2)
	if !proto.Equal(w.Pins["t"], pins) || w.Assignments["u"] != nil {
		t.Errorf("the pins are %v, and the assignments %v", w.Pins, w.Assignments)
	}
}

func TestAFrozenTopologyKeepsItsRoomWhileOthersFailOver(t *testing.T) {
	w := newWorld(t, hostsOf(sized(host("a"), 2, 0), sized(host("b"), 2, 0)),
		topologyOf("frozen", 2, needing(free("x", 2), 1, 0)), topologyOf("other", 2, free("x", 2)))
	w.settle()
	before := w.Assignments["frozen"]
	w.Unreadable["assignments/frozen"] = errors.New("it is damaged")
	delete(w.Hosts, "b")
	w.Topologies["large"] = topologyOf("large", 1, needing(free("x", 2), 1, 0))
	blocked := w.settle().Blocked
	if w.Assignments["frozen"] != before || !strings.Contains(blocked["frozen"], "assignments/frozen") ||
		!strings.Contains(blocked["large"], "too little is left") || len(w.Pins["other"].GetOrphans()) == 0 {
		t.Errorf("blocked: %v; assignments: %v", blocked, w.Assignments)
	}

	delete(w.Assignments, "frozen")
	w.edit("frozen", func(t *privatepb.Topology) { t.Kill = NewDrain(w.now, 0) })
	w.settle()
	if w.Topologies["frozen"] != nil || w.Assignments["large"] == nil {
		t.Errorf("after the kill: %v", w.Assignments)
	}
}

func TestNoReadableAssignmentStopsTheScheduler(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, few := rapid.SampledFrom([]string{"a", "b", "lost"}), rapid.Uint32Range(0, 2)
		components := rapid.Custom(func(t *rapid.T) []*topov1.Component {
			kind := rapid.SampledFrom([]func(string, uint32, ...string) *topov1.Component{
				onHost, onEachHost, func(name string, tasks uint32, _ ...string) *topov1.Component { return free(name, tasks) },
			})
			x, y := kind.Draw(t, "x")("x", 1+few.Draw(t, "tasks")), kind.Draw(t, "y")("y", 1+few.Draw(t, "tasks"))
			reading(y, rapid.SampledFrom([]string{"x", "y", "none"}).Draw(t, "input"), shuffle)
			return []*topov1.Component{x, y}[:few.Draw(t, "components")]
		})
		epoch := func(number uint64) *topov1.Assignment {
			a := &topov1.Assignment{
				Deployment: "d", Epoch: number, Hosts: rapid.SliceOfN(id, 1, 4).Draw(t, "hosts"), Tasks: map[string]*topov1.TaskWorkers{},
				Blueprint: etcdstate.BlueprintOf(topologyOf("t", few.Draw(t, "workers"), components.Draw(t, "graph")...)),
			}
			a.Blueprint.Rebalances = uint64(few.Draw(t, "rebalances"))
			for _, name := range []string{"x", "y", "z"} {
				workers := rapid.SliceOfN(rapid.Uint32Range(0, uint32(len(a.GetHosts())-1)), 1, 4)
				a.Tasks[name] = &topov1.TaskWorkers{Workers: workers.Draw(t, name)}
			}
			return a
		}
		a := epoch(1)
		if rapid.Bool().Draw(t, "staged") {
			a.Next = epoch(2)
		}
		if err := etcdstate.CheckAssignment(a); err != nil {
			t.Fatal(err)
		}
		w := newWorld(t, hostsOf(host("a"), host("b")), topologyOf("t", few.Draw(t, "wanted"), free("x", 2), onHost("y", 1)))
		w.Assignments["t"], w.Cordons[id.Draw(t, "closed")] = a, &topov1.Cordon{}
		_ = CheckDrain(w.Snapshot, "a") // it too must not panic
		w.settle()
	})
}
