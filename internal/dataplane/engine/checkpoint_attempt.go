package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/keygroup"
)

// Attempt makes a worker one attempt of a checkpointed topology. The worker starts from a checkpoint and takes part in
// later checkpoints. It ends with a *RestoreError when a worker or a stream is lost, or when a failed call cannot be
// undone.
type Attempt struct {
	// From is the checkpoint to start from. It is empty on a first run.
	From checkpoint.Content
	// Timeline says which dead letters the restore undoes, and stamps new dead letters.
	Timeline deadletter.Timeline
	// Precautions were requested by the failures of earlier attempts.
	Precautions []Precaution

	// Cut is called by each task as it passes a barrier. Unless lettersStored is nil, the cut may not be committed, and no
	// other barrier may start, until that channel is closed. RequestCheckpoint asks for a barrier soon. Neither may block.
	Cut               func(c Cut, lettersStored <-chan struct{})
	RequestCheckpoint func()
}

// Position is a record's partition, and the offset at which reading goes on after it.
type Position struct {
	Partition string
	Next      int64
}

// Cut is a task's part of a checkpoint.
type Cut struct {
	Component string
	// Positions has a spout's position in each partition. A negative Next removes the partition from the checkpoint. The
	// map is nil if the spout has no positions to report.
	Positions map[string]checkpoint.Position
	// Done says that a spout's task waits for nothing but the last checkpoint. It is true for a bolt that has no parked input.
	Done bool
	// ParkedFor is the number of cuts, including this cut, that contain the bolt's oldest parked input.
	ParkedFor int
	// Letters says that the task has written or replayed a dead letter since the previous barrier.
	Letters bool

	Watermark *int64 // the event time of a bolt with event timers; nil before its first watermark
	BeforeEnd int64  // the event time before the end of the input made all timers fire
	Shards    []ShardCut
}

// ShardCut is a snapshot of one store, and the shard that it belongs to. The shard gets its parts when the runs are written.
type ShardCut struct {
	checkpoint.Shard
	keyed.Snapshot
}

// RestoreError ends an attempt whose state can no longer be trusted. The topology must restore its last checkpoint.
type RestoreError struct {
	Reason string
	// Precautions keep the same failure from ending the next attempt.
	Precautions []Precaution
}

func (s *RestoreError) Error() string { return s.Reason }

// ErrHung is wrapped by the error of a run that ended while a task was still in a call.
var ErrHung = errors.New("is still in a call that ignores the end of its context")

// requestRestore ends the attempt with the given error. Once the last checkpoint is committed nothing can be lost, so
// the worker just stops.
func (w *Worker) requestRestore(s *RestoreError) {
	if w.lastCommitted.Load() {
		w.abort(errStopped)
	}
	w.abort(s)
}

// Stopped returns a channel that is closed when the run has been cut short, or is over.
func (w *Worker) Stopped() <-chan struct{} { return w.ctx.Done() }

// Cause returns the reason why the worker has stopped.
func (w *Worker) Cause() error { return context.Cause(w.ctx) }

// Restore loads the state of the worker's tasks. It must be called before Run, and returns any error from read
// unchanged.
func (w *Worker) Restore(read func(checkpoint.Part) ([]byte, error)) error {
	for _, shard := range w.cfg.Attempt.From.Shards {
		var loaders []func(run []byte) error
		for _, s := range w.ownersOf(shard) {
			t := w.tasks[s.id]
			if t == nil || t.component.IsSpout() {
				continue
			}
			b := t.executor.(*Bolt)
			if shard.State == ParkedState {
				loaders = append(loaders, b.restoreParked)
				break
			}
			for i, spec := range b.state.specs {
				if spec.Name == shard.State && shard.From < b.state.scope.To && b.state.scope.From < shard.To {
					loaders = append(loaders, b.state.stores[i].Load)
				}
			}
		}
		if len(loaders) == 0 {
			continue
		}
		for _, part := range shard.Parts {
			run, err := read(part)
			if err != nil {
				return err
			}
			for _, load := range loaders {
				if err := Protect(func() error { return load(run) }); err != nil {
					return fmt.Errorf("state %q of %s cannot be restored: %w", shard.State, shard.Component, err)
				}
			}
		}
	}
	return nil
}

// ownersOf returns the tasks that can own some of a shard's keys.
func (w *Worker) ownersOf(shard checkpoint.Shard) []placement {
	placements := w.layout.byName[shard.Component]
	if shard.State == ParkedState || len(placements) == 0 {
		return placements
	}
	owner := func(group int) int { return keygroup.Owner(min(max(group, 0), keygroup.Count-1), len(placements)) }
	return placements[owner(shard.From) : owner(max(shard.From, shard.To-1))+1]
}

// Barrier starts a checkpoint at this worker's spouts. Every task must have delivered its Cut for the previous barrier.
// If the previous checkpoint was not committed, the new one replaces it.
func (w *Worker) Barrier() { w.raiseInSpouts(flagBarrier) }

// Rewrite makes each task's next snapshot a full snapshot instead of a delta.
func (w *Worker) Rewrite() { w.rewrites.Add(1) }

// Committed tells the spouts that the checkpoint is durable. If last is set, the tasks then end. parkedFor is the
// highest ParkedFor of any Cut.
func (w *Worker) Committed(last bool, parkedFor int) {
	w.parkedFor.Store(int64(parkedFor))
	w.lastCommitted.Store(last)
	w.raiseInSpouts(flagCommit)
}

func (w *Worker) raiseInSpouts(flag int32) {
	for _, t := range w.local {
		if t.component.IsSpout() {
			t.raise(flag)
		}
	}
}

// CheckpointStore returns the URL of the topology's checkpoints and the id of its state, or "" if it has no state.
func (t *Task) CheckpointStore() (url, stateID string) {
	if !t.worker.checkpointed() {
		return "", ""
	}
	return t.worker.cfg.CheckpointStore, t.worker.cfg.Attempt.From.StateID
}

// MovedFrom reports whether none of the component's tasks is on any of the hosts, unless the component may move.
func (t *Task) MovedFrom(hosts []string) bool {
	cfg := &t.worker.cfg
	// A supervisor of an earlier release does not say where the other workers are, or whether the component may move.
	if !cfg.Standalone && len(cfg.Hosts) < cfg.Workers || slices.Contains(cfg.MayMove, t.component.Name) {
		return false
	}
	return !slices.ContainsFunc(t.vertex.workers, func(worker int) bool {
		if worker == cfg.Self {
			return slices.Contains(hosts, cfg.HostID)
		}
		return slices.Contains(hosts, cfg.Hosts[worker])
	})
}
