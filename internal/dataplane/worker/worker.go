// Package worker runs one worker of a submitted topology: it takes orders from its supervisor, runs the engine, and
// joins it to its peers.
//
// The supervisor is needed only for the first orders. After that the worker goes on without it, and attaches again
// when it is back.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/observe/inspect"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Config is the topology that a worker's program has built, and how to reach the supervisor.
type Config struct {
	Components     []*engine.Component
	Fingerprint    string
	DrainTimeout   time.Duration
	MaxLetterBytes int64
	// Store is the checkpoint store that the topology names, with or without state.
	Store string
	// Checkpoints is nil for a topology without state.
	Checkpoints *recovery.Config
	Log         *slog.Logger
	Ticket      string
	// Closing Leave has the effect of ACTIVITY_LEAVE or, on a topology's only worker, of ACTIVITY_DRAIN.
	Leave <-chan struct{}
}

// worker holds the state of a worker's process, from which its reports are made.
type worker struct {
	cfg        Config
	supervisor *supervisorConn
	started    time.Time
	trust      *endpoint.Trust // from the orders

	inspected inspect.Worker

	// These two are nil for a topology without state.
	stateful        *recovery.Worker
	firstCheckpoint <-chan struct{}

	released chan struct{} // closed at the first order other than to stand by
	release  func()
	leaving  <-chan time.Time // ticks once the worker is leaving

	mu        sync.Mutex
	displaced bool
	runner    Runner
	mesh      *transport.Mesh // set together with runner
	address   string
	phase     topov1.WorkerPhase
	outcome   string
	reportID  uint64
}

// Run attaches to the supervisor, and runs the worker until it has stopped. Cancelling ctx aborts it, as a kill would.
func Run(ctx context.Context, cfg Config) error {
	w := &worker{cfg: cfg, started: time.Now(), released: make(chan struct{})}
	w.phase, w.release = topov1.WorkerPhase_WORKER_PHASE_STARTING, sync.OnceFunc(func() { close(w.released) })
	w.cfg.Log = w.inspected.Logger(cfg.Log)
	var err error
	if w.supervisor, err = attach(ctx, cfg.Ticket, w.report, &w.inspected, cfg.Log); err != nil {
		return err
	}
	defer w.supervisor.close()

	err = w.run(ctx)
	phase, outcome := topov1.WorkerPhase_WORKER_PHASE_STOPPED, ""
	if err != nil {
		outcome = err.Error()
		if _, unfinished := errors.AsType[*engine.UnfinishedError](err); unfinished {
			cfg.Log.Warn("stopped", "error", err)
			err = nil
		} else {
			phase = topov1.WorkerPhase_WORKER_PHASE_FAILED
		}
	}
	w.update(func() {
		w.phase, w.outcome, w.displaced = phase, printable.UTF8(outcome), errors.Is(err, fence.ErrDisplaced)
	})
	return err
}

func (w *worker) run(ctx context.Context) error {
	var orders *privatepb.Orders
	select {
	case orders = <-w.supervisor.orders:
	case err := <-w.supervisor.refused:
		return err
	case <-w.cfg.Leave:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	guard := poison.New(orders.GetDataDir(), int(orders.GetWorker()), w.supervisor.lastExit, w.cfg.Log)
	runner, err := w.runnerFor(orders, guard)
	if err != nil {
		return err
	}
	var savepoint func(context.Context) (string, error)
	if stateful, ok := runner.(*recovery.Worker); ok {
		w.stateful, savepoint, w.firstCheckpoint = stateful, stateful.Savepoint, stateful.FirstCheckpoint()
	}
	if err := w.checkStaged(ctx, orders); err != nil {
		return err
	}
	if w.trust, err = firstTrust(orders); err != nil {
		return err
	}
	listener, err := listen(ctx, orders.GetListen())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel(nil)

	peers := make([]transport.Endpoint, len(orders.GetWorkers()))
	for i := range peers {
		peers[i] = runner.Endpoint(i)
	}
	mesh := transport.New(transport.Config{
		Deployment: orders.GetDeployment(), Epoch: orders.GetEpoch(), Self: int(orders.GetWorker()), Peers: peers,
		Trust: w.trust, Log: w.cfg.Log, Fence: func() { cancel(fencedError{orders.GetEpoch()}) },
		Savepoint: savepoint, CheckState: w.stateChecker(orders),
	})
	w.update(func() {
		w.runner, w.mesh, w.address = runner, mesh, listener.Addr().String()
		if orders.GetActivity() == topov1.Activity_ACTIVITY_STAND_BY {
			w.phase = topov1.WorkerPhase_WORKER_PHASE_STANDING_BY
		}
	})
	helpers.Go(func() { cancel(mesh.Run(ctx, listener)) })
	helpers.Go(func() { cancel(w.followOrders(ctx, orders, mesh)) })

	select {
	case <-w.released:
		return guard.Run(runner.Ready(), func() error { return runner.Run(ctx) })
	case <-w.cfg.Leave: // no task has started, so there is nothing to drain
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// listen listens on the given address, where peers may already expect this worker. If that fails, it takes any free
// port of the same host.
func listen(ctx context.Context, address string) (net.Listener, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("the address to listen on: %w", err)
	}
	var config net.ListenConfig
	if listener, err := config.Listen(ctx, "tcp", address); err == nil {
		return listener, nil
	}
	return config.Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
}

// update applies a change to the reported state under the lock, and requests a report.
func (w *worker) update(change func()) {
	w.mu.Lock()
	change()
	w.mu.Unlock()
	w.supervisor.requestReport()
}

func (w *worker) report() *topov1.WorkerReport {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := &topov1.WorkerReport{
		Pid: int64(os.Getpid()), Phase: w.phase, Address: w.address, Error: w.outcome,
		ReportId: w.reportID, Started: timestamppb.New(w.started), Displaced: w.displaced,
	}
	if w.runner != nil {
		r.Tasks, r.Problems, r.Checkpoints = w.runner.Reports(), w.runner.Problems(), w.runner.Checkpoints()
		r.HeardFrom = w.mesh.HeardFrom()
	}
	return r
}
