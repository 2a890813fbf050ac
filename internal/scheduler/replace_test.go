package scheduler

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/losses"
	"github.com/topo/topo/internal/metrics"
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
	if len(drains) != 1 || drains[0].GetNextRevision() != 2 || drains[0].GetWorkers()[1].GetUnacked() != 85 {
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
