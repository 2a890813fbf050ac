package supervisor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Stepped is a supervisor without its loop, its servers and etcd. The model of the control plane plays those.
type Stepped struct{ s *supervisor }

// NewStepped returns one that calls work for each start of a worker.
func NewStepped(dir string, host *topov1.Host, work func(ctx context.Context, ticket string) error) Stepped {
	s := newSupervisor(Config{
		Logger: slog.New(slog.DiscardHandler),
		Work:   func(ctx context.Context, job Job) error { return work(ctx, job.Ticket) },
	})
	s.dir, s.host, s.env, s.listener = dir, host, &environment{}, &endpoint.Listener{Host: host.GetId()}
	s.monitor = s.newMonitor()
	s.writeRecord = func(string, *privatepb.WorkerRecord) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.diskProblem != "" {
			return syscall.ENOSPC
		}
		return nil
	}
	return Stepped{s}
}

// Step is one turn of the loop. snap is nil unless it is new.
func (p Stepped) Step(snap *etcdstate.Snapshot) {
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	if snap != nil {
		p.s.assign(snap)
	}
	p.s.step(serve, time.Time{})
}

// SetDiskProblem is a check of the disk. While that has a problem, no record can be written.
func (p Stepped) SetDiskProblem(problem string) { p.s.noteDiskStatus(disk.Status{Problem: problem}) }

// Publish calls write with each notice that differs from the one in snap.
func (p Stepped) Publish(snap *etcdstate.Snapshot, write func(topology string, index int, n *privatepb.WorkerNotice)) {
	notices := p.s.unpublished(snap)
	for _, id := range slices.SortedFunc(maps.Keys(notices), workerID.compare) {
		write(id.topology, int(id.index), notices[id])
	}
}

// Workers is the answer to nimbus. A worker that has attached has always just reported.
func (p Stepped) Workers() (statuses []*topov1.WorkerStatus) {
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	for _, w := range p.s.workers {
		st := p.s.status(w)
		st.Fresh = w.run != nil && st.GetReport() != nil
		statuses = append(statuses, st)
	}
	return statuses
}

// Stop ends all workers at once.
func (p Stepped) Stop() {
	p.s.detach()
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	for _, w := range p.s.workers {
		if w.run != nil {
			w.run.cancel()
		}
	}
}

// Link is the supervisor's side of one start of a worker.
type Link struct {
	w *worker
	r *run
}

// Link returns that of the start which was given the token.
func (p Stepped) Link(token string) Link {
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	w := p.s.workerByToken([]string{token})
	return Link{w, w.run}
}

// Orders returns what the worker is told now, and the program that it runs.
func (l Link) Orders() (*privatepb.Orders, *topov1.Program) {
	s := l.w.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.orders(l.w, l.r), l.w.record.GetSpec().GetProgram()
}

// Report delivers a report of the worker.
func (l Link) Report(report *topov1.WorkerReport) { l.w.supervisor.handleReport(l.w, l.r, report) }
