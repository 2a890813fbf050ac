package diagnosis

// What a running topology shows is tested in package topology. Here are the states that take a cluster, or bad luck.

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var now = time.Unix(1_000_000, 0)

func ago(seconds int64) *timestamppb.Timestamp {
	return &timestamppb.Timestamp{Seconds: now.Unix() - seconds}
}

// scene is a healthy topology with its spout on one worker, and its sink's two tasks on another.
type scene struct {
	*topov1.TopologyStatus
	in  *topov1.TaskReport
	out [2]*topov1.TaskReport
}

func newScene() scene {
	s := scene{in: &topov1.TaskReport{Component: "in", Recent: &topov1.TaskReport{Emitted: 500, Times: &topov1.Times{Idle: 5}}}}
	for i := range s.out {
		s.out[i] = &topov1.TaskReport{Component: "out", Index: uint32(i), Received: []uint64{1000},
			Recent: &topov1.TaskReport{Received: []uint64{250}, Acked: 250, Times: &topov1.Times{Idle: 4, Busy: 1}}}
	}
	s.TopologyStatus = &topov1.TopologyStatus{Graph: &topov1.Graph{Components: []*topov1.Component{
		{Name: "in"}, {Name: "out", Inputs: []*topov1.Input{{Component: "in", Stream: "default"}}},
	}}}
	for i, tasks := range [][]*topov1.TaskReport{{s.in}, s.out[:]} {
		s.Workers = append(s.Workers, &topov1.WorkerStatus{
			Index: uint32(i), Host: "h", State: topov1.WorkerState_WORKER_STATE_ALIVE, Fresh: true,
			Report: &topov1.WorkerReport{Phase: topov1.WorkerPhase_WORKER_PHASE_RUNNING, Tasks: tasks},
		})
	}
	return s
}

// spend has a task spend its time in one way, in the last 5 seconds and in the last 2 minutes.
func spend(t *topov1.TaskReport, times *topov1.Times) {
	t.Recent.Times = times
	t.Minutes = &topov1.TaskReport{Times: &topov1.Times{
		Busy: 24 * times.Busy, Idle: 24 * times.Idle, Blocked: 24 * times.Blocked, Full: 24 * times.Full,
	}}
}

func outage(subject string, seconds int64) []*topov1.Problem {
	return []*topov1.Problem{{Subject: subject, Error: "refused", Since: ago(seconds), Outage: true}}
}

func TestFindings(t *testing.T) {
	blocked := &topov1.Times{Blocked: 5}
	for want, change := range map[string]func(scene){
		"healthy: it keeps up with its sources, at 100 tuples per second; the busiest bolt is out, at 20%": func(scene) {},

		"lost_data: out may have lost 5 of its tuples with no anchor, when a stream between workers broke": func(s scene) {
			s.out[0].Counters, s.out[1].Counters = map[string]uint64{"unanchored_lost": 2}, map[string]uint64{"unanchored_lost": 3}
		},

		"unplaced: it has no workers: no host has room": func(s scene) {
			s.Workers, s.Problems = nil, []string{"no host has room"}
		},
		"worker_down: worker 1, on h, is down, and will be restarted: out of memory": func(s scene) {
			s.in.Recent.Times = blocked
			s.Workers[1] = &topov1.WorkerStatus{Index: 1, Host: "h", State: topov1.WorkerState_WORKER_STATE_RESTARTING,
				LastExit: &topov1.WorkerExit{Error: "out of memory"}}
		},
		"worker_down: worker 0, on h, does not answer": func(s scene) { s.Workers[0].Fresh = false },

		"sink_outage: out[1] is the bottleneck: 20% busy, retrying its start for 3 s: refused\n" +
			"starting: it is starting, and waits for worker 1": func(s scene) {
			s.out[1].Problems, s.Workers[1].Report.Phase = outage("start", 3), topov1.WorkerPhase_WORKER_PHASE_STARTING
		},
		"sink_outage: out is the bottleneck: 20% busy, retrying log_a, log_b for 10 min: refused": func(s scene) {
			s.out[0].Problems, s.out[1].Problems, s.in.Recent.Times = outage("log_b", 3), outage("log_a", 600), blocked
		},
		"source_outage: in has not reached its source for 40 s: refused": func(s scene) {
			s.in.Problems, s.in.Recent.Emitted = outage("brokers", 40), 0
		},
		"stalled_checkpoints: the checkpoint store has been failing for 7 s: refused": func(s scene) {
			s.Graph.Checkpointed = true
			s.Workers[0].Report.Problems = outage("checkpoint store", 7)
		},
		"blocked: in is held back 100% of the time, though no bolt is more than 20% busy": func(s scene) {
			spend(s.in, blocked)
		},
		"pending_limit: out[0] is at its limit of held inputs 100% of the time, with 9,000 held": func(s scene) {
			spend(s.in, blocked)
			s.out[0].Recent.Times, s.out[0].Pending = &topov1.Times{Full: 5}, 9000
		},
		"slow_bolt: out[0] has waited for its writes 100% of the time": func(s scene) {
			spend(s.in, blocked)
			s.out[0].Recent.Times = &topov1.Times{Full: 5}
			s.out[0].Histograms = map[string]*topov1.Histogram{metrics.WriteSeconds: {}}
		},
		"slow_source: in has read nothing for 60 s, though it is 7 behind": func(s scene) {
			s.in.Recent.Emitted, s.in.QuietSeconds, s.in.Gauges = 0, 60, map[string]float64{"lag": 7}
		},
		// Its lag is only what waits for the next checkpoint.
		"idle_source: in is idle: its source has had no records for 60 s": func(s scene) {
			s.in.Recent.Emitted, s.in.QuietSeconds, s.in.Gauges = 0, 60, map[string]float64{"lag": 7}
			s.Workers[0].Report.Checkpoints = &topov1.Checkpoints{Last: ago(100)}
		},
		"slow_source: in has read nothing for 8 s, though its source has 35,000 unread": func(s scene) {
			s.in.Recent.Emitted, s.in.QuietSeconds, s.in.Gauges = 0, 8, map[string]float64{"lag": 35000, "unread": 35000}
		},
		"slow_source: in is behind: it reads 100 records/s and nothing holds it back, but its source has 900 unread": func(s scene) {
			s.in.Gauges = map[string]float64{"lag": 1400, "unread": 900}
		},
		"healthy: it keeps up with its sources, at 200 tuples per second; the busiest bolt is out, at 20%": func(s scene) {
			s.in.Recent.Emitted, s.in.Gauges = 1000, map[string]float64{"lag": 1400, "unread": 50}
		},
		`slow_source: in has read nothing for 12 s, though its partition "p" is not caught up`: func(s scene) {
			s.in.Recent.Emitted, s.in.QuietSeconds = 0, 12
			s.in.EventTime = &topov1.EventTime{Holder: &topov1.EventTimeHolder{
				Reason: topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP, Partition: "p", SilentSeconds: 12,
			}}
		},
		"inactive: it is inactive: its spouts take no input": func(s scene) { s.Inactive, s.in.Recent.Emitted = true, 0 },
	} {
		s := newScene()
		change(s)
		Complete(s.TopologyStatus, now)
		var lines []string
		for _, f := range s.GetDiagnosis() {
			lines = append(lines, strings.TrimSuffix(Name(f.GetCause())+": "+f.GetText()+": "+f.GetError(), ": "))
		}
		if got := strings.Join(lines, "\n"); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestAnEdgeAddsUpItsTasks(t *testing.T) {
	s := newScene()
	Complete(s.TopologyStatus, now)
	if e := s.GetEdges(); len(e) != 1 || e[0].GetFrom() != "in" || e[0].GetTuples() != 2000 || e[0].GetRate() != 100 {
		t.Errorf("got %v", e)
	}
}

func TestAComponentThatIsSilentHasALoadWithNoFigures(t *testing.T) {
	for name, change := range map[string]func(*topov1.WorkerStatus){
		"dead":   func(w *topov1.WorkerStatus) { w.Report, w.Fresh = nil, false },
		"frozen": func(w *topov1.WorkerStatus) { w.Fresh = false },
	} {
		s := newScene()
		change(s.Workers[1])
		Complete(s.TopologyStatus, now)
		l := s.GetLoads()
		if len(l) != 2 || l[0].GetLoad().GetInRate() != 100 || l[1].GetName() != "out" || l[1].Load != nil || len(s.GetEdges()) > 0 {
			t.Errorf("%s: got the loads %v and the edges %v", name, l, s.GetEdges())
		}
	}
}
