package view_test

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestAKillThatDidNotDrainNeverSaysThatNothingIsUnacked(t *testing.T) {
	for unacked, want := range map[uint64]string{0: "replays what was not acked", 7: "reported 7 unacked"} {
		outcome := &topov1.KillOutcome{Workers: []*topov1.WorkerEnd{{Unacked: unacked, Detail: "it was killed"}}}
		if got := view.NewKill("shop", outcome).Table(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAListCountsProblems(t *testing.T) {
	report := &topov1.WorkerReport{Problems: []*topov1.Problem{{Subject: "crash loop"}, {Subject: "worker 1"}}}
	list := view.NewList([]*topov1.TopologyStatus{{Name: "shop", Workers: []*topov1.WorkerStatus{{Report: report}}}})
	if got := strings.Join(strings.Fields(list.Table()), " "); !strings.Contains(got, "PROBLEMS AGE HEALTH shop active 0/1 0 2 ") {
		t.Errorf("got %q", got)
	}
}
