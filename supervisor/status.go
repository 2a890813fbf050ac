package supervisor

import (
	"context"
	"time"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// reportWait is how long workers have to send a fresh report. After that, their latest report is returned and marked as
// stale.
const reportWait = 4 * time.Second

// maxReport is large enough for the metrics of a worker with tens of thousands of tasks.
const maxReport = 64 << 20

// reportRequest is one request to a worker for a fresh report.
type reportRequest struct {
	id   uint64
	made time.Time
}

// Workers implements privatepb.SupervisorServer. When asked for all topologies, it waits for a frozen worker only once,
// so that later calls return the other topologies' reports without delay.
func (s *supervisor) Workers(ctx context.Context, req *privatepb.WorkersRequest) (*privatepb.WorkersResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	type question struct {
		activity topov1.Activity
		deadline time.Time
	}
	all, now := req.GetTopology() == "*" || req.GetTopology() == "", time.Now()

	// The request for a report travels in the same orders as the activity, so a fresh report proves that the worker has
	// received that activity.
	s.reportID++
	id, asked := s.reportID, map[*worker]question{}
	for _, w := range s.workers {
		if !all && w.id.topology != req.GetTopology() {
			continue
		}
		q := question{w.activity(), now.Add(reportWait)}
		if w.run != nil {
			deadline := w.run.ask(id, now)
			if all {
				q.deadline = deadline
			}
			w.notify()
		}
		asked[w] = q
	}
	resp := &privatepb.WorkersResponse{}
	for w, q := range asked {
		r := w.run
		fresh := func() bool { return r != nil && w.run == r && r.report.GetReportId() >= id }
		waiting, cancel := context.WithDeadline(ctx, q.deadline)
		s.await(waiting, w, func() bool { return r == nil || w.run != r || !r.alive || r.reportID < id || fresh() })
		cancel()

		st := s.status(w)
		st.Fresh, st.Activity = fresh(), q.activity
		resp.Workers = append(resp.Workers, st)
	}
	return resp, nil
}

// ask requests a fresh report from r, and returns the deadline to use when other topologies are waiting too. A worker
// that has not answered an earlier request keeps that request's deadline.
func (r *run) ask(id uint64, now time.Time) time.Time {
	if r.report.GetReportId() >= r.unanswered.id {
		r.unanswered = reportRequest{id, now}
	}
	r.reportID = id
	return r.unanswered.made.Add(reportWait)
}

// status describes w as it is known now. The caller holds mu.
func (s *supervisor) status(w *worker) *topov1.WorkerStatus {
	st := &topov1.WorkerStatus{
		Topology: w.id.topology, Deployment: w.id.deployment, Epoch: w.id.epoch, Index: w.id.index, Host: s.host.GetId(),
		Pid: w.record.GetPid(), Address: w.record.GetAddress(), Activity: w.activity(),
		Restarts: w.record.GetRestarts(), LastExit: w.record.GetLastExit(), DataDir: w.dataDir, Log: w.logPath,
		Exits: w.record.GetExits(), Losses: w.record.GetLosses(),
	}
	switch {
	case w.run != nil && w.run.alive:
		st.State, st.Report, st.Adopted = topov1.WorkerState_WORKER_STATE_ALIVE, w.run.report, w.run.adopted
	case w.record.GetEnd() != nil:
		st.State, st.Report = topov1.WorkerState_WORKER_STATE_STOPPED, w.final
	case w.deaths > 0:
		st.State = topov1.WorkerState_WORKER_STATE_RESTARTING
	default:
		st.State = topov1.WorkerState_WORKER_STATE_PREPARING
	}
	return st
}

// activity returns the activity in w's current orders.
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
