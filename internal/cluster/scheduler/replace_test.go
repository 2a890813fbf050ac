package scheduler

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestASwitchKeepsTheCountOfEveryWorkerThatRanOutOfTime(t *testing.T) {
	w := running(t, free("x", 2))
	w.edit("t", upgrade)
	w.step(1)
	w.obey()
	w.step(1)
	old := w.Assignments["t"]
	w.now = Deadline(old.GetRetire())
	w.notice("t", old, 0).End = &topov1.WorkerEnd{Exact: true}
	w.step(0)
	w.notice("t", old, 1).End = &topov1.WorkerEnd{Exact: true, Unacked: 85}
	w.step(1)

	delete(w.Hosts, "b")
	w.settle()
	drains := w.Assignments["t"].GetIncompleteDrains()
	if len(drains) != 2 || drains[0].GetNextRevision() != 2 || drains[0].GetWorkers()[1].GetUnacked() != 85 {
		t.Errorf("after a failover, the assignment has %v", drains)
	}
}

func TestAFailoverRecordsTheSpoutsThatCannotReplay(t *testing.T) {
	w := running(t, free("x", 2))
	w.notice("t", w.Assignments["t"], 0).CannotReplay = []string{"x"}
	delete(w.Hosts, "b")
	w.settle()
	if sums := losses.Sums(w.Topologies["t"].GetRecord().GetLosses()); len(sums) != 1 || sums[0].Counter != metrics.UnackedUnknown {
		t.Errorf("the losses are %v", sums)
	}
}

func TestARefusedDrainDoesNotCallItsHostClosed(t *testing.T) {
	w := newWorld(t, hostsOf(host("a")), topologyOf("t", 1, free("x", 1)))
	w.settle()
	if err := CheckDrain(w.Snapshot, "a"); err == nil || !strings.Contains(err.Error(), "is the host to be drained") {
		t.Errorf("got %v", err)
	}
}

func TestAFailoverDuringAStagingGoesOnRecordAsAMissedDrain(t *testing.T) {
	w := running(t, free("x", 2))
	old := w.Assignments["t"]
	w.notice("t", old, 1).CannotReplay = []string{"x"}
	w.edit("t", upgrade)
	w.step(1)
	staged, lost := w.Assignments["t"].GetNext().GetEpoch(), old.GetHosts()[1]
	delete(w.Hosts, lost)
	w.settle()
	drains := w.Assignments["t"].GetIncompleteDrains()
	if len(drains) != 1 || drains[0].GetNextEpoch() < staged || len(drains[0].GetWorkers()) != 2 {
		t.Fatalf("the assignment has %v", drains)
	}
	if first := drains[0].GetWorkers()[0]; !first.GetCannotReplay() || first.GetDetail() != "host "+lost+" is lost" {
		t.Errorf("the first end is %v", first)
	}
}

func TestSeveralLostHostsAreNamedInThePlural(t *testing.T) {
	w := running(t, free("x", 2))
	clear(w.Hosts)
	if got := Next(w.Snapshot, w.now, nil).Blocked["t"]; !strings.HasPrefix(got, "hosts a, b are lost, but their tasks") {
		t.Errorf("got %q", got)
	}
}

func TestALostHostIsListedAfterItsWorkersHaveMoved(t *testing.T) {
	w := running(t, free("x", 2))
	delete(w.Hosts, "b")
	w.settle()
	nodes := Nodes(w.Snapshot)
	if len(nodes) < 2 || nodes[1].GetHost().GetId() != "b" || nodes[1].GetLive() || nodes[1].GetWorkers() != 0 {
		t.Errorf("got %v", nodes)
	}
}
