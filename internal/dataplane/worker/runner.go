package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/objects"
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
		Hosts: orders.GetCheckpoints().GetHosts(), MayMove: orders.GetCheckpoints().GetMayMove(),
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

// checkpointing completes the topology's checkpoint settings with those in the supervisor's orders. There is no default
// store, because the topology would lose a folder on this host as soon as it moved.
func checkpointing(cfg recovery.Config, orders *privatepb.Orders) (recovery.Config, error) {
	given := orders.GetCheckpoints()
	cfg.Cluster, cfg.Epoch, cfg.Deployment = orders.GetClusterId(), orders.GetEpoch(), orders.GetDeployment()
	cfg.Savepoint, cfg.Revision, cfg.Accepted = given.GetSavepoint(), given.GetRevision(), given.GetAccepted()
	cfg.Checkpointed, cfg.Forget = given.GetCheckpointed(), slices.Concat(cfg.Forget, given.GetForget())
	if cfg.Store = cmp.Or(cfg.Store, given.GetStore()); cfg.Store == "" {
		return cfg, errors.New("the topology has state and nowhere to keep it: " +
			"start the supervisors with --checkpoints URL, or give it the setting topology.Checkpoints")
	}
	if err := objects.CheckShared(cfg.Store); err != nil {
		return cfg, fmt.Errorf("topology.Checkpoints: %w", err)
	}
	return cfg, nil
}

// letterBackup returns the checkpoint store, which keeps a copy of the dead letters even for a topology without state.
// It returns nil if neither the topology nor the supervisor names a store.
func letterBackup(cfg Config, orders *privatepb.Orders) (objects.Store, error) {
	url := cmp.Or(cfg.Store, orders.GetCheckpoints().GetStore())
	if url == "" {
		return nil, nil
	}
	if err := objects.CheckShared(url); err != nil {
		return nil, fmt.Errorf("topology.Checkpoints: %w", err)
	}
	return objects.Open(url)
}

// trialStamp returns engine.Config.TrialStamp for a revision without state, or nil if the revision is not on trial or
// store is nil. The function reads the store only at its first call, because the previous revision is still taking
// checkpoints while this one is staged.
func trialStamp(store objects.Store, orders *privatepb.Orders) func(context.Context) (*deadletter.Stamp, error) {
	given := orders.GetCheckpoints()
	if store == nil || given.GetRevision() <= given.GetAccepted() {
		return nil
	}
	owner := checkpoint.Owner{Deployment: orders.GetDeployment(), Revision: given.GetRevision(), Accepted: given.GetAccepted()}
	var mu sync.Mutex
	var stamp *deadletter.Stamp
	known := false
	return func(ctx context.Context) (_ *deadletter.Stamp, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !known {
			stamp, err = checkpoint.TrialStamp(ctx, store.Below(orders.GetTopology(), "checkpoints"), owner)
			known = err == nil
		}
		return stamp, err
	}
}
