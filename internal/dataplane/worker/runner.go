package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Runner runs the tasks of one process, on a cluster or standalone. It is an engine.Worker or, for a topology with
// state, a recovery.Worker, which runs a series of those. The two types document the methods.
type Runner interface {
	Run(context.Context) error
	Ready() <-chan struct{}
	Endpoint(worker int) transport.Endpoint

	SetActive(bool)
	SetSuccessors(tasks map[string]uint32)
	Drain(timeout time.Duration)
	Leave(timeout time.Duration)

	Reports() []*topov1.TaskReport
	Problems() []*topov1.Problem
	Checkpoints() *topov1.Checkpoints
}

// NewRunner returns the Runner for cfg. checkpoints is nil for a topology without state.
func NewRunner(cfg engine.Config, checkpoints *recovery.Config) (Runner, error) {
	if checkpoints != nil {
		return recovery.New(*checkpoints, cfg)
	}
	w, err := engine.New(cfg)
	return stateless{w}, err
}

// stateless adapts an engine.Worker, which does not know package transport.
type stateless struct{ *engine.Worker }

func (s stateless) Endpoint(worker int) transport.Endpoint { return s.Peer(worker) }

// runnerFor returns the Runner for the tasks that the supervisor's first orders give this worker.
func (w *worker) runnerFor(orders *privatepb.Orders, guard *poison.Guard) (Runner, error) {
	cfg := w.cfg
	if orders.GetFingerprint() != cfg.Fingerprint {
		return nil, errors.New("this worker built another graph than the one that was submitted: " +
			"the components, streams and groupings must depend only on the program, its arguments and its files")
	}
	self, workers := int(orders.GetWorker()), len(orders.GetWorkers())
	if self >= workers {
		return nil, fmt.Errorf("the orders are for worker %d of %d", self, workers)
	}
	tasks := map[string][]int{}
	for name, placed := range orders.GetTasks() {
		for _, worker := range placed.GetWorkers() {
			tasks[name] = append(tasks[name], int(worker))
		}
	}
	backup, err := letterBackup(cfg, orders)
	if err != nil {
		return nil, err
	}
	engineConfig := engine.Config{
		Topology: orders.GetTopology(), Components: cfg.Components,
		Tasks: tasks, Self: self, Workers: workers, DrainTimeout: cfg.DrainTimeout, MaxLetterBytes: cfg.MaxLetterBytes,
		HostID: orders.GetHostId(), Dir: orders.GetDataDir(), LetterBackup: backup,
		Claim: func() (string, error) { return orders.GetClusterId(), nil }, // a name runs once in a cluster
		Log:   cfg.Log.With("topology", orders.GetTopology(), "worker", self),
		Taps:  &w.inspected.Taps, Guard: guard, Lost: w.supervisor.due,
	}
	if cfg.Checkpoints == nil {
		engineConfig.TrialStamp = trialStamp(backup, orders)
		return NewRunner(engineConfig, nil)
	}

	checkpoints, err := checkpointing(*cfg.Checkpoints, orders)
	if err != nil {
		return nil, err
	}
	return NewRunner(engineConfig, &checkpoints)
}
