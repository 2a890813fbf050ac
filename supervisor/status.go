package supervisor

import (
	"context"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// reportWait is how long workers have to make a fresh report. After it, their latest is given and marked as stale.
const reportWait = 4 * time.Second

// maxReport leaves room for the figures of a worker with tens of thousands of tasks.
const maxReport = 64 << 20

// Workers implements topov1.SupervisorServer.
func (s *supervisor) Workers(ctx context.Context, req *topov1.WorkersRequest) (*topov1.WorkersResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resp := &topov1.WorkersResponse{}
	all := req.GetTopology() == ""

	// The request for a report travels in the same orders as the activity, so the answer proves that it has that.
	s.reportID++
	id, asked := s.reportID, map[*worker]topov1.Activity{}
	for _, w := range s.workers {
		if !all && w.id.topology != req.GetTopology() {
			continue
		}
		asked[w] = w.activity()
		if w.run != nil {
			w.run.reportID = id
			w.notify()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, reportWait)
	defer cancel()
	for w, activity := range asked {
		r := w.run
		fresh := func() bool { return r != nil && w.run == r && r.report.GetReportId() >= id }
		s.await(ctx, w, func() bool { return r == nil || w.run != r || !r.alive || r.reportID < id || fresh() })

		st := s.status(w)
		st.Fresh, st.Activity = fresh(), activity
		if all {
			st.Report = withoutFigures(st.GetReport())
		}
		resp.Workers = append(resp.Workers, st)
	}
	return resp, nil
}

// withoutFigures returns the phase and the problems of a report, which are all that a list of topologies needs.
func withoutFigures(r *topov1.WorkerReport) *topov1.WorkerReport {
	short := &topov1.WorkerReport{Phase: r.GetPhase(), Problems: r.GetProblems()}
	for _, t := range r.GetTasks() {
		if len(t.GetProblems()) > 0 {
			short.Tasks = append(short.Tasks, &topov1.TaskReport{Component: t.GetComponent(), Index: t.GetIndex(), Problems: t.GetProblems()})
		}
	}
	return short
}

// status describes w as it is known now. The caller holds mu.
func (s *supervisor) status(w *worker) *topov1.WorkerStatus {
	st := &topov1.WorkerStatus{
		Deployment: w.id.deployment, Epoch: w.id.epoch, Index: w.id.index, Host: s.host.GetId(),
		Pid: w.record.GetPid(), Address: w.record.GetAddress(), Activity: w.activity(),
		Restarts: w.record.GetRestarts(), LastExit: w.record.GetLastExit(), DataDir: w.dataDir, Log: w.logPath,
		Exits: w.record.GetExits(), Losses: w.record.GetLosses(),
	}
	switch {
	case w.run != nil && w.run.alive:
		st.State, st.Report = topov1.WorkerState_WORKER_STATE_ALIVE, w.run.report
	case w.record.GetEnd() != nil:
		st.State, st.Report = topov1.WorkerState_WORKER_STATE_STOPPED, w.final
	case w.deaths > 0:
		st.State = topov1.WorkerState_WORKER_STATE_RESTARTING
	default:
		st.State = topov1.WorkerState_WORKER_STATE_PREPARING
	}
	return st
}

// activity is what w's orders say now.
func (w *worker) activity() topov1.Activity {
	switch r := w.run; {
	case r != nil && r.stop.given():
		return r.stop.activity
	case r != nil && !r.released:
		return topov1.Activity_ACTIVITY_STAND_BY
	default:
		return w.record.GetSpec().GetOrders().GetActivity()
	}
}
