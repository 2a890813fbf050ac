package nimbus

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Status implements topov1.NimbusServer.
func (s *server) Status(ctx context.Context, req *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	var st *topov1.TopologyStatus
	s.retryIfHostLost(snap, func(snap *etcdstate.Snapshot) {
		var t *privatepb.Topology
		if t, err = leader.Find(snap, req.GetName()); err == nil {
			st = s.statusOf(ctx, snap, t)
		}
	})
	return st, err
}

// retryIfHostLost calls ask with snap, and once more with the latest snapshot if a host was lost meanwhile. In that
// case the first call has waited for the lost host, and its result is out of date.
func (s *server) retryIfHostLost(snap *etcdstate.Snapshot, ask func(*etcdstate.Snapshot)) {
	ask(snap)
	latest, _ := s.mirror.Latest()
	for host := range snap.Hosts {
		if hasGone(snap, latest, host) {
			ask(latest)
			return
		}
	}
}

// statusesOfAll returns the status of every topology.
func (s *server) statusesOfAll(ctx context.Context, snap *etcdstate.Snapshot) (all []*topov1.TopologyStatus) {
	s.retryIfHostLost(snap, func(snap *etcdstate.Snapshot) { all = s.statuses(ctx, snap, topologyNames(snap)) })
	return all
}

func (s *server) statusOf(ctx context.Context, snap *etcdstate.Snapshot, t *privatepb.Topology) *topov1.TopologyStatus {
	return s.statuses(ctx, snap, []string{t.GetName()})[0]
}

// statuses returns the complete status of each topology. All must be in snap. Status, List, the metrics and the web
// page's samples all use it, so they agree on a topology's health.
func (s *server) statuses(ctx context.Context, snap *etcdstate.Snapshot, topologies []string) []*topov1.TopologyStatus {
	found := s.survey(ctx, snap, topologies)
	now, statuses := time.Now(), make([]*topov1.TopologyStatus, len(topologies))
	var completing sync.WaitGroup
	cores := min(runtime.GOMAXPROCS(0), len(topologies))
	for first := range cores {
		completing.Go(func() {
			for i := first; i < len(topologies); i += cores {
				statuses[i] = found.Status(snap.Topologies[topologies[i]])
				diagnosis.Complete(statuses[i], now)
			}
		})
	}
	completing.Wait()
	return statuses
}

func topologyNames(snap *etcdstate.Snapshot) []string {
	return slices.Sorted(maps.Keys(snap.Topologies))
}

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }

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
