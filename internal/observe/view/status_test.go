package view

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestStatusOfTroubledTopology(t *testing.T) {
	const nasty = "\x1b]0;title\a"
	s := NewStatus(&topov1.TopologyStatus{
		Name:  "t",
		Graph: &topov1.Graph{Components: []*topov1.Component{{Name: "in"}}},
		Assignment: &topov1.Assignment{
			Hosts: []string{"a", "b"}, Tasks: map[string]*topov1.TaskWorkers{"in": {Workers: []uint32{0, 1}}},
		},
		Workers: []*topov1.WorkerStatus{
			{State: topov1.WorkerState_WORKER_STATE_ALIVE, Report: &topov1.WorkerReport{Tasks: []*topov1.TaskReport{{
				Component: "in", Emitted: 1<<53 + 1, LastError: nasty, LastErrorTime: timestamppb.Now(),
				Gauges:   map[string]float64{nasty: 1, "ratio": math.NaN()},
				Problems: []*topov1.Problem{{Subject: nasty, Error: nasty}},
			}}}},
			{Index: 1, State: topov1.WorkerState_WORKER_STATE_RESTARTING,
				LastExit: &topov1.WorkerExit{Status: "exit status 2", Output: nasty}},
		},
	})

	doc, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"emitted":9007199254740993`, `"acked":0`, `"reported":false`, `"problems":[]`} {
		if !strings.Contains(string(doc), want) {
			t.Errorf("%s is not in %s", want, doc)
		}
	}
	table := s.Table()
	for _, want := range []string{
		"worker 0 did not answer", "worker 1 is down", "Last output of worker 1", `\x1b]0;title\a=1`,
	} {
		if !strings.Contains(table, want) {
			t.Errorf("%s is not in:\n%s", want, table)
		}
	}
	if strings.ContainsAny(table, "\x1b\a") {
		t.Errorf("a control character reached the terminal: %q", table)
	}
}

func TestStatusShowsEventTimeAndItsHolder(t *testing.T) {
	s := NewStatus(&topov1.TopologyStatus{
		Graph: &topov1.Graph{Components: []*topov1.Component{{Name: "count"}, {Name: "untimed"}}},
		Loads: []*topov1.ComponentLoad{{Name: "count", EventTime: &topov1.EventTime{
			Time: &timestamppb.Timestamp{Seconds: 1767225600}, StillSeconds: 40,
			Holder: &topov1.EventTimeHolder{
				Component: "in", Task: 1, Partition: "p\x1b", Reason: topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP, SilentSeconds: 41,
			},
		}}},
	})
	doc, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	both := string(doc) + strings.Join(strings.Fields(s.Table()), " ")
	for _, want := range []string{
		`"event_time":{"time":"2026-01-01T00:00:00Z","still_seconds":40,`, `"reason":"not_caught_up"`, `"event_time":null`,
		`count 2026-01-01T00:00:00Z 40 s partition "p\x1b" of in[1], which has had no records for 41 s and is not caught up`,
	} {
		if !strings.Contains(both, want) {
			t.Errorf("%s is not in %s", want, both)
		}
	}
}

func TestStatusShowsReplaySpoutOnceItReports(t *testing.T) {
	st := &topov1.TopologyStatus{Workers: []*topov1.WorkerStatus{{}, {Index: 1, Host: "b"}}}
	if s := NewStatus(st); len(s.Components) != 0 {
		t.Errorf("got the components %+v", s.Components)
	}
	st.Workers[1].Report = &topov1.WorkerReport{Tasks: []*topov1.TaskReport{{
		Component: "(replay)", Index: 1, Emitted: 7, Problems: []*topov1.Problem{{Subject: "queue", Error: "unreadable"}},
	}}}
	s := NewStatus(st)
	if c := s.Components[0]; c.Emitted != 7 || len(c.Tasks) != 1 || c.Tasks[0].Host != "b" {
		t.Errorf("got %+v", c)
	}
	if len(s.Problems) != 1 || !strings.HasPrefix(s.Problems[0], "(replay)[1]") {
		t.Errorf("got the problems %q", s.Problems)
	}
}

func TestStackIsShownBelowItsProblem(t *testing.T) {
	stuck := &topov1.Problem{Subject: "stuck", Error: "no return\nmain.wait()\n\t/src/main.go:7\x1b\n", Since: timestamppb.Now()}
	table := NewStatus(&topov1.TopologyStatus{Workers: []*topov1.WorkerStatus{{
		Report: &topov1.WorkerReport{Problems: []*topov1.Problem{stuck}},
	}}}).Table()
	if want := ": stuck: no return\n      main.wait()\n          /src/main.go:7\\x1b\n"; !strings.HasSuffix(table, want) {
		t.Errorf("want %q at the end of:\n%s", want, table)
	}
}

func TestCrashLoopShowsItsOutputBetweenDeathsToo(t *testing.T) {
	for restarts, want := range map[uint32]bool{1: false, 3: true} {
		st := &topov1.TopologyStatus{Workers: []*topov1.WorkerStatus{{
			State: topov1.WorkerState_WORKER_STATE_ALIVE, Restarts: restarts, Fresh: true,
			Report:   &topov1.WorkerReport{Phase: topov1.WorkerPhase_WORKER_PHASE_RUNNING},
			LastExit: &topov1.WorkerExit{Time: timestamppb.Now(), Status: "signal: killed", Output: "out of cheese"},
		}}}
		diagnosis.Complete(st, time.Now())
		table := NewStatus(st).Table()
		if strings.Contains(table, "out of cheese") != want || strings.Contains(table, "running (crash loop)") != want ||
			strings.Contains(table, "Health: unhealthy: worker 0 has died 3 times") != want {
			t.Errorf("after %d restarts:\n%s", restarts, table)
		}
	}
}

func TestTopDoesNotShowASilentComponentAsIdle(t *testing.T) {
	table := Top{{Components: []Component{{Name: "quiet", Load: Load{Idle: 1}}, {Name: "silent"}}}}.Table(false)
	if quiet, silent, _ := strings.Cut(table, "silent"); !strings.Contains(quiet, "0%") || strings.Contains(silent, "%") {
		t.Errorf("got:\n%s", table)
	}
}
