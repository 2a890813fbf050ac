package nimbus

import (
	"context"
	"slices"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A list has at most so many problems of one topology's workers and tasks, and so many bytes of each error.
const (
	listedProblems   = 10
	listedErrorBytes = 300
)

// List implements topov1.NimbusServer.
func (s *server) List(ctx context.Context, req *topov1.ListRequest) (*topov1.ListResponse, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	resp := &topov1.ListResponse{}
	if req.GetNamesOnly() {
		for _, name := range topologyNames(snap) {
			resp.Topologies = append(resp.Topologies, &topov1.TopologyStatus{Name: name})
		}
		return resp, nil
	}
	resp.Topologies = s.statusesOfAll(ctx, snap)
	for _, st := range resp.GetTopologies() {
		abridge(st)
	}
	return resp, nil
}

// abridge takes from a complete status the figures, and whatever else would make a list of thousands large. The verdict
// stays.
func abridge(st *topov1.TopologyStatus) {
	st.Loads, st.Edges, st.Oldest, st.Diagnosis = nil, nil, nil, nil
	if len(st.GetGraph().GetStateSchema()) > 0 {
		st.Graph = leader.ShallowCopy(st.GetGraph())
		st.Graph.StateSchema = nil
	}
	for _, a := range etcdstate.Epochs(st.GetAssignment()) {
		if a.GetBlueprint() != nil {
			a.Blueprint.Graph = nil
		}
	}
	if f := st.GetAssignment().GetFailure(); f != nil {
		st.Assignment.Failure = leader.ShallowCopy(f)
		st.Assignment.Failure.Output = ""
	}
	room := listedProblems
	some := func(problems []*topov1.Problem) []*topov1.Problem {
		problems = problems[:min(len(problems), room)]
		room -= len(problems)
		for _, p := range problems {
			p.Error = printable.Clip(p.GetError(), listedErrorBytes)
		}
		return problems
	}
	for _, w := range slices.Concat(st.GetWorkers(), st.GetStaged()) {
		abridgeWorker(w, some)
	}
}

// abridgeWorker leaves of w's report the phase and some of the problems.
func abridgeWorker(w *topov1.WorkerStatus, some func([]*topov1.Problem) []*topov1.Problem) {
	w.Exits, w.Losses = nil, nil
	if exit := w.GetLastExit(); exit != nil {
		exit.Error, exit.Output = printable.Clip(exit.GetError(), listedErrorBytes), ""
	}
	whole := w.GetReport()
	if whole == nil {
		return
	}
	w.Report = &topov1.WorkerReport{Phase: whole.GetPhase(), Problems: some(whole.GetProblems())}
	for _, t := range whole.GetTasks() {
		if problems := some(t.GetProblems()); len(problems) > 0 {
			w.Report.Tasks = append(w.Report.Tasks, &topov1.TaskReport{Component: t.GetComponent(), Index: t.GetIndex(), Problems: problems})
		}
	}
}
