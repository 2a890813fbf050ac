package control

import (
	"testing"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestAnUpgradeReportsOnlyAFailoverThatHappenedDuringIt(t *testing.T) {
	resp := &topov1.UpgradeResponse{Revision: 2, Changes: "new arguments", Epoch: 10}
	for epoch, want := range map[uint64]bool{10: false, 11: true} {
		failover := &topov1.IncompleteDrain{NextEpoch: epoch, Revision: 1, NextRevision: 1}
		if got := (Trial{Response: resp}).caused(failover); got != want {
			t.Errorf("the failover to epoch %d: got %t", epoch, got)
		}
	}
}
