package release

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func all(flaws ...flaw) flaw {
	return func(workers []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport) {
		for _, f := range flaws {
			f(workers, tasks)
		}
	}
}

// from changes a task from a second on. The change is told how many seconds have passed since.
func from(second float64, name string, change func(t *topov1.TaskReport, since float64)) flaw {
	return task(name, func(t *topov1.TaskReport) {
		if since := float64(secondOf(t)) - second; since > 0 {
			change(t, since)
		}
	})
}

// hangs has one task stay in a call of Execute, while the spout still gets acks through others.
func hangs(name string, second float64) flaw {
	return from(second, name, func(t *topov1.TaskReport, since float64) {
		t.OldestSeconds = since
		if since >= 30 {
			t.Problems = []*topov1.Problem{{Subject: metrics.SubjectStuck, Error: "its stack"}}
		}
	})
}

// stopsReading has the spout give nothing after a second.
func stopsReading(second int) flaw {
	return from(float64(second), "source", func(t *topov1.TaskReport, _ float64) {
		t.Emitted, t.Acked, t.Pending = countAt(second), countAt(second), 0
	})
}

func gauge(name string, value float64) flaw {
	return task("source", func(t *topov1.TaskReport) { t.Gauges = map[string]float64{name: value} })
}

var idle flaw = func(_ []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport) {
	for _, t := range tasks {
		t.Emitted, t.Acked, t.Pending, t.Recent = 0, 0, 0, nil
	}
}

// settles has the sink hold each input, or execute it if it is not to hold, until the next multiple of a period.
func settles(period int, hold bool) flaw {
	return func(_ []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport) {
		sink, second := tasks["sink"], secondOf(tasks["sink"])
		sink.Acked, sink.OldestSeconds = uint64(second/period), float64(second%period)+0.1
		tasks["source"].Acked = sink.GetAcked()
		if hold {
			sink.Pending = 5
		}
	}
}

func took(name string, seconds float64) flaw {
	var h metrics.Histogram
	h.Add(seconds, 10)
	return task(name, func(t *topov1.TaskReport) { t.CompleteLatency = h.Report(0, 0) })
}

// commits gives the topology a checkpoint at an interval, until a second from which the next one never completes.
func commits(interval, until int) flaw {
	return func(workers []*topov1.WorkerStatus, tasks map[string]*topov1.TaskReport) {
		second := secondOf(tasks["source"])
		c := &topov1.Checkpoints{Completed: uint64(min(second, until) / interval), IntervalSeconds: float64(interval)}
		c.RunningSeconds = float64(max(0, second-(until/interval+1)*interval))
		workers[0].Report.Checkpoints, tasks["source"].Pending, tasks["source"].NotCheckpointed = c, 0, new(uint64(100))
	}
}

func ticking(tick time.Duration) *topov1.Graph {
	g := proto.CloneOf(graph)
	g.Components[2].TickEvery = durationpb.New(tick)
	return g
}

func TestProgress(t *testing.T) {
	const never = 1 << 20
	stateful := proto.CloneOf(graph)
	stateful.Checkpointed = true
	storeDown := worker(0, func(w *topov1.WorkerStatus) {
		w.Report.Problems = []*topov1.Problem{{Subject: metrics.SubjectStore, Error: "refused"}}
	})
	burst := task("source", func(t *topov1.TaskReport) { t.Emitted = 500 })
	fails := from(297, "parse", func(t *topov1.TaskReport, since float64) {
		t.Acked, t.DeadLettered, t.Recent = countAt(297), uint64(100*since), &topov1.TaskReport{DeadLettered: 300}
	})
	for name, c := range map[string]struct {
		graph       *topov1.Graph
		watch       time.Duration
		before, now flaw
		want        string
		at          int
	}{
		"it flows":                        {want: "proven", at: 31},
		"one task hangs":                  {now: hangs("parse", 6), want: "failed: it made no progress for 1m0s: parse[0] is in a call that has not returned: its stack", at: 66},
		"it hangs in the last moment":     {now: hangs("parse", 29.9), want: "failed", at: 90},
		"the bolt is blamed, not a spout": {now: all(noAcks, hangs("sink", 2)), want: "sink[0] is in a call", at: 60},
		"a tick hangs": {now: from(10, "sink", func(t *topov1.TaskReport, since float64) { t.CallSeconds = since }),
			want: "sink[0] is in a call", at: 70},
		"a queue is not read": {now: from(28, "sink", func(t *topov1.TaskReport, _ float64) { t.Acked, t.Queued = countAt(28), 9 }),
			want: "sink[0] takes none of the input", at: 89},
		"a queue is held back": {now: task("parse", func(t *topov1.TaskReport) { t.Acked, t.Queued, t.Times.Blocked = 1, 9, t.GetTimes().GetIdle() }),
			want: "proven", at: 31},
		"it begins to fail at the end": {watch: 5 * time.Minute, now: fails, want: "parse failed or dead-lettered", at: 333},

		"slow calls":                    {now: settles(45, false), want: "proven", at: 45},
		"calls as slow as before":       {before: all(took("sink", 100), took("source", 100)), now: settles(100, false), want: "proven", at: 100},
		"inputs are held for ever":      {now: settles(never, true), want: "sink[0] holds inputs", at: 60},
		"for ever, past a short tick":   {graph: ticking(10 * time.Second), now: settles(never, true), want: "sink[0] holds inputs", at: 70},
		"inputs are held until a tick":  {graph: ticking(50 * time.Second), now: settles(50, true), want: "proven", at: 50},
		"until a tick past the timeout": {graph: ticking(time.Hour), now: settles(3600, true), want: "unproven: sink[0] holds inputs", at: 31},
		"a tick excuses no hang":        {graph: ticking(time.Hour), now: all(settles(3600, true), hangs("parse", 20)), want: "parse[0] is in a call", at: 80},

		"Next hangs":                   {now: stopsReading(29), want: "source[0] reads nothing, though the old revision", at: 89},
		"it reads nothing":             {now: idle, want: "reads nothing, though the old revision", at: 60},
		"it reads from an empty topic": {now: all(idle, gauge(metrics.Unread, 0)), want: "source reads nothing", at: 60},
		"it leaves a backlog":          {before: idle, now: all(idle, gauge(metrics.Unread, 7)), want: "has a backlog", at: 60},
		"its source runs dry":          {now: all(stopsReading(10), gauge(metrics.UnreadBytes, 0)), want: "proven", at: 30},
		"its source ends":              {now: all(stopsReading(10), task("source", func(t *topov1.TaskReport) { t.Finished = true })), want: "proven", at: 30},
		"it is idle, as before":        {before: idle, now: idle, want: "unproven: it has processed no input", at: 30},
		"it is idle after a burst":     {before: burst, now: idle, want: "unproven", at: 30},

		"it commits":                {graph: stateful, now: commits(20, never), want: "proven", at: 40},
		"a checkpoint hangs":        {graph: stateful, now: commits(10, 29), want: "a checkpoint has not completed", at: 90},
		"it commits only each hour": {graph: stateful, now: commits(3600, never), want: "unproven: no checkpoint", at: 31},
		"the store was down before": {graph: stateful, before: storeDown, now: all(storeDown, starting), want: "unproven: it has a problem", at: 30},

		"an old outage excuses no hang elsewhere": {before: outage, now: all(outage, hangs("parse", 5)), want: "parse[0] is in a call", at: 65},
		"it hangs on a server, as before":         {before: hangs("sink", -60), now: all(noAcks, hangs("sink", 0), task("sink", func(t *topov1.TaskReport) { t.Acked = 0 })), want: "unproven: it has a problem", at: 30},
		"an old outage excuses no hang at all":    {before: outage, now: all(noAcks, hangs("sink", 0), task("sink", func(t *topov1.TaskReport) { t.Acked = 0 })), want: "sink[0] is in a call", at: 60},
		"a spout's error is named":                {now: all(idle, task("source", func(t *topov1.TaskReport) { t.LastError = "broke" })), want: "reading steadily: broke", at: 60},
		"it works, and then hangs again":          {before: hangs("sink", -60), now: hangs("sink", 20), want: "sink[0] is in a call", at: 80},
	} {
		t.Run(name, func(t *testing.T) {
			if c.graph == nil {
				c.graph = graph
			}
			h := onTrial(t, c.graph, present(c.before)...)
			if c.watch > 0 {
				h.Trial.Terms.Watch = durationpb.New(c.watch)
			}
			v, at := run(NewJudge(h), watching(5000, present(c.now)...))
			got := map[topov1.Proof]string{Proven: "proven", Unproven: "unproven: ", 0: "failed: "}[v.Proof] + v.Detail
			accepted := strings.Contains(c.want, "proven")
			if at != c.at || accepted != (v.State == Current) || !strings.Contains(got, c.want) || accepted && !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q at second %d, want %q at %d", got, at, c.want, c.at)
			}
		})
	}
}

func present(f flaw) []flaw {
	if f == nil {
		return nil
	}
	return []flaw{f}
}

func TestAnInactiveTopologyNeedNotRead(t *testing.T) {
	v, at := run(newJudge(t), streak{100, Observation{Phase: Watching, Inactive: true}, []flaw{idle, gauge(metrics.Unread, 7)}})
	if v.Proof != Unproven || at != 30 || !strings.Contains(v.Detail, "inactive") {
		t.Errorf("got %+v at second %d", v, at)
	}
}

func TestASourceThatGoesIdleInStagingIsNotExpectedToGiveMore(t *testing.T) {
	exhausted := task("source", func(t *topov1.TaskReport) { t.QuietSeconds = 8 })
	if v, _ := run(newJudge(t), streak{1, Observation{Phase: Staging}, []flaw{exhausted}}, watching(100, idle)); v.Proof != Unproven {
		t.Errorf("got %+v", v)
	}
}

// onProbation returns a history whose second revision has been accepted while it was idle.
func onProbation(t *testing.T) History {
	t.Helper()
	h := onTrial(t, graph, idle)
	v, _ := run(NewJudge(h), watching(100, idle))
	h.End(v, time.Time{})
	return h
}

func TestProbation(t *testing.T) {
	const long = 1000
	for name, c := range map[string]struct {
		spells []streak
		want   topov1.RevisionState
		at     int
	}{
		"input comes":               {[]streak{watching(long, idle), watching(long)}, Current, long + 31},
		"it hangs on it":            {[]streak{watching(long, idle), watching(long, noAcks)}, Failed, long + 60},
		"it refuses it":             {[]streak{watching(long, idle), watching(long, refuses(0, 50))}, Failed, long},
		"it dies of it":             {[]streak{watching(long, idle), watching(2, idle, died(1)), watching(long, idle, died(2))}, Failed, long + 2},
		"it leaves it unread":       {[]streak{watching(long, idle), watching(long, idle, gauge(metrics.Unread, 1))}, Failed, long + 60},
		"an outage while idle":      {[]streak{watching(long, idle, outage)}, OnTrial, long},
		"deaths that are far apart": {[]streak{watching(9, idle), watching(long, idle, died(1)), watching(long, idle, died(2))}, OnTrial, 2*long + 9},
		"deaths before this judge":  {[]streak{watching(1, idle, died(5), worker(0, func(w *topov1.WorkerStatus) { w.State = 0 })), watching(long, idle, died(5))}, OnTrial, long + 1},
	} {
		if v, at := run(NewJudge(onProbation(t)), c.spells...); v.State != c.want || at != c.at {
			t.Errorf("%s: got %+v at second %d, want %v at %d", name, v, at, c.want, c.at)
		}
	}
}

func TestARevisionThatFailsOnProbationIsRolledBackOnce(t *testing.T) {
	says := func(h History, want string) {
		t.Helper()
		if got := Summarize(&privatepb.Topology{Deployment: "d"}, h.History).GetSummary(); !strings.Contains(got, want) {
			t.Errorf("the summary is %q, want %q", got, want)
		}
	}
	failed := Verdict{State: Failed, Detail: "it hangs"}
	h := onProbation(t)
	says(h, "revision 2 is current but unproven")
	h.EndProbation(failed, time.Time{})
	says(h, "is being rolled back as revision 3")

	hopeless := History{proto.CloneOf(h.History)}
	hopeless.End(failed, time.Time{})
	says(hopeless, "runs on because the rollback, revision 3, failed too")

	h.End(Verdict{State: Current, Proof: Unproven}, time.Time{})
	says(h, "was rolled back as revision 3")
	if _, err := h.RollbackTarget(0); err == nil || h.Number(2).GetState() != Failed {
		t.Errorf("a second rollback is allowed, or revision 2 has not failed: %v", h.History)
	}
	h.EndProbation(failed, time.Time{})
	if h.GetTrial() != nil || h.GetProbation() != nil || hopeless.GetProbation() != nil {
		t.Errorf("it goes on: %v", h.History)
	}
}

func TestARollbackSkipsARevisionThatStayedUnproven(t *testing.T) {
	h := onProbation(t)
	h.Number(1).Program = &topov1.Program{Args: []string{"works"}}
	for range MaxRevisions {
		h.Begin(&topov1.Revision{Graph: graph}, h.GetProbation().GetTerms(), nil)
		h.End(Verdict{State: Current, Proof: Unproven}, time.Time{})
	}
	h.EndProbation(Verdict{State: Failed}, time.Time{})
	if back := h.Wanted(); back.GetUndoes() == 0 || len(back.GetProgram().GetArgs()) == 0 {
		t.Errorf("it goes back to %v", back)
	}
}
