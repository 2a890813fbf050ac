package scheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const full = "has a full disk"

func TestWorkLeavesAFullHostByADrainAndDoesNotComeBack(t *testing.T) {
	w := running(t, free("x", 4))
	before := w.Assignments["t"]
	w.Hosts["b"].Problem = full
	w.step(1)
	if a := w.Assignments["t"]; a.GetEpoch() != before.GetEpoch() || !strings.Contains(a.GetNext().GetReason(), "b "+full) {
		t.Fatalf("want a staged switch with its reason, got %v", a)
	}
	w.settle()
	if from := moves(before, w.Assignments["t"]); !slices.Equal(from, []string{"b", "b"}) {
		t.Errorf("tasks left %v", from)
	}
	w.Hosts["b"].Problem = ""
	w.step(0)
}

func TestDrainOnADiskThatHangsIsCutShort(t *testing.T) {
	w := running(t, free("x", 2))
	w.Hosts["b"].Problem = "has a disk that hangs"
	w.step(1)
	w.obey()
	w.step(1)
	w.now = w.now.Add(problemDrainTimeout)
	w.step(1)
	if hosts := w.Assignments["t"].GetHosts(); slices.Contains(hosts, "b") {
		t.Errorf("it runs on %v", hosts)
	}
}

func TestRunningWorkerStaysOnAFullHostIfItIsPinnedOrHasNowhereToGo(t *testing.T) {
	for name, c := range map[string]*topov1.Component{
		"nowhere": free("x", 2), "on a host": onHost("x", 2, "web"), "on each host": onEachHost("x", 1, "web"),
	} {
		w := running(t, c, reading(free("work", 2), "x", shuffle))
		w.Hosts["b"].Problem = full
		if name == "nowhere" {
			w.Hosts["a"].Problem, w.Hosts["c"].Problem = full, full
		}
		if why := w.step(0).Blocked["t"]; !strings.Contains(why, full) {
			t.Errorf("%s: the reason is %q", name, why)
		}
	}
}

func TestFullHostGetsNoNewWorkUntilItHasRoom(t *testing.T) {
	w := newWorld(t, hostsOf(host("a"), host("b")), topologyOf("t", 2, onEachHost("in", 1), onHost("one", 1), free("x", 4)))
	w.Hosts["a"].Problem = full
	w.settle()
	if hosts := w.Assignments["t"].GetHosts(); slices.Contains(hosts, "a") {
		t.Errorf("it runs on %v", hosts)
	}
	w.Hosts["b"].Problem = "has a read-only disk"
	_, err := Preview(w.Snapshot, topologyOf("u", 1, free("x", 1)), nil)
	if err == nil || !strings.Contains(err.Error(), "a "+full+", b has a read-only disk") {
		t.Errorf("got %v", err)
	}
	w.Hosts["a"].Problem, w.Hosts["b"].Problem = "", ""
	w.settle()
	if hosts := taskHosts(w.Assignments["t"], "in"); !slices.Equal(hosts, []string{"b", "a"}) {
		t.Errorf("its once-per-host tasks are on %v", hosts)
	}
}

func TestWorkerThatTheDiskKeepsFromStartingMovesAtOnce(t *testing.T) {
	for _, noFiles := range []bool{false, true} {
		w := running(t, onHost("in", 1), reading(free("work", 4), "in", shuffle))
		old := w.Assignments["t"]
		bad := taskHosts(old, "in")[0]
		w.Hosts[bad].Problem = full
		notice := w.notice("t", old, slices.Index(old.GetHosts(), bad))
		notice.DiskFailure, notice.NoFiles = true, noFiles
		w.step(1)
		a := w.Assignments["t"]
		if slices.Contains(taskHosts(a, "work"), bad) || (taskHosts(a, "in")[0] != bad) != noFiles {
			t.Fatalf("want the pinned task moved only if it has no files there (%v), got %v", noFiles, a)
		}
		if i := slices.Index(a.GetHosts(), bad); i >= 0 {
			w.notice("t", a, i).DiskFailure = true
		}
		w.step(0)
	}
}

func TestUpgradeGoesRoundAHostThatHasNoRoomForItsBinary(t *testing.T) {
	w := running(t, free("x", 2))
	w.edit("t", func(t *privatepb.Topology) { t.Revision, t.Program = 2, &topov1.Program{Binary: "large"} })
	w.step(1)
	w.Hosts["b"].NoRoomFor = []string{"large"}
	w.settle()
	if a := w.Assignments["t"]; a.GetBlueprint().GetRevision() != 2 || slices.Contains(a.GetHosts(), "b") {
		t.Errorf("got %v", a)
	}
	w.Topologies["small"] = topologyOf("small", 1, free("x", 1))
	w.settle()
	if hosts := w.Assignments["small"].GetHosts(); !slices.Equal(hosts, []string{"b"}) {
		t.Errorf("another program runs on %v, and not on the idle host", hosts)
	}
}
