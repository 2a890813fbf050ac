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
	"github.com/topo/topo/internal/observe/tap"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// runner runs the worker's tasks: one engine, or for a topology with state a series of them.
type runner interface {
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

type stateless struct{ *engine.Worker }

func (s stateless) Endpoint(worker int) transport.Endpoint { return s.Peer(worker) }

func newRunner(cfg Config, orders *privatepb.Orders, taps *tap.Board, guard *poison.Guard, report chan struct{}) (runner, error) {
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
		Taps:  taps, Guard: guard, Lost: report,
	}
	if cfg.Checkpoints == nil {
		engineConfig.TrialStamp = interlude(backup, orders)
		eng, err := engine.New(engineConfig)
		return stateless{eng}, err
	}

	checkpoints, err := checkpointing(*cfg.Checkpoints, orders)
	if err != nil {
		return nil, err
	}
	return recovery.New(checkpoints, engineConfig)
}
