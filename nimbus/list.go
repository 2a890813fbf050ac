package nimbus

import (
	"context"
	"slices"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// For each topology, List returns at most listedProblems problems of workers and tasks, and listedErrorBytes of each
// error.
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

// abridge removes the metrics from a status, and whatever else would make a list of thousands of topologies large. It
// keeps the health verdict.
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
	keep := func(problems []*topov1.Problem) []*topov1.Problem {
		problems = problems[:min(len(problems), room)]
		room -= len(problems)
		for _, p := range problems {
			p.Error = printable.Clip(p.GetError(), listedErrorBytes)
		}
		return problems
	}
	for _, w := range slices.Concat(st.GetWorkers(), st.GetStaged()) {
		abridgeWorker(w, keep)
	}
}

// abridgeWorker reduces w's report to its phase and the problems that keep selects.
func abridgeWorker(w *topov1.WorkerStatus, keep func([]*topov1.Problem) []*topov1.Problem) {
	w.Exits, w.Losses = nil, nil
	if exit := w.GetLastExit(); exit != nil {
		exit.Error, exit.Output = printable.Clip(exit.GetError(), listedErrorBytes), ""
	}
	whole := w.GetReport()
	if whole == nil {
		return
	}
	w.Report = &topov1.WorkerReport{Phase: whole.GetPhase(), Problems: keep(whole.GetProblems())}
	for _, t := range whole.GetTasks() {
		if problems := keep(t.GetProblems()); len(problems) > 0 {
			w.Report.Tasks = append(w.Report.Tasks, &topov1.TaskReport{Component: t.GetComponent(), Index: t.GetIndex(), Problems: problems})
		}
	}
}
