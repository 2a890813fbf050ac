package view_test

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestAListCountsProblems(t *testing.T) {
	report := &topov1.WorkerReport{Problems: []*topov1.Problem{{Subject: "crash loop"}, {Subject: "worker 1"}}}
	list := view.NewList([]*topov1.TopologyStatus{{Name: "shop", Workers: []*topov1.WorkerStatus{{Report: report}}}})
	if got := strings.Join(strings.Fields(list.Table()), " "); !strings.Contains(got, "PROBLEMS AGE HEALTH shop active 0/1 0 2 ") {
		t.Errorf("got %q", got)
	}
}
