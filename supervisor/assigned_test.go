package supervisor

import (
	"testing"

	"github.com/topo/topo/internal/cluster/etcdstate"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestATaskHasNoSuccessorInARevisionThatGainsOrLosesState(t *testing.T) {
	epoch := func(number uint64, checkpointed bool) *topov1.Assignment {
		return &topov1.Assignment{
			Epoch: number, Blueprint: &topov1.Blueprint{Graph: &topov1.Graph{Checkpointed: checkpointed}},
			Tasks: map[string]*topov1.TaskWorkers{"source": {Workers: []uint32{0, 0}}},
		}
	}
	for checkpointed, want := range map[[2]bool]uint32{{false, false}: 2, {true, true}: 2, {false, true}: 0, {true, false}: 0} {
		snap, present := etcdstate.NewSnapshot(), epoch(1, checkpointed[0])
		present.Retire, present.Next = new(topov1.Drain), epoch(2, checkpointed[1])
		snap.Assignments["t"] = present
		if got := successors(snap, workerID{topology: "t", epoch: 1})["source"]; got != want {
			t.Errorf("with state before and after %v, there are %d successors, want %d", checkpointed, got, want)
		}
	}
}
