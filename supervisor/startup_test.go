package supervisor

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestWhenAStartCountsAsHung(t *testing.T) {
	const starting, standing = topov1.WorkerPhase_WORKER_PHASE_STARTING, topov1.WorkerPhase_WORKER_PHASE_STANDING_BY
	began := time.Unix(1e9, 0)
	report := func(phase topov1.WorkerPhase, subject string) *topov1.WorkerReport {
		problem := &topov1.Problem{Subject: subject, Error: "main.dial", Since: timestamppb.New(began.Add(35 * time.Second))}
		return &topov1.WorkerReport{Phase: phase, Address: "a:1", Tasks: []*topov1.TaskReport{{Problems: []*topov1.Problem{problem}}}}
	}
	for name, c := range map[string]struct {
		run  run
		want time.Duration // 0 for never
		says string
	}{
		"it has not attached":        {run{}, 30 * time.Second, "topology.Main"},
		"it was adopted":             {run{adopted: true}, 0, ""},
		"it does not listen":         {run{report: &topov1.WorkerReport{Phase: starting}}, 46 * time.Second, "not ready"},
		"a factory is stuck":         {run{report: report(starting, metrics.SubjectStuck)}, 50 * time.Second, "main.dial"},
		"it waits out an outage":     {run{report: report(starting, metrics.SubjectStart)}, time.Hour + 45*time.Second, "no report"},
		"it stands by":               {run{report: report(standing, "")}, 0, ""},
		"it ignores its release":     {run{report: report(standing, ""), released: true}, time.Hour + 45*time.Second, "no report"},
		"a task is stuck as it runs": {run{report: report(topov1.WorkerPhase_WORKER_PHASE_RUNNING, metrics.SubjectStuck)}, 0, ""},
	} {
		r := c.run
		r.alive, r.since, r.attachedAt, r.reportedAt = true, began, began.Add(time.Second), began.Add(time.Hour)
		h := r.expectedHang(firstStartLimit)
		if h.at.IsZero() != (c.want == 0) || c.want > 0 && h.at.Sub(began) != c.want || !strings.Contains(h.cause+h.stack, c.says) {
			t.Errorf("%s: got %+v, want it %v after %v", name, h, c.want, began)
		}
	}
}

func TestSlowStartGetsItsTimeAndKeepsIt(t *testing.T) {
	for _, took := range []time.Duration{time.Minute, time.Hour, 24 * time.Hour} {
		var timeouts uint32
		for timeouts < mostStartTimeouts && startLimit(timeouts) < took {
			timeouts++
		}
		if startLimit(timeoutsAfter(timeouts, took)) < took || timeoutsAfter(timeouts, time.Second) != 0 {
			t.Errorf("a start of %v has had %d timeouts", took, timeouts)
		}
	}
}
