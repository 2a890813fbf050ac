package outcome

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// asked is a rebalance of "shop" to 3 tasks of "sort" and 9 workers, which were capped at 2.
var asked = Rebalance{
	Request: &topov1.RebalanceRequest{Name: "shop", Workers: 9, Tasks: map[string]uint32{"sort": 3}},
	Workers: 9,
	Plan: &topov1.Assignment{
		Deployment: "d", Epoch: 20, Hosts: []string{"a", "b"}, Tasks: map[string]*topov1.TaskWorkers{"sort": {Workers: []uint32{0, 1, 1}}},
		Blueprint: &topov1.Blueprint{
			Revision: 1, Rebalances: 1, Workers: 2, Tasks: map[string]uint32{"sort": 3},
			Graph: &topov1.Graph{Components: []*topov1.Component{{Name: "sort"}}},
		},
	},
}

// rebalanced returns a look at a topology that runs as planned, with some changes.
func rebalanced(changes ...func(*Snapshot)) Snapshot {
	a := proto.CloneOf(asked.Plan)
	b := proto.CloneOf(a.GetBlueprint())
	l := Snapshot{
		Wanted: &privatepb.Topology{Deployment: "d", Revision: 1, Rebalances: 1, Workers: 2, Tasks: b.GetTasks(), Graph: b.GetGraph()},
		Status: &topov1.TopologyStatus{Assignment: a},
	}
	for i, host := range a.GetHosts() {
		l.Status.Workers = append(l.Status.Workers, &topov1.WorkerStatus{
			Index: uint32(i), Host: host, State: topov1.WorkerState_WORKER_STATE_ALIVE, Fresh: true,
			Activity: topov1.Activity_ACTIVITY_ACTIVE, Report: &topov1.WorkerReport{Phase: topov1.WorkerPhase_WORKER_PHASE_RUNNING},
		})
	}
	for _, change := range changes {
		change(&l)
	}
	return l
}

func notYet(l *Snapshot) { l.Status.Assignment.Blueprint.Rebalances = 0 }

func gaveUp(epoch, revision, rebalances uint64) func(*Snapshot) {
	return func(l *Snapshot) {
		notYet(l)
		l.Status.Assignment.Failure = &topov1.StagingFailure{Epoch: epoch, Revision: revision, Rebalances: rebalances, Error: "worker 1 did not start"}
	}
}

func dies(l *Snapshot) {
	w := l.Status.Workers[1]
	w.State, w.Fresh, w.Restarts = topov1.WorkerState_WORKER_STATE_RESTARTING, false, 2
	w.LastExit = &topov1.WorkerExit{Error: "no such table"}
}

func loses(l *Snapshot) {
	l.Status.Workers[1] = &topov1.WorkerStatus{Index: 1, State: topov1.WorkerState_WORKER_STATE_LOST}
}

type expectation struct {
	look  Snapshot
	state topov1.OutcomeState
	final bool
	says  string
}

func check(t *testing.T, verdict Verdict, cases map[string]expectation) {
	t.Helper()
	for name, c := range cases {
		o, final := verdict(c.look)
		if text := o.GetSummary() + "\n" + strings.Join(o.GetNotes(), "\n"); o.GetState() != c.state || final != c.final || !strings.Contains(text, c.says) {
			t.Errorf("%s: got %v, final %v: %s", name, o.GetState(), final, text)
		}
	}
}

func TestWhatBecomesOfARebalance(t *testing.T) {
	noRoom := func(l *Snapshot) { l.Unplaceable = errors.New("no host fits") }
	check(t, asked.Verdict, map[string]expectation{
		"done":              {rebalanced(), Done, true, "on 2 workers, with 3 tasks of sort\nIt gets 2 workers and not 9"},
		"staging":           {rebalanced(notYet), Pending, false, "is stored"},
		"other tasks":       {rebalanced(func(l *Snapshot) { l.Wanted.Tasks["sort"] = 7 }), Overridden, true, "7 tasks of sort and not 3"},
		"other workers":     {rebalanced(func(l *Snapshot) { l.Wanted.Workers = 1 }), Overridden, true, "1 worker and not 9"},
		"asked for again":   {rebalanced(func(l *Snapshot) { l.Status.Assignment.Blueprint.Tasks["sort"] = 7 }), Pending, false, ""},
		"taken along":       {rebalanced(func(l *Snapshot) { l.Status.Assignment.Blueprint.Rebalances = 2 }), Done, true, "Another rebalance"},
		"upgraded away":     {rebalanced(func(l *Snapshot) { l.Wanted.Graph = nil }), Overridden, true, "removed the component sort"},
		"being killed":      {rebalanced(func(l *Snapshot) { l.Wanted.Kill = &topov1.Drain{} }), Overridden, true, "killed"},
		"gone":              {Snapshot{}, Overridden, true, "killed"},
		"failed over":       {rebalanced(func(l *Snapshot) { l.Status.Assignment.Hosts[1] = "a" }), Done, true, "not where they were planned"},
		"failing over":      {rebalanced(notYet, noRoom, loses), Pending, false, ""},
		"out of room":       {rebalanced(notYet, noRoom), Pending, true, "no host fits"},
		"not staged":        {rebalanced(gaveUp(20, 1, 1)), Failed, true, "not rebalanced: worker 1 did not start\nIt runs as before"},
		"with an upgrade":   {rebalanced(gaveUp(25, 2, 1)), Failed, true, "upgrade to revision 2"},
		"an old failure":    {rebalanced(gaveUp(10, 1, 1)), Pending, false, ""},
		"its factory fails": {rebalanced(dies), Failed, true, "worker 1 on b has died 2 times: no such table"},
	})
	if notes := Workers(1, asked.Plan); len(notes) != 1 || !strings.Contains(notes[0], "2 workers and not 1") {
		t.Errorf("a number that was raised gives %q", notes)
	}
}

func TestWhatBecomesOfAnActivation(t *testing.T) {
	check(t, Activation{Name: "shop", Deployment: "d", Active: true}.Verdict, map[string]expectation{
		"done":            {rebalanced(), Done, true, "shop is active"},
		"a worker down":   {rebalanced(dies), Done, true, "no such table"},
		"one is frozen":   {rebalanced(func(l *Snapshot) { l.Status.Workers[0].Fresh = false }), Pending, false, "not every worker"},
		"one is lost":     {rebalanced(loses), Pending, true, "until its supervisor is back"},
		"overtaken":       {rebalanced(func(l *Snapshot) { l.Wanted.Inactive = true }), Overridden, true, "overtaken"},
		"submitted again": {rebalanced(func(l *Snapshot) { l.Wanted.Deployment = "e" }), Overridden, true, "killed"},
	})
}

func TestWhatBecomesOfAMove(t *testing.T) {
	check(t, Moved("shop", "d", 10), map[string]expectation{
		"done":     {rebalanced(), Done, true, "is running"},
		"starting": {rebalanced(func(l *Snapshot) { l.Status.Workers[0].Report = nil }), Pending, false, "does not run yet"},
		"dying":    {rebalanced(dies), Failed, true, "no such table"},
	})
}

func TestAKillNeverTellsAnUnknownCountAsZero(t *testing.T) {
	drained, lost := &topov1.WorkerEnd{Drained: true}, &topov1.WorkerEnd{Detail: "its supervisor is lost"}
	counted := &topov1.WorkerEnd{Unacked: 7, Exact: true}
	for says, c := range map[string]struct {
		workers []*topov1.WorkerEnd
		want    *topov1.KillOutcome
	}{
		"left nothing unacked": {[]*topov1.WorkerEnd{drained}, &topov1.KillOutcome{Drained: true, Exact: true, Unacked: new(uint64(0))}},
		"workers reported 7":   {[]*topov1.WorkerEnd{drained, counted}, &topov1.KillOutcome{Exact: true, Unacked: new(uint64(7))}},
		"of which 2 are lost": {
			[]*topov1.WorkerEnd{{Unacked: 7, Lost: 2, Exact: true}}, &topov1.KillOutcome{Exact: true, Unacked: new(uint64(7))},
		},
		"left unacked is lost":    {[]*topov1.WorkerEnd{{CannotReplay: true}}, &topov1.KillOutcome{}},
		"last reported 7 unacked": {[]*topov1.WorkerEnd{lost, counted}, &topov1.KillOutcome{Unacked: new(uint64(7))}},
		"is not known":            {[]*topov1.WorkerEnd{drained, lost}, &topov1.KillOutcome{}},
	} {
		k := Kill("shop", &topov1.KillOutcome{Workers: c.workers})
		got := &topov1.KillOutcome{Drained: k.GetDrained(), Exact: k.GetExact(), Unacked: k.Unacked}
		if !proto.Equal(got, c.want) || !strings.Contains(k.GetSummary(), says) {
			t.Errorf("got %v, want %v and %q", k, c.want, says)
		}
	}
}
