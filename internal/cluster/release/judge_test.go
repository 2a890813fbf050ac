package release

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

var graph = &topov1.Graph{Components: []*topov1.Component{
	{Name: "source"},
	{Name: "parse", Inputs: []*topov1.Input{{Component: "source"}}},
	{Name: "sink", Inputs: []*topov1.Input{{Component: "parse"}}},
}}

// A flaw changes two healthy workers, of which the first has all of the tasks. Those process 100 values per second.
type flaw func(workers []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport)

func workers(second int, flaws ...flaw) []*topov1.WorkerStatus {
	var all []*topov1.WorkerStatus
	for i := range uint32(2) {
		all = append(all, &topov1.WorkerStatus{
			Index: i, Host: "h", Epoch: 2, State: topov1.WorkerState_WORKER_STATE_ALIVE, Fresh: true,
			Report: &topov1.WorkerReport{Phase: topov1.WorkerPhase_WORKER_PHASE_RUNNING},
		})
	}
	tasks := map[string]*topov1.TaskReport{}
	for _, c := range graph.GetComponents() {
		tasks[c.GetName()] = &topov1.TaskReport{
			Component: c.GetName(), Emitted: countAt(second), Acked: countAt(second), Times: &topov1.Times{Idle: float64(second)},
			Recent: &topov1.TaskReport{Emitted: 500, Acked: 500, Times: &topov1.Times{Idle: 5}},
		}
		all[0].Report.Tasks = append(all[0].Report.Tasks, tasks[c.GetName()])
	}
	tasks["source"].Pending = 5
	for _, f := range flaws {
		f(all, tasks)
	}
	return all
}

func countAt(second int) uint64 { return uint64(1000 + 100*second) }

// secondOf returns the second of the look that has the report.
func secondOf(t *topov1.TaskReport) int { return int(t.GetTimes().GetIdle()) }

func task(name string, change func(*topov1.TaskReport)) flaw {
	return func(_ []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport) { change(tasks[name]) }
}

func worker(i int, change func(*topov1.WorkerStatus)) flaw {
	return func(workers []*topov1.WorkerStatus, _ map[string]*topov1.TaskReport) { change(workers[i]) }
}

func problem(name, subject, text string) flaw {
	return task(name, func(t *topov1.TaskReport) { t.Problems = []*topov1.Problem{{Subject: subject, Error: text}} })
}

func refuses(good, bad uint64) flaw {
	return task("parse", func(t *topov1.TaskReport) { t.Acked, t.DeadLettered, t.LastError = good, bad, "no match\nstack" })
}

func died(times uint32) flaw {
	return worker(1, func(w *topov1.WorkerStatus) {
		w.Restarts, w.LastExit = times, &topov1.WorkerExit{Status: "exit status 2", Output: "panic"}
	})
}

func in(state topov1.WorkerState) flaw {
	return worker(1, func(w *topov1.WorkerStatus) { w.State, w.Report, w.Fresh = state, nil, false })
}

var (
	outage   = problem("sink", "writing", "the store is down")
	noAcks   = task("source", func(t *topov1.TaskReport) { t.Acked = 0 })
	starting = worker(0, func(w *topov1.WorkerStatus) { w.Report.Phase = topov1.WorkerPhase_WORKER_PHASE_STARTING })
	noPeer   = worker(0, func(w *topov1.WorkerStatus) {
		w.Report.Problems = []*topov1.Problem{{Subject: "worker 1", Error: "refused"}}
	})
	lost   = in(topov1.WorkerState_WORKER_STATE_LOST)
	silent = in(topov1.WorkerState_WORKER_STATE_UNSPECIFIED)
)

// streak is a look each second. The flaws are those of the new workers or, before the switch, of the old.
type streak struct {
	seconds int
	Observation
	flaws []flaw
}

func watching(seconds int, flaws ...flaw) streak {
	return streak{seconds, Observation{Phase: Watching}, flaws}
}

func (s streak) at(second int) Observation {
	s.Time = time.Unix(int64(second), 0)
	if s.Phase == Watching {
		s.New = workers(second, s.flaws...)
	} else {
		s.Old = workers(second, s.flaws...)
	}
	return s.Observation
}

// running returns a topology as it was in the two seconds before an upgrade.
func running(revision uint64, flaws ...flaw) Before {
	at := func(second int) *topov1.TopologyStatus {
		return &topov1.TopologyStatus{
			Assignment: &topov1.Assignment{Blueprint: &topov1.Blueprint{Revision: revision}}, Graph: graph,
			Workers: workers(second, flaws...),
		}
	}
	return Before{at(0), at(1)}
}

func onTrial(t *testing.T, next *topov1.Graph, before ...flaw) History {
	t.Helper()
	terms, err := CompleteTerms(nil)
	if err != nil {
		t.Fatal(err)
	}
	h := submitted()
	h.Begin(&topov1.Revision{Graph: next}, terms, h.Baseline(running(1, before...), next))
	return h
}

func newJudge(t *testing.T, before ...flaw) *Judge {
	t.Helper()
	return NewJudge(onTrial(t, graph, before...))
}

// run returns the verdict, and the second of the look that brought it.
func run(j *Judge, spells ...streak) (v Verdict, second int) {
	for _, s := range spells {
		for range s.seconds {
			if v = j.Observe(s.at(second)); v.State != OnTrial {
				return v, second
			}
			second++
		}
	}
	return v, second
}

func TestVerdicts(t *testing.T) {
	const long = 500
	for name, tc := range map[string]struct {
		before []flaw
		spells []streak
		want   topov1.RevisionState
		at     int
		says   string
	}{
		"healthy":                     {nil, []streak{watching(long)}, Current, 31, ""},
		"a slow start":                {nil, []streak{watching(50, starting), watching(long)}, Current, 81, ""},
		"no start":                    {nil, []streak{watching(long, starting)}, Failed, 60, "has not built its tasks"},
		"one death starts it again":   {nil, []streak{watching(20), watching(long, died(1))}, Current, 51, ""},
		"two deaths":                  {nil, []streak{watching(20), watching(long, died(2))}, Failed, 20, "died 2 times: exit"},
		"a new outage":                {nil, []streak{watching(long, outage)}, Failed, 60, "sink[0]: writing: the store is down"},
		"a passing outage":            {nil, []streak{watching(25), watching(10, outage), watching(long)}, Current, 66, ""},
		"outages add up":              {nil, []streak{watching(41, outage), watching(9), watching(long, outage)}, Failed, 70, "down"},
		"an old outage":               {[]flaw{outage}, []streak{watching(long, outage, noAcks)}, Current, 30, "was there before"},
		"an old outage stops a build": {[]flaw{outage}, []streak{watching(long, starting, problem("sink", "start", "x"))}, Current, 30, "start"},
		"an old outage, renamed": {[]flaw{problem("parse", "writing", "the store is down")}, []streak{watching(long, outage)},
			Current, 30, "was there before"},
		"an old outage holds up others": {[]flaw{outage}, []streak{watching(long, outage, problem("parse", "held inputs", "x"))},
			Current, 30, "sink"},
		"an old outage excuses no other": {[]flaw{outage}, []streak{watching(long, outage, problem("source", "brokers", "x"))},
			Failed, 60, "brokers"},
		"an old outage excuses no crash": {[]flaw{outage}, []streak{watching(long, outage, died(2))}, Failed, 0, "died"},
		"an outage that began in the drain": {nil, []streak{{5, Observation{Phase: Draining}, []flaw{outage}}, watching(long, outage)},
			Current, 35, "was there before"},
		"nothing is acked":               {nil, []streak{watching(long, noAcks)}, Failed, 60, "source[0] gets no ack"},
		"a peer out of reach":            {nil, []streak{watching(long, noPeer)}, Failed, 60, "worker 1: refused"},
		"a lost host is not its own":     {nil, []streak{watching(long, lost, noPeer, noAcks)}, Current, 30, "no input"},
		"a lost host proves nothing":     {nil, []streak{watching(long, lost, noPeer)}, Current, 30, "was lost"},
		"nor does the rest of its watch": {nil, []streak{watching(29, lost, noPeer), watching(long)}, Current, 31, "was lost"},
		"a checkpoint that was passed over": {nil, []streak{watching(long, worker(0, func(w *topov1.WorkerStatus) {
			w.Report.Problems = []*topov1.Problem{{Subject: "damaged checkpoint", Error: "x"}}
		}))}, Current, 31, ""},
		"a silent supervisor": {nil, []streak{watching(20), watching(200, silent), watching(long)}, Current, 251, ""},
		"dead letters": {nil, []streak{watching(long, refuses(500, 500))}, Failed, 0,
			"parse failed or dead-lettered 500 of 1000 inputs (50%, and 0% before): no match"},
		"as many dead letters as before": {[]flaw{refuses(55, 45)}, []streak{watching(long, refuses(500, 500))}, Current, 31, ""},
		"a handful of dead letters":      {nil, []streak{watching(long, refuses(0, 20))}, Current, 31, "failed every input"},
		"dead letters within chance":     {nil, []streak{watching(long, refuses(880, 120))}, Current, 31, ""},
		"trees that a lost worker failed": {nil,
			[]streak{watching(long, task("source", func(t *topov1.TaskReport) { t.Failed = 5000 }))}, Current, 31, ""},
		"never staged": {nil, []streak{{long, Observation{Phase: Staging, Problems: []string{"no host fits"}}, nil}}, Failed, 60,
			"not staged within 1m0s: no host fits"},
		"hung at its start": {nil, []streak{{long, Observation{Phase: Staging, New: []*topov1.WorkerStatus{{
			State: topov1.WorkerState_WORKER_STATE_ALIVE, LastExit: &topov1.WorkerExit{Error: "it hung", StartTimeout: true},
		}}}, nil}}, Failed, 60, ": it hung"},
		"a long drain": {nil, []streak{{59, Observation{Phase: Staging}, nil}, {300, Observation{Phase: Draining}, nil}, watching(long)}, Current, 390, ""},
	} {
		t.Run(name, func(t *testing.T) {
			v, at := run(newJudge(t, tc.before...), tc.spells...)
			if v.State != tc.want || at != tc.at || !strings.Contains(v.Detail, tc.says) || tc.says == "" && v.Detail != "" {
				t.Errorf("got %+v at second %d, want %v at %d, saying %q", v, at, tc.want, tc.at, tc.says)
			}
		})
	}
}

func TestTimeThatWasNotSeenDecidesNothing(t *testing.T) {
	for _, s := range []streak{watching(1), watching(1, outage), {1, Observation{Phase: Staging}, nil}, watching(1, hangs("parse", 0))} {
		j := newJudge(t)
		for _, hour := range []int{0, 1} {
			if v := j.Observe(s.at(hour * 3600)); v.State != OnTrial {
				t.Errorf("two looks an hour apart gave %+v", v)
			}
		}
	}
}

func TestAFailedRevisionExcusesNoOther(t *testing.T) {
	h, st := after(Failed, OnTrial), running(2, outage)
	if baseline, obs := h.Baseline(st, graph), h.Observation(time.Time{}, st.Last); len(baseline) > 0 || len(obs.Old) > 0 {
		t.Errorf("got the baseline %v and %d old workers", baseline, len(obs.Old))
	}
}

func TestANewJudgeKeepsTheBaseline(t *testing.T) {
	first, h := newJudge(t), submitted()
	run(first, streak{1, Observation{Phase: Draining}, []flaw{outage}})
	h.Begin(&topov1.Revision{Graph: graph}, nil, nil)
	h.Trial = first.Trial()
	if v, at := run(NewJudge(h), watching(100, outage)); v.State != Current || at != 30 {
		t.Errorf("got %+v at second %d", v, at)
	}
}

// Whatever comes and goes, a revision is accepted only straight after a whole watch of health, is failed only after a
// timeout's worth of faults, and gets one or the other.
func TestVerdictsOfRandomTrials(t *testing.T) {
	faults := []flaw{outage, noPeer, starting, in(topov1.WorkerState_WORKER_STATE_RESTARTING)}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		var spells []streak
		var timeline string // a letter a second: healthy, faulty or unseen
		for len(timeline) < 1000 {
			n := 2 + random.IntN(35)
			kind := random.IntN(3)
			spells = append(spells, []streak{watching(n), watching(n, faults[random.IntN(len(faults))]), watching(n, silent)}[kind])
			timeline += strings.Repeat("hfu"[kind:kind+1], n)
		}
		v, at := run(newJudge(t), spells...)
		seen := timeline[:min(at+1, len(timeline))]
		watched := strings.Index(seen, strings.Repeat("h", 32))
		accepted := v.State == Current && watched == len(seen)-32
		failed := v.State == Failed && watched < 0 && strings.HasSuffix(seen, "f") && strings.Count(seen, "f") > 60
		if !accepted && !failed {
			t.Fatalf("seed %d: got %+v after %s", seed, v, seen)
		}
	}
}

func TestTerms(t *testing.T) {
	none, err := CompleteTerms(&topov1.TrialTerms{Watch: durationpb.New(0), MaxFailures: new(0.0)})
	if err != nil || none.GetWatch().AsDuration() != 0 || none.GetMaxFailures() != 0 {
		t.Errorf("zeroes were not kept: %v, %v", none, err)
	}
	for _, bad := range []*topov1.TrialTerms{
		{Watch: durationpb.New(-1)}, {Watch: durationpb.New(1 << 62)},
		{Timeout: durationpb.New(0)}, {MaxFailures: new(10.0)}, {MaxFailures: new(-0.1)},
	} {
		if _, err := CompleteTerms(bad); err == nil {
			t.Errorf("%v passed", bad)
		}
	}
}

func TestShareOfFailuresCountsEachInputOnceAndNoReplay(t *testing.T) {
	// counts has "parse" give up on some inputs and some replayed letters, after five tries of each.
	counts := func(good, bad, replayed uint64) flaw {
		return task("parse", func(t *topov1.TaskReport) {
			t.Acked, t.Failed, t.DeadLettered = good, 4*(bad+replayed), bad+replayed
			t.RetryFailures, t.ReplayFailures = 4*bad, 5*replayed
		})
	}
	for name, c := range map[string]struct {
		now  flaw
		want topov1.RevisionState
	}{
		"a replay that fails":       {counts(10, 0, 500), Current},
		"8% of bad inputs":          {counts(920, 80, 0), Current},
		"20% beside a replay":       {counts(800, 200, 5000), Failed},
		"a few inputs, all failing": {counts(0, 5, 0), Failed},
	} {
		if v, _ := run(newJudge(t), watching(100, c.now)); v.State != c.want {
			t.Errorf("%s: got %+v", name, v)
		}
	}
	for withState, want := range map[bool]float64{true: 0.2, false: 1000.0 / 1800} {
		baseline := submitted().Baseline(running(1, counts(800, 200, 70)), &topov1.Graph{Checkpointed: withState})
		if got := baseline["parse"].GetFailures(); got != want {
			t.Errorf("for a revision with state %v, the baseline is %v, want %v", withState, got, want)
		}
	}
}

func TestTheShareBeforeIsThatOfLate(t *testing.T) {
	counts := func(good, bad uint64) *topov1.TaskReport { return &topov1.TaskReport{Acked: good, DeadLettered: bad} }
	for name, c := range map[string]struct {
		life, minutes, seconds *topov1.TaskReport
		want                   float64
	}{
		"bad for minutes":      {counts(1e6, 500), counts(500, 500), counts(25, 25), 0.5},
		"bad for seconds":      {counts(1e6, 400), counts(9600, 400), counts(100, 400), 0.8},
		"bad long ago":         {counts(5000, 5000), counts(1000, 0), counts(50, 0), 0},
		"too sparse to tell":   {counts(600, 400), counts(3, 0), counts(0, 0), 0.4},
		"with no such figures": {counts(600, 400), nil, nil, 0.4},
	} {
		before := running(1, task("parse", func(t *topov1.TaskReport) {
			t.Acked, t.DeadLettered, t.Minutes, t.Recent = c.life.GetAcked(), c.life.GetDeadLettered(), c.minutes, c.seconds
		}))
		if got := submitted().Baseline(before, graph)["parse"].GetFailures(); got != c.want {
			t.Errorf("%s: the share is %v, want %v", name, got, c.want)
		}
	}
}
