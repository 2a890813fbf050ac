package scheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestTopologiesGoToDifferentHostsAndStayPut(t *testing.T) {
	w := newWorld(t, hostsOf(), topologyOf("t", 1, free("x", 1)), topologyOf("u", 1, free("x", 1)))
	if why := w.step(0).Blocked["t"]; !strings.Contains(why, "no supervisor") {
		t.Errorf("blocked by %q", why)
	}
	w.Hosts = hostsOf(host("a"), host("b"))
	w.step(2)
	if w.Assignments["t"].GetHosts()[0] == w.Assignments["u"].GetHosts()[0] {
		t.Error("both went to one host")
	}
	w.Hosts["c"] = host("c")
	if plan := w.step(0); !plan.Wake.IsZero() {
		t.Errorf("a cluster at rest asks to be woken at %v", plan.Wake)
	}
}

// running returns a world in which t has one worker on each of a and b, and c is spare.
func running(t *testing.T, components ...*topov1.Component) *world {
	w := newWorld(t, hostsOf(host("a", "web"), host("b", "web")), topologyOf("t", 2, components...))
	w.settle()
	w.Hosts["c"] = host("c")
	return w
}

func upgrade(t *privatepb.Topology) { t.Revision++ }

func TestSwitchStagesThenDrainsThenTakesOver(t *testing.T) {
	w := running(t, free("x", 2))
	old := w.Assignments["t"]
	w.edit("t", upgrade)
	w.step(1)
	next := w.Assignments["t"].GetNext()
	w.notice("t", next, 0).Ready = true
	w.step(0)
	if w.Assignments["t"].GetRetire() != nil {
		t.Fatal("it drains before all of its successors stand by")
	}
	w.notice("t", next, 1).Ready = true
	w.step(1)
	w.notice("t", old, 0).End = &topov1.WorkerEnd{Drained: true}
	w.step(0)
	w.notice("t", old, 1).End = &topov1.WorkerEnd{Drained: true}
	w.step(1)
	if a := w.Assignments["t"]; a.GetEpoch() != next.GetEpoch() || a.GetBlueprint().GetRevision() != 2 ||
		a.GetNext() != nil || moves(old, a) != nil || w.Pins["t"].GetOrphans() != nil {
		t.Errorf("want revision 2 on the same hosts, and no orphans; got %v", a)
	}
}

func TestDrainThatCannotFinishIsNotWaitedFor(t *testing.T) {
	for why, fault := range map[string]func(*world){
		"worker 1 did not drain": func(w *world) { w.notice("t", w.Assignments["t"], 1).End = &topov1.WorkerEnd{} },
		"host b is lost": func(w *world) {
			delete(w.Hosts, "b")
			w.now = w.now.Add(DefaultFailoverAfter)
			w.tracker.Observe(w.Snapshot, w.now.Add(-DefaultFailoverAfter))
		},
	} {
		w := running(t, free("x", 2))
		w.edit("t", upgrade)
		w.step(1)
		w.obey()
		w.step(1)
		fault(w)
		if reason := w.step(1).Changes[0].Reason; !strings.Contains(reason, "without a whole drain, because "+why) {
			t.Errorf("%s: got %q", why, reason)
		}
	}
}

func TestFailedStagingRevertsTheBlueprint(t *testing.T) {
	for want, fault := range map[string]func(*world){
		"worker 1 on b did not start: exit status 1: no": func(w *world) {
			w.notice("t", w.Assignments["t"].GetNext(), 1).Failure = &topov1.WorkerExit{Status: "exit status 1", Error: "no"}
		},
		"worker 0 on a did not start: it was not ready within 3m0s": func(w *world) { w.now = w.step(0).Wake },
	} {
		w := running(t, free("x", 2))
		epoch := w.Assignments["t"].GetEpoch()
		w.edit("t", upgrade)
		w.step(1)
		fault(w)
		w.step(1)
		w.settle()
		a := w.Assignments["t"]
		if f := a.GetFailure(); f.GetError() != want || f.GetRevision() != 2 || a.GetEpoch() != epoch ||
			w.Topologies["t"].GetRevision() != 1 {
			t.Errorf("want %q and nothing else changed, got %v", want, a)
		}
	}
}

func TestARevertedRequestDisturbsNothing(t *testing.T) {
	w := running(t, free("x", 2))
	epoch := w.Assignments["t"].GetEpoch()
	w.edit("t", upgrade)
	w.step(1)
	w.edit("t", func(t *privatepb.Topology) { t.Revision = 1 })
	w.settle()
	w.rebalance("t", 2, nil)
	w.settle()
	if a := w.Assignments["t"]; a.GetEpoch() != epoch || a.GetNext() != nil || !wants(w.Topologies["t"], a) {
		t.Errorf("got %v", a)
	}
}

func TestLostHostIsReplacedAfterItsGrace(t *testing.T) {
	w := running(t, free("x", 4))
	old := w.Assignments["t"]
	delete(w.Hosts, "b")
	if wake := w.step(0).Wake; wake.Sub(w.now) != DefaultFailoverAfter {
		t.Fatalf("it wakes after %v", wake.Sub(w.now))
	}
	w.now = w.now.Add(DefaultFailoverAfter)
	c := w.step(1).Changes[0]
	if a := c.Assignment; !slices.Equal(a.GetHosts(), []string{"a", "c"}) || a.GetEpoch() <= old.GetEpoch() ||
		!slices.Equal(c.AbsentHosts, []string{"b"}) {
		t.Errorf("got %+v", c)
	}

	orphans := func() (hosts []string) {
		w.settle()
		for _, o := range w.Pins["t"].GetOrphans() {
			hosts = append(hosts, o.GetHost())
		}
		return hosts
	}
	if got := orphans(); !slices.Equal(got, []string{"b"}) {
		t.Errorf("the orphans are on %v", got)
	}
	w.Hosts["b"] = host("b")
	if got := orphans(); got != nil || w.Assignments["t"] != c.Assignment {
		t.Errorf("with the host back, the orphans are on %v and the assignment is %v", got, w.Assignments["t"])
	}
}

func TestADeadHostIsReplacedWithoutGrace(t *testing.T) {
	w := running(t, free("x", 4))
	w.tracker = NewHostTracker(w.now, DefaultFailoverAfter) // not even a new leader's caution holds it up
	w.tracker.MarkDead("b", 7)
	delete(w.Hosts, "b")
	if a := w.step(1).Changes[0].Assignment; slices.Contains(a.GetHosts(), "b") {
		t.Errorf("got %v", a)
	}
}

func TestAHostThatIsBackFromTheDeadHasItsGraceAgain(t *testing.T) {
	w := running(t, free("x", 4))
	w.tracker.MarkDead("b", 7)
	w.step(0) // it is listed under another lease
	delete(w.Hosts, "b")
	if wake := w.step(0).Wake; wake.Sub(w.now) != DefaultFailoverAfter {
		t.Errorf("it wakes after %v", wake.Sub(w.now))
	}
}

func TestNothingMovesWhileHostsReturnFromAnOutage(t *testing.T) {
	for why, outage := range map[string]func(*world){
		"of etcd, or of every nimbus": func(w *world) { w.tracker = NewHostTracker(w.now, DefaultFailoverAfter) },
		"of every host": func(w *world) {
			clear(w.Hosts)
			w.step(0)
			w.now = w.now.Add(time.Hour)
			w.step(0)
		},
	} {
		t.Run(why, func(t *testing.T) {
			w := running(t, free("x", 4))
			outage(w)
			w.Hosts = hostsOf(host("c"))
			for _, id := range []string{"a", "b"} {
				w.step(0)
				w.now = w.now.Add(rejoinTime/2 - time.Second)
				w.step(0)
				w.Hosts[id] = host(id)
			}
			w.now = w.now.Add(time.Hour)
			w.step(0)
		})
	}
}

func TestPinnedTasksWaitForTheirHost(t *testing.T) {
	w := running(t, onEachHost("in", 1, "web"), reading(free("work", 4), "in", shuffle))
	delete(w.Hosts, "b")
	w.settle()
	a := w.Assignments["t"]
	if !slices.Equal(taskHosts(a, "in"), []string{"a", "b"}) || slices.Contains(taskHosts(a, "work"), "b") {
		t.Errorf("want only the free tasks moved, got %v", a)
	}

	// Neither an upgrade nor a new host waits for it.
	w.edit("t", upgrade)
	w.Hosts["0"] = host("0", "web")
	w.settle()
	if a = w.Assignments["t"]; !wants(w.Topologies["t"], a) || !slices.Equal(taskHosts(a, "in"), []string{"a", "b", "0"}) {
		t.Errorf("got %v", a)
	}
	w.Cordons["b"] = &topov1.Cordon{}
	w.settle()
	if slices.Contains(w.Assignments["t"].GetHosts(), "b") {
		t.Errorf("a drained host keeps its tasks: %v", w.Assignments["t"])
	}
}

func TestALostHostTakesNoMoreThanItHad(t *testing.T) {
	w := newWorld(t, hostsOf(sized(host("a", "web"), 2, 0), sized(host("b"), 9, 0)), topologyOf("t", 1, needing(onHost("x", 1), 1, 0)))
	w.settle()
	home := w.Assignments["t"].GetHosts()[0]
	delete(w.Hosts, home)
	w.rebalance("t", 1, map[string]uint32{"x": 10})
	if why := w.settle().Blocked["t"]; !strings.Contains(why, "more of host "+home) || len(taskHosts(w.Assignments["t"], "x")) != 1 {
		t.Errorf("blocked by %q, with %v", why, w.Assignments["t"])
	}
}

func TestFailoverThatCouldOnlyDoHarmIsRefused(t *testing.T) {
	w := running(t, free("in", 2), reading(onHost("store", 1), "in", shuffle))
	old := w.Assignments["t"]
	delete(w.Hosts, taskHosts(old, "store")[0])
	if why := w.settle().Blocked["t"]; !strings.Contains(why, "without component store") || w.Assignments["t"] != old {
		t.Errorf("blocked by %q, with %v", why, w.Assignments["t"])
	}
}

func TestFailoverWaitsForRoom(t *testing.T) {
	w := newWorld(t, hostsOf(sized(host("a"), 2, 0), sized(host("b"), 2, 0)), topologyOf("t", 2, needing(free("x", 4), 1, 0)))
	w.settle()
	if err := CheckDrain(w.Snapshot, "b"); err == nil || !strings.Contains(err.Error(), "t cannot be placed without it") {
		t.Errorf("a drain is answered with %v", err)
	}
	delete(w.Hosts, "b")
	if why := w.settle().Blocked["t"]; !strings.Contains(why, "host b is lost, but its tasks cannot be placed") {
		t.Errorf("blocked by %q", why)
	}
	w.Hosts["c"], w.Hosts["d"] = sized(host("c"), 1, 0), sized(host("d"), 1, 0)
	w.settle()
	if !slices.Equal(w.Assignments["t"].GetHosts(), []string{"a", "c", "d"}) {
		t.Errorf("want a worker more than was asked for, got %v", w.Assignments["t"])
	}
}

func TestKillWaitsForWorkersButNotForEver(t *testing.T) {
	w := newWorld(t, hostsOf(host("a"), host("b"), host("c")), topologyOf("t", 3, free("x", 3)))
	w.settle()
	deadline := w.now.Add(time.Minute)
	w.Topologies["t"].Kill = NewDrain(w.now, time.Minute)
	w.notice("t", w.Assignments["t"], 0).End = &topov1.WorkerEnd{Drained: true}
	delete(w.Hosts, "b")

	for _, want := range []time.Time{deadline, deadline.Add(DrainGrace)} {
		if w.now = w.step(0).Wake; !w.now.Equal(want) {
			t.Fatalf("wakes at %v, want %v", w.now, want)
		}
	}
	w.step(1)
	ends := w.Kills["t"].GetWorkers()
	if !ends[0].GetDrained() || !strings.Contains(ends[1].GetDetail(), "is lost") ||
		!strings.Contains(ends[2].GetDetail(), "did not answer") || len(w.Pins["t"].GetOrphans()) != 2 {
		t.Errorf("got %v, and the orphans %v", ends, w.Pins["t"].GetOrphans())
	}
	w.now = w.now.Add(orphanForgotten)
	w.settle()
	if len(w.Kills) != 0 || len(w.Pins["t"].GetOrphans()) != 0 {
		t.Error("the outcome or the orphans are kept for ever")
	}
}

func TestKillOfUnplacedTopologyIsImmediate(t *testing.T) {
	w := newWorld(t, hostsOf(), topologyOf("t", 1, free("x", 1)))
	w.Topologies["t"].Kill = NewDrain(w.now, time.Hour)
	w.step(1)
	if w.Topologies["t"] != nil {
		t.Error("it is still there")
	}
}
