package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/keygroup"
)

// Attempt makes a worker one attempt of a checkpointed topology: it starts from a checkpoint, takes part in later
// ones, and ends with a *RestoreError when a worker or a stream is lost, or a failed call cannot be undone.
type Attempt struct {
	// From is what to start from. It is empty on a first run.
	From checkpoint.Content
	// Timeline tells which dead letters the restore undoes, and stamps the new ones.
	Timeline deadletter.Timeline
	// Precautions are those that the failures of earlier attempts call for.
	Precautions []Precaution

	// Cut is called by each task as it passes a barrier. RequestCheckpoint asks for a barrier soon. Neither may block.
	Cut               func(Cut)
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
	// Positions are a spout's. A negative Next forgets a partition. The map is nil if the spout has none to tell of.
	Positions map[string]checkpoint.Position
	// Done says that a spout's task waits for nothing but the last checkpoint. It is true for a bolt that has no parked input.
	Done bool
	// ParkedFor is the number of cuts, this one included, that have had the bolt's oldest parked input.
	ParkedFor int
	// Letters says that the task has written or replayed a dead letter since the barrier before.
	Letters bool

	Watermark *int64 // of a bolt with event timers, once it has one
	BeforeEnd int64  // the same, without what the timers that fired at the end of the input have added
	Shards    []ShardCut
}

// ShardCut is a snapshot of one store, and the shard that it belongs to, which has no parts yet.
type ShardCut struct {
	checkpoint.Shard
	keyed.Snapshot
}

// RestoreError ends an attempt whose state can no longer be trusted.
type RestoreError struct {
	Reason string
	// Precautions keep the same failure from ending the next attempt.
	Precautions []Precaution
}

func (s *RestoreError) Error() string { return s.Reason }

// ErrHung is in the error of a run that has left a task behind.
var ErrHung = errors.New("is still in a call that ignores the end of its context")

// setBack ends the attempt, unless the last checkpoint is committed and nothing can be lost.
func (w *Worker) requestRestore(s *RestoreError) {
	if w.lastCommitted.Load() {
		w.abort(errStopped)
	}
	w.abort(s)
}

// Stopped is closed when the run has been cut short, or is over.
func (w *Worker) Stopped() <-chan struct{} { return w.ctx.Done() }

// Cause says why the worker has Stopped.
func (w *Worker) Cause() error { return context.Cause(w.ctx) }

// Restore loads the state of the worker's tasks, before Run. An error from read is passed on.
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

// ownersOf returns the tasks that can have a share in a shard.
func (w *Worker) ownersOf(shard checkpoint.Shard) []placement {
	placements := w.layout.byName[shard.Component]
	if shard.State == ParkedState || len(placements) == 0 {
		return placements
	}
	owner := func(group int) int { return keygroup.Owner(min(max(group, 0), keygroup.Count-1), len(placements)) }
	return placements[owner(shard.From) : owner(max(shard.From, shard.To-1))+1]
}

// Barrier starts a checkpoint at this worker's spouts. Every task must have given its Cut for the one before. If that
// has not been committed, this one takes its place.
func (w *Worker) Barrier() { w.raiseInSpouts(flagBarrier) }

// Rewrite makes the next snapshot of each task's state whole.
func (w *Worker) Rewrite() { w.rewrites.Add(1) }

// Committed tells the spouts that the checkpoint is durable. After the last, the tasks end. parkedFor is the most of
// any Cut.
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
