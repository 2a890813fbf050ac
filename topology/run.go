package topology

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/dataplane/worker"
	"github.com/topo/topo/internal/deadletter"
)

// Run runs all of t's tasks in this process. It reads no flags or environment, and handles no signals.
//
// When ctx is cancelled or every spout has ended, Run drains: it stops the spouts, flushes the bolts in the graph's
// order, acks the spouts' values, and closes everything. It then returns nil. It returns an error for a mistake in the
// declaration, a task that cannot start, or a failed last Flush or Close. It also does if the drain has not finished
// [DrainTimeout] after ctx was cancelled, and that error says what was left unacked.
func Run(ctx context.Context, t *Topology) (err error) {
	if err := t.check(); err != nil {
		return err
	}
	host, hostErr := os.Hostname()
	dir, dirErr := filepath.Abs(filepath.Join(t.dataDir, t.name))
	if err := errors.Join(hostErr, dirErr); err != nil {
		return t.cannotRun(err)
	}
	folder := newFolder(dir)
	defer func() { err = errors.Join(err, folder.lock.Close()) }()

	backup, err := deadletter.StandaloneBackup(dir, t.checkpoints.Store)
	if err != nil {
		return t.cannotRun(err)
	}
	tasks := map[string][]int{}
	for _, c := range t.components {
		tasks[c.Name] = make([]int, c.tasks)
	}
	log := t.log().With("topology", t.name)
	guard := poison.New(dir, 0, poison.UnknownExit, log)
	lost := make(chan struct{}, 1)
	w, err := worker.NewRunner(engine.Config{
		Topology: t.name, Components: t.engineComponents(), Tasks: tasks, Workers: 1, Standalone: true,
		DrainTimeout: t.drainTimeout, MaxLetterBytes: t.maxLetterBytes, HostID: host, Dir: dir, Claim: folder.claim,
		Log: log, Guard: guard, Lost: lost, LetterBackup: backup,
	}, t.recoveryConfig(filepath.Dir(dir)))
	if err != nil {
		return t.cannotRun(err)
	}
	stopServing, err := t.serveMetrics()
	if err != nil {
		return t.cannotRun(err)
	}
	defer func() { err = errors.Join(err, stopServing()) }()
	run := newStandaloneRun(w, dir, log)
	t.running.Store(run)
	defer context.AfterFunc(ctx, func() { w.Drain(t.drainTimeout) })()
	return guard.Run(w.Ready(), func() error {
		defer run.recordLosses(lost)() // must stop before the guard does, which removes the folder if it is empty
		defer run.recordUnacked()
		return w.Run(context.WithoutCancel(ctx))
	})
}

// recoveryConfig returns the checkpoint settings with the given default store, or nil if t has no state.
func (t *Topology) recoveryConfig(defaultStore string) *recovery.Config {
	if !t.checkpointed() {
		return nil
	}
	cfg := t.checkpoints
	cfg.Store = cmp.Or(cfg.Store, defaultStore)
	return &cfg
}

// Work runs one worker of a submitted topology in this process. It is for a program that embeds a supervisor, which
// provides the ticket. Work returns when the supervisor has drained the worker. Cancelling ctx stops the worker at
// once, as a kill would.
//
// A topology's own program needs only [Main].
func Work(ctx context.Context, t *Topology, ticket string) error { return t.work(ctx, ticket, nil) }

func (t *Topology) work(ctx context.Context, ticket string, leave <-chan struct{}) error {
	if err := t.check(); err != nil {
		return err
	}
	return worker.Run(ctx, worker.Config{
		Components: t.engineComponents(), Fingerprint: t.fingerprint(), DrainTimeout: t.drainTimeout,
		MaxLetterBytes: t.maxLetterBytes, Store: t.checkpoints.Store, Log: t.log(), Ticket: ticket, Leave: leave,
		Checkpoints: t.recoveryConfig(""),
	})
}
