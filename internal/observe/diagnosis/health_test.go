package diagnosis

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// private stands for what a topology's own code has written.
const private = "card 4111"

// onCluster returns a healthy scene that has run on a cluster for an hour.
func onCluster() scene {
	s := newScene()
	s.Name, s.Deployment, s.Submitted = "shop", "d", ago(3600)
	s.Assignment = &topov1.Assignment{Epoch: 3, Since: ago(3600), Blueprint: &topov1.Blueprint{Revision: 1}}
	for _, w := range s.Workers {
		w.Report.Started = ago(3600)
	}
	return s
}

func (s scene) died(worker int, status, output string, secondsAgo ...int64) {
	w := s.Workers[worker]
	for _, seconds := range secondsAgo {
		w.LastExit = &topov1.WorkerExit{Time: ago(seconds), Status: status, Output: output}
		w.Exits, w.Restarts, w.Report.Started = append(w.Exits, w.LastExit), w.Restarts+1, ago(seconds)
	}
}

func (s scene) takeDown(worker int, state topov1.WorkerState) {
	w := s.Workers[worker]
	w.State, w.Report, w.Fresh = state, nil, false
	s.Workers[1-worker].Report.Problems = []*topov1.Problem{{Subject: fmt.Sprint("worker ", worker), Since: ago(1), Error: private}}
}

func (s scene) checkpoints(c *topov1.Checkpoints) {
	c.Completed, s.Graph.Checkpointed, s.Workers[0].Report.Checkpoints, s.in.NotCheckpointed = 9, true, c, new(uint64(700))
}

func (s scene) saturate() {
	spend(s.in, &topov1.Times{Blocked: 5})
	for _, t := range s.out {
		spend(t, &topov1.Times{Busy: 5})
	}
}

// burst saturates the sink in the last seconds alone.
func (s scene) burst() {
	s.saturate()
	s.in.Minutes, s.out[0].Minutes, s.out[1].Minutes = nil, nil, nil
}

// unread gives the spout a backlog, and what that has gained in the last seconds and minutes.
func (s scene) unread(amount, recent, minutes float64) {
	s.in.Times, s.in.Gauges, s.in.Recent.Gauges = &topov1.Times{Idle: 3600}, map[string]float64{"unread": amount}, map[string]float64{"unread": recent}
	s.in.Minutes = &topov1.TaskReport{Emitted: 12000, Times: &topov1.Times{Idle: 120}, Gauges: map[string]float64{"unread": minutes}}
}

func restores(secondsAgo ...int64) (all []*topov1.Restore) {
	for _, seconds := range secondsAgo {
		all = append(all, &topov1.Restore{Time: ago(seconds), Error: private})
	}
	return all
}

var undone = &topov1.Release{
	Current: 1, Undone: &topov1.Revision{Number: 2, Detail: private, Output: private}, Summary: "the upgrade to revision 2 failed",
}

// upgraded has revision 2 accepted so long ago.
func upgraded(seconds int64) func(scene) {
	return func(s scene) {
		s.Release = &topov1.Release{Current: 2, Newest: &topov1.Revision{Number: 2, Created: ago(seconds + 30), Judged: ago(seconds)}}
	}
}

// hung has worker 1 killed for hanging at its start, and started again.
func (s scene) hung(secondsAgo ...int64) {
	s.died(1, "hung at its start", "", secondsAgo...)
	for i, exit := range s.Workers[1].Exits {
		exit.StartTimeout, exit.Error = true, "it did not reach topology.Main within "+[]string{"30s", "1m30s", "4m30s"}[i]
	}
	s.takeDown(1, topov1.WorkerState_WORKER_STATE_ALIVE)
}

// hang has a spout's task read nothing for so long, while its backlog grows.
func hang(t *topov1.TaskReport, gauge string, perSecond, seconds float64) {
	t.QuietSeconds, t.Gauges = seconds, map[string]float64{gauge: perSecond * seconds}
	t.Recent = &topov1.TaskReport{Times: &topov1.Times{Idle: 5}, Gauges: map[string]float64{gauge: perSecond * 5}}
	t.Minutes = &topov1.TaskReport{Times: &topov1.Times{Idle: 120}, Gauges: map[string]float64{gauge: perSecond * min(seconds, 120)}}
}

// stallEventTime has the sink's windows wait for so long for a spout that is not being read.
func stallEventTime(seconds float64) func(scene) {
	return func(s scene) {
		s.in.EventTime = &topov1.EventTime{Holder: &topov1.EventTimeHolder{Reason: topov1.HoldReason_HOLD_REASON_INTERRUPTED, HoldingSeconds: seconds}}
		s.out[0].EventTime = &topov1.EventTime{HasTimers: true, StillSeconds: seconds}
	}
}

// verdicts has changes to a healthy scene, and the start of the verdict on each.
var verdicts = map[string]struct {
	change func(scene)
	want   string
}{
	"nothing": {func(scene) {}, "healthy healthy"},

	"a planned restart, while it lasts": {func(s scene) {
		s.died(1, "exit status 0", "", 1)
		s.takeDown(1, topov1.WorkerState_WORKER_STATE_RESTARTING)
	}, "progressing worker_down: worker 1, on h, is down"},
	"a planned restart, as the workers meet": {func(s scene) {
		s.died(1, "signal: killed", "", 2)
		s.Workers[0].Report.Problems = []*topov1.Problem{{Subject: "worker 1", Since: ago(20)}}
		s.in.Recent.Failures = map[string]uint64{"lost": 40}
	}, "progressing"},
	"a planned restart, afterwards": {func(s scene) { s.died(1, "signal: killed", "", 12) }, "healthy"},
	"a planned restart each hour":   {func(s scene) { s.died(1, "exit status 0", "", 7300, 3700, 20) }, "healthy"},
	"a crash":                       {func(s scene) { s.died(1, "exit status 2", private, 5) }, "degraded worker_down: worker 1 has died once, 5 s ago"},
	"a crash some time ago":         {func(s scene) { s.died(1, "exit status 2", "", 70) }, "healthy"},
	"a loop": {func(s scene) { s.died(1, "exit status 3", "panic: "+private, 30, 22, 14, 6) },
		"unhealthy crash_loop: worker 1 has died 4 times in 30 s, the last 6 s ago (exit status 3)"},
	"a loop of clean exits":    {func(s scene) { s.died(1, "exit status 0", "", 22, 14, 6) }, "unhealthy crash_loop"},
	"a loop that has ended":    {func(s scene) { s.died(1, "exit status 3", "", 7000, 94, 86, 78, 70) }, "healthy"},
	"a slow leak of memory":    {func(s scene) { s.died(1, "signal: killed", "", 4800, 3000, 1200) }, "degraded crash_loop"},
	"a loop, by its last exit": {func(s scene) { s.died(1, "exit status 3", "", 22, 14, 6); s.Workers[1].Exits = nil }, "unhealthy crash_loop"},
	"a search for a record": {func(s scene) {
		s.Workers[1].Report.Problems = []*topov1.Problem{{Subject: "crash loop", Since: ago(3), Error: private}}
	}, "degraded crash_loop: worker 1 has died repeatedly"},

	"a hang at the start":                   {func(s scene) { s.hung(47) }, "unhealthy worker_down: worker 1, on h, has not started: it hung"},
	"two hangs":                             {func(s scene) { s.hung(100, 10) }, "unhealthy crash_loop: worker 1 has died 2 times in 100 s"},
	"a hang long ago, and no start since":   {func(s scene) { s.hung(2000) }, "unhealthy worker_down"},
	"a hang long ago, and a new supervisor": {func(s scene) { s.hung(2000); s.Workers[1].Adopted = true }, "progressing starting"},
	"deaths of two causes": {func(s scene) { s.died(1, "exit status 2", "", 20); s.died(1, "exit status 3", "", 10) },
		"unhealthy crash_loop: worker 1 has died 2 times, 1 of them of this cause, most recently 10 s ago (exit status 3)"},

	"a frozen worker":     {func(s scene) { s.Workers[1].Fresh = false }, "unhealthy worker_down: worker 1, on h, does not answer"},
	"a silent supervisor": {func(s scene) { s.takeDown(1, topov1.WorkerState_WORKER_STATE_UNSPECIFIED) }, "unhealthy worker_down"},
	"a lost supervisor":   {func(s scene) { s.takeDown(1, topov1.WorkerState_WORKER_STATE_LOST) }, "unhealthy worker_down"},
	"a start that waits for the checkpoint store": {func(s scene) {
		s.Graph.Checkpointed, s.Assignment.Since = true, ago(20)
		for _, w := range s.Workers {
			w.Report.Phase = topov1.WorkerPhase_WORKER_PHASE_STARTING
		}
		s.Workers[0].Report.Problems = outage("checkpoint store", 7)
	}, "unhealthy stalled_checkpoints"},
	"a start": {func(s scene) {
		s.takeDown(1, topov1.WorkerState_WORKER_STATE_PREPARING)
		s.Assignment.Since = ago(20)
	}, "progressing starting"},
	"a start that never ends": {func(s scene) { s.takeDown(1, topov1.WorkerState_WORKER_STATE_PREPARING) }, "unhealthy worker_down"},
	"a cut network": {func(s scene) {
		s.Workers[0].Report.Problems = []*topov1.Problem{{Subject: "worker 1", Since: ago(20), Error: private}}
	},
		"unhealthy problem: worker 0 has not reached worker 1 for 20 s"},
	"a replay that cannot read its letters": {func(s scene) {
		r := s.Workers[0].Report
		r.Tasks = append(r.Tasks, &topov1.TaskReport{Component: "(replay)", Problems: []*topov1.Problem{{Subject: "queue", Since: ago(5)}}})
	}, "degraded problem"},
	"a full store of dead letters": {func(s scene) {
		s.out[0].Problems = []*topov1.Problem{{Subject: "dead letters", Since: ago(5), Error: private}}
	}, "unhealthy problem"},

	"just submitted": {func(s scene) { s.Workers, s.Submitted = nil, ago(1) }, "progressing starting"},
	"no leader":      {func(s scene) { s.Workers = nil }, "unhealthy unplaced"},
	"no room":        {func(s scene) { s.Workers, s.Submitted, s.Problems = nil, ago(1), []string{"no room"} }, "unhealthy unplaced"},
	"a bad key":      {func(s scene) { s.Problems = []string{"a key cannot be read"} }, "degraded cluster_problem: a key cannot be read"},
	"a full host": {func(s scene) { s.TroubledHosts = map[string]*topov1.Host{"h": {Problem: "has a full disk"}} },
		"degraded cluster_problem: its host h has a full disk"},
	"a rebalance": {func(s scene) {
		s.Assignment.Next, s.Assignment.Retire = &topov1.Assignment{Reason: "it was rebalanced"}, &topov1.Drain{}
		s.takeDown(0, topov1.WorkerState_WORKER_STATE_STOPPED)
	}, "progressing switching"},
	"a kill":      {func(s scene) { s.Killing = true; s.takeDown(0, topov1.WorkerState_WORKER_STATE_STOPPED) }, "progressing stopping"},
	"deactivated": {func(s scene) { s.Inactive = true; s.saturate(); s.unread(1e6, 500, 12000) }, "inactive inactive"},

	"a trial": {func(s scene) {
		s.Release = &topov1.Release{Newest: &topov1.Revision{Number: 2}, Trial: &topov1.Trial{}}
	},
		"progressing on_trial: revision 2 is on trial"},
	"a trial that goes badly": {func(s scene) { s.Release = &topov1.Release{Trial: &topov1.Trial{Fault: private}} }, "degraded on_trial"},
	"an undone upgrade":       {func(s scene) { s.Release = undone }, "degraded upgrade_undone: the upgrade to revision 2 failed"},
	"a rollback that has failed too": {func(s scene) {
		s.Release = &topov1.Release{Current: 3, Undone: &topov1.Revision{Number: 3}, Summary: "revision 3 failed when input came, and runs on"}
	}, "degraded upgrade_undone: revision 3 failed when input came, and runs on"},
	"an undone upgrade, acknowledged": {func(s scene) {
		s.Release, s.Record = undone, &topov1.HealthRecord{AcknowledgedRevision: 2}
		s.Assignment.Failure = &topov1.StagingFailure{Epoch: 4, Revision: 2}
	}, "healthy"},
	"a failed rebalance": {func(s scene) {
		s.Assignment.Failure = &topov1.StagingFailure{Epoch: 4, Revision: 1, Rebalances: 1, Time: ago(9), Error: private}
	}, "degraded switch_failed: a rebalance was given up 9 s ago"},
	"a failed rebalance, acknowledged": {func(s scene) {
		s.Assignment.Failure, s.Record = &topov1.StagingFailure{Epoch: 4, Revision: 1}, &topov1.HealthRecord{AcknowledgedStaging: 4}
	}, "healthy"},

	"a loss": {func(s scene) { s.in.Counters = map[string]uint64{"lost_records": 40} }, "unhealthy lost_data: in has lost 40 of its records"},
	"a loss on record": {func(s scene) {
		s.Record = &topov1.HealthRecord{Losses: []*topov1.Loss{{Component: "gone", Counter: "lost_bytes", Count: 70, Acknowledged: 20}}}
	}, "unhealthy lost_data: gone has lost 50 bytes"},
	"a loss that a running worker still counts, acknowledged": {func(s scene) {
		s.in.Counters = map[string]uint64{"lost_records": 40}
		s.Record = &topov1.HealthRecord{Losses: []*topov1.Loss{
			{Component: "in", Counter: "lost_records", FirstProcess: ago(3600), Count: 40, Acknowledged: 40},
		}}
	}, "healthy"},

	"a long interval": {func(s scene) { s.checkpoints(&topov1.Checkpoints{Last: ago(3000), IntervalSeconds: 3600}) }, "healthy"},
	"a stalled checkpoint": {func(s scene) { s.checkpoints(&topov1.Checkpoints{Last: ago(95), RunningSeconds: 90, WaitsFor: "out"}) },
		"unhealthy stalled_checkpoints: a checkpoint has waited 90 s for out"},
	"a checkpoint whose store is slow": {func(s scene) {
		s.checkpoints(&topov1.Checkpoints{Last: ago(45), RunningSeconds: 40, WaitsFor: "out"})
		s.Workers[0].Report.Problems = []*topov1.Problem{{Subject: "slow checkpoint store", Since: ago(30), Error: private}}
	}, "degraded stalled_checkpoints: a checkpoint has waited 40 s for its store"},
	"a restore of a worker that does not give its interval": {func(s scene) {
		s.checkpoints(&topov1.Checkpoints{Last: ago(200), Restores: 1})
		s.Workers[0].Report.Problems = []*topov1.Problem{{Subject: "restore", Since: ago(100), Error: private}}
	}, "healthy"},
	"a restore that never ends": {func(s scene) {
		s.checkpoints(&topov1.Checkpoints{Last: ago(200), Restores: 1, IntervalSeconds: 600})
		s.Workers[0].Report.Problems = []*topov1.Problem{{Subject: "restore", Since: ago(100), Error: private}}
	}, "unhealthy stalled_checkpoints"},
	"a restore loop": {func(s scene) { s.checkpoints(&topov1.Checkpoints{LastRestores: restores(45, 25, 5)}) },
		"unhealthy restore_loop: it is restored from a checkpoint about every 20 s"},
	"the restores of one lost worker": {func(s scene) { s.checkpoints(&topov1.Checkpoints{LastRestores: restores(12, 11, 10)}) }, "healthy"},
	"the restores of planned restarts": {func(s scene) {
		s.checkpoints(&topov1.Checkpoints{LastRestores: restores(45, 25, 15)})
		s.died(1, "exit status 0", "", 46, 16)
	}, "healthy"},

	"a blocked call":                  {func(s scene) { s.out[1].CallSeconds = 6 }, "unhealthy stuck: out[1] is stuck"},
	"a blocked call after an upgrade": {func(s scene) { s.out[1].CallSeconds = 6; upgraded(60)(s) }, "unhealthy stuck"},
	"a blocked Next":                  {func(s scene) { s.in.Recent.Emitted, s.in.QuietSeconds = 0, 40; s.unread(900, 0, 0) }, "unhealthy slow_source"},
	"a blocked Next, as the backlog grows": {func(s scene) { hang(s.in, "unread", 20, 31) },
		"unhealthy slow_source: in has read nothing for 31 s, though its source has 620 unread"},
	"a blocked Next, by bytes":     {func(s scene) { hang(s.in, "unread_bytes", 1e6, 31) }, "unhealthy slow_source"},
	"a blocked Next, by the lag":   {func(s scene) { hang(s.in, "lag", 20, 31) }, "unhealthy slow_source"},
	"a Next that has just blocked": {func(s scene) { hang(s.in, "unread", 20, 20) }, "degraded falling_behind"},
	"a blocked Next in one task": {func(s scene) {
		other := &topov1.TaskReport{Component: "in", Index: 1}
		hang(other, "unread", 1, 31)
		s.Workers[0].Report.Tasks = append(s.Workers[0].Report.Tasks, other)
	}, "unhealthy slow_source: in[1] has read nothing for 31 s, though its source has 31 unread"},
	"a spout that is long held back": {func(s scene) { hang(s.in, "unread", 20, 60); s.saturate() }, "degraded slow_bolt"},
	"a record that has just come":    {func(s scene) { s.in.Recent.Emitted, s.in.QuietSeconds = 0, 600; s.unread(1, 1, 1) }, "progressing"},
	"a burst at the source":          {func(s scene) { s.unread(900, 900, 900) }, "progressing slow_source: for the moment"},
	"every value is a dead letter": {func(s scene) {
		s.out[0].Streak, s.out[0].LastError = &topov1.Streak{DeadLettered: 4, Seconds: 200}, private
	}, "unhealthy failing: every value fails in out (4 dead-lettered, and no success)"},
	"every value is a dead letter, by the counts alone": {func(s scene) { s.out[0].DeadLettered = 4 }, "unhealthy failing: every value fails"},
	"every value is dropped":                            {func(s scene) { s.out[0].Streak = &topov1.Streak{Dropped: 50, Seconds: 200} }, "degraded failing: out drops every value"},
	"one task has had a few bad values": {func(s scene) {
		s.out[0].Streak, s.out[0].SinceSuccessSeconds, s.out[1].Acked = &topov1.Streak{DeadLettered: 4, Seconds: 200}, 210, 9
	}, "healthy"},
	"dead letters fail again in a replay": {func(s scene) {
		t := s.out[1]
		t.Recent.Acked, t.Recent.Failures, t.Recent.ReplayFailures = 0, map[string]uint64{"permanent": 40, "error": 2}, 42
		t.LastError, t.LastErrorTime = private, ago(1)
	}, "healthy"},
	"some values fail": {func(s scene) { s.out[1].Recent.Failures, s.out[1].LastError = map[string]uint64{"error": 3}, private }, "degraded failing"},

	"a busy bolt that keeps up":        {func(s scene) { s.out[0].Recent.Times = &topov1.Times{Busy: 9, Idle: 1} }, "healthy slow_bolt"},
	"a slow bolt":                      {scene.saturate, "degraded slow_bolt"},
	"a bolt that has just turned slow": {scene.burst, "progressing slow_bolt: for the moment, out is the bottleneck"},
	"a bolt that is slow on trial":     {func(s scene) { s.burst(); s.Release = &topov1.Release{Trial: &topov1.Trial{}} }, "degraded slow_bolt"},
	"a bolt at its limit":              {func(s scene) { spend(s.out[0], &topov1.Times{Full: 5}) }, "degraded pending_limit"},
	"a spout at its limit":             {func(s scene) { spend(s.in, &topov1.Times{Full: 5}) }, "degraded pending_limit"},
	"just after an outage": {func(s scene) { s.saturate(); s.out[0].LastOutage = &topov1.Outage{Ended: ago(30), Seconds: 40} },
		"progressing catching_up: it is catching up after an outage of 40 s in out"},
	"long after an outage":   {func(s scene) { s.saturate(); s.out[0].LastOutage = &topov1.Outage{Ended: ago(600), Seconds: 40} }, "degraded slow_bolt"},
	"a start with a backlog": {func(s scene) { s.saturate(); s.unread(6000, 0, 0); s.in.Times.Idle, s.in.Minutes = 8, nil }, "progressing"},
	"a backlog that shrinks": {func(s scene) { s.saturate(); s.unread(6000, -250, -6000) },
		"progressing catching_up: it is catching up: in is 6,000 records behind, and needs about 2 min"},
	"a backlog that shrinks after it grew in an outage": {func(s scene) {
		s.saturate()
		s.unread(6000, -250, 6000)
		s.out[0].LastOutage = &topov1.Outage{Ended: ago(30), Seconds: 60}
	}, "progressing catching_up"},
	"a backlog that grows after an outage": {func(s scene) {
		s.saturate()
		s.unread(6000, 250, 6000)
		s.out[0].LastOutage = &topov1.Outage{Ended: ago(30), Seconds: 60}
	}, "degraded slow_bolt"},
	"a partition that lags more and more, in bursts": {func(s scene) { s.unread(9000, -100, 2400); s.in.FurthestBehind = "orders/3" },
		`degraded falling_behind: in is falling behind: its backlog has grown by 2,400 records in 2 min, to 9,000, and partition "orders/3"`},
}

func TestVerdicts(t *testing.T) {
	for name, c := range verdicts {
		s := onCluster()
		c.change(s)
		record := proto.CloneOf(s.Record)
		shared := s.Record
		Complete(s.TopologyStatus, now)
		h := s.GetHealth()
		if got := StateName(h.GetState()) + " " + Name(h.GetCause()) + ": " + h.GetText(); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if !proto.Equal(shared, record) {
			t.Errorf("%s: the record, which belongs to the cluster's snapshot, was changed", name)
		}
		for _, f := range s.GetDiagnosis() {
			if strings.Contains(f.GetText()+f.GetAdvice()+s.GetCheckpoints().GetStalled(), private) {
				t.Errorf("%s: a reader would see a tuple in %v", name, f)
			}
		}
	}
}

func TestACrashLoopIsNeverHealthyAndItsRowAgrees(t *testing.T) {
	for _, apart := range []int64{1, 8, 45, 280} {
		for since := range apart + 1 {
			s := onCluster()
			s.died(0, "exit status 2", "", since+apart, since)
			Complete(s.TopologyStatus, now)
			if row := s.Workers[0].GetHealth(); s.GetHealth().GetState() != unhealthy || row.GetState() != unhealthy || row.GetText() != "crash loop" {
				t.Fatalf("%d s after the second death, %d s from the first: got %v and the row %v", since, apart, s.GetHealth(), row)
			}
		}
	}
}

func TestAFrozenWorkerDoesNotCountAsRunning(t *testing.T) {
	s := onCluster()
	s.Workers[1].Fresh = false
	Complete(s.TopologyStatus, now)
	if row := s.Workers[1].GetHealth(); row.GetText() != "not answering" || row.GetState() != unhealthy || s.GetHealth().GetWorkersRunning() != 1 {
		t.Errorf("got %v and the row %v", s.GetHealth(), row)
	}
}

func TestCausesOfDeathStayApart(t *testing.T) {
	s := onCluster()
	s.died(1, "exit status 2", "panic: no such shelf\n", 20)
	s.died(0, "exit status 2", "panic: bad order 17\n", 12)
	s.died(0, "exit status 2", "panic: bad order 31\n", 4)
	Complete(s.TopologyStatus, now)
	var got []string
	for _, f := range s.GetDiagnosis() {
		got = append(got, fmt.Sprint(f.GetWorkers(), " ", f.GetOutput()))
	}
	if want := "[0] panic: bad order 31\n[1] panic: no such shelf\n"; strings.Join(got, "") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// adviceIn returns the advice on a scene.
func adviceIn(changes ...func(scene)) (advice string) {
	s := onCluster()
	for _, change := range changes {
		change(s)
	}
	Complete(s.TopologyStatus, now)
	for _, f := range s.GetDiagnosis() {
		advice += f.GetAdvice() + "\n"
	}
	return advice
}

func standalone(s scene) {
	s.Deployment, s.Release, s.Assignment, s.Inactive = "", nil, nil, false
}

func configured(s scene) {
	s.Graph.Components[0].Configuration = &topov1.Configuration{}
	s.Graph.Components[1].Configuration = &topov1.Configuration{Keys: map[string]string{"Tasks": "`threads` in shop.yaml"}}
}

// The manual's own test has each line of its examples parsed by the real command line.
func TestAdviceIsWhatItsReaderCanDo(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cluster/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	command, code := regexp.MustCompile("`(topo [^`]*)`"), regexp.MustCompile(`Max[A-Z]|topology\.|in the program|In the program`)
	for name, c := range verdicts {
		for _, m := range command.FindAllStringSubmatch(adviceIn(c.change), -1) {
			if line := strings.Replace(m[1], "--worker 0", "--worker 1", 1); !strings.Contains(string(manual), "\n"+line+"\n") {
				t.Errorf("%s: the manual has no line %q", name, line)
			}
		}
		if advice := adviceIn(c.change, configured); code.MatchString(advice) {
			t.Errorf("%s: whoever runs a configured program cannot follow %q", name, advice)
		}
		s := onCluster()
		c.change(s)
		if len(s.Workers) == 0 || s.Workers[1].Report == nil { // which takes a cluster
			continue
		}
		if advice := adviceIn(c.change, standalone); command.MatchString(advice) {
			t.Errorf("%s: standalone, nobody can follow %q", name, advice)
		}
	}
}

func TestASpoutThatReadsNothingIsNotGivenMoreTasks(t *testing.T) {
	for _, seconds := range []float64{20, 360} {
		got := adviceIn(func(s scene) { hang(s.in, "unread", 20, seconds) })
		if strings.Contains(got, "rebalance") || !strings.Contains(got, "its source") {
			t.Errorf("after %v s: got %q", seconds, got)
		}
	}
}

func TestASearchPromisesNoDeadLetter(t *testing.T) {
	if got := adviceIn(verdicts["a search for a record"].change); !strings.Contains(got, "If none does, the crashes continue") {
		t.Errorf("got %q", got)
	}
}

func TestARollbackIsAdvisedWhereItMayHelp(t *testing.T) {
	calledOff := func(s scene) { upgraded(60)(s); s.Release.Newest.Number = 3 }
	behind := func(s scene) { s.unread(9000, 100, 2400) }
	for name, c := range map[string]struct {
		release, fault func(scene)
		want           int
	}{
		"a slow bolt":                    {upgraded(60), scene.saturate, 1},
		"a backlog":                      {upgraded(60), behind, 1},
		"a search":                       {upgraded(60), verdicts["a search for a record"].change, 1},
		"a crash loop":                   {upgraded(60), verdicts["a loop"].change, 1},
		"a stall":                        {upgraded(60), stallEventTime(50), 1},
		"a stall ever since the upgrade": {upgraded(day), stallEventTime(day - 60), 1},
		"a stall a day later":            {upgraded(day), stallEventTime(50), 0},
		"a backlog a day later":          {upgraded(day), behind, 0},
		"a full host":                    {upgraded(60), verdicts["a full host"].change, 0},
		"a trial that was called off":    {calledOff, verdicts["a loop"].change, 0},
		"a rollback that has failed too": {func(scene) {}, verdicts["a rollback that has failed too"].change, 1},
	} {
		if got := adviceIn(c.release, c.fault); strings.Count(got, "`topo rollback shop`") != c.want {
			t.Errorf("%s: got %q, want the rollback %d times", name, got, c.want)
		}
	}
}

func TestMoreTasksAreAdvisedOnlyWhereTheyCanBeHad(t *testing.T) {
	pinned := func(s scene) { s.Graph.Components[1].Placement = &topov1.Placement{} }
	global := func(s scene) { s.Graph.Components[1].Inputs[0].Grouping = topov1.Grouping_GROUPING_GLOBAL }
	single := func(s scene) { s.Graph.Components[1].Configuration = &topov1.Configuration{} }
	for i, c := range []struct {
		changes []func(scene)
		want    string
	}{
		{nil, "Give it more tasks with `topo rebalance shop --tasks out=4`"},
		{[]func(scene){standalone}, "Raise the option Tasks of out in the program"},
		{[]func(scene){standalone, configured}, "Raise `threads` in shop.yaml"},
		{[]func(scene){pinned, configured}, "Raise `threads` in shop.yaml"},
		{[]func(scene){pinned}, "See where its time goes"},
		{[]func(scene){global}, "See where its time goes"},
		{[]func(scene){single}, "Look at the CPU"},
	} {
		if got := adviceIn(append(c.changes, scene.saturate)...); !strings.HasPrefix(got, c.want) {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

// chain returns the status of a spout and a line of bolts that have event time, and whose last is in an outage.
func chain(components int) *topov1.TopologyStatus {
	s := onCluster()
	s.in.EventTime = &topov1.EventTime{Time: ago(1), Holder: &topov1.EventTimeHolder{}}
	report := s.Workers[1].Report
	for i := 2; i < components; i++ {
		c := &topov1.Component{Name: fmt.Sprint("b", i), Inputs: []*topov1.Input{{Component: s.Graph.Components[i-1].GetName()}}}
		r := proto.CloneOf(s.out[0])
		r.Component, r.EventTime = c.GetName(), &topov1.EventTime{Time: ago(1), HasTimers: true}
		s.Graph.Components, report.Tasks = append(s.Graph.Components, c), append(report.Tasks, r)
	}
	report.Tasks[len(report.Tasks)-1].Problems = outage("store", 5)
	return s.TopologyStatus
}

func TestTheWorkGrowsWithTheGraphAndNotWithItsSquare(t *testing.T) {
	cost := func(components int) float64 {
		st := chain(components)
		return testing.AllocsPerRun(1, func() { Complete(st, now) })
	}
	if small, large := cost(100), cost(1000); large > 11*small {
		t.Errorf("%.0f allocations for 100 components, and %.0f for 1,000", small, large)
	}
}

func BenchmarkComplete(b *testing.B) {
	for _, components := range []int{10, 100, 1000, 10000} {
		b.Run(fmt.Sprint(components), func(b *testing.B) {
			st := chain(components)
			for b.Loop() {
				Complete(st, now.Add(time.Second))
			}
		})
	}
}
