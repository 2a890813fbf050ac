package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/internal/checkpoint"
	"github.com/topo/topo/internal/keyed"
	"github.com/topo/topo/internal/keygroup"
)

// state is the keyed state of a bolt task. It outlives the bolt's instances, but not the attempt.
type state struct {
	scope  keyed.Scope
	specs  []*keyed.Spec
	stores []keyed.Store // by spec
	timers []timers

	eventTime int64
	inputOver bool // every event timer is due
}

func (s *state) init(t *Task) {
	s.scope.From, s.scope.To = keygroup.Range(t.index, t.CountOf(t.component.Name))
	s.scope.Now, s.specs, s.eventTime = time.Now().UnixNano(), t.component.States, noTime
	for _, spec := range s.specs {
		store := spec.NewStore(&s.scope)
		s.stores = append(s.stores, store)
		if spec.Kind != keyed.Values {
			s.timers = append(s.timers, timers{spec, store.(timerQueue)})
		}
	}
	if at, ok := t.worker.cfg.Attempt.From.Watermarks[t.component.Name]; ok {
		s.eventTime = at
	}
}

// Store returns the task's store of a piece of state. It panics if the bolt has not declared that.
func (b *Bolt) Store(spec *keyed.Spec) keyed.Store {
	for i, own := range b.state.specs {
		if own == spec {
			return b.state.stores[i]
		}
	}
	if spec == nil {
		panic(errors.New("a zero State or Timers was used: make it with NewState or NewTimers"))
	}
	panic(fmt.Errorf("%s used the state %q, which AddBolt was not given with Keep or OnTimer", b, spec.Name))
}

// storesOf returns the task's store, if any, that has keys in a shard.
func (s *state) storesOf(shard checkpoint.Shard) []keyed.Store {
	for i, spec := range s.specs {
		if spec.Name == shard.State && shard.From < s.scope.To && s.scope.From < shard.To {
			return s.stores[i : i+1]
		}
	}
	return nil
}

func (b *Bolt) snapshot(cut *Cut) error {
	s := &b.state
	for i, spec := range s.specs {
		snapshot, err := s.stores[i].Snapshot()
		if err != nil {
			return err
		}
		cut.Shards = append(cut.Shards, ShardCut{Snapshot: snapshot, Shard: checkpoint.Shard{
			Component: cut.Component, State: spec.Name, Shape: spec.Shape(), From: s.scope.From, To: s.scope.To,
		}})
		if spec.Kind == keyed.EventTimers && s.eventTime != noTime {
			cut.Watermark = new(s.eventTime)
		}
		b.SetGauge("keys in "+spec.Name, float64(s.stores[i].Len()))
	}
	return nil
}

// atomically makes each call of an input's handler all or nothing for the state.
func atomically[T any](b *Bolt, handle func(T) error) func(T) error {
	return func(v T) error {
		b.state.scope.Call++
		emitted := b.count.emitted
		if err := handle(v); err != nil {
			return b.undo(err, emitted)
		}
		return nil
	}
}

// callAtomically makes a call of Tick, Idle or Flush all or nothing for the state. The next call starts from the same
// state, and would emit the same again, so a failed one that has both written and emitted sets the attempt back.
func (b *Bolt) callAtomically(name string, hook func() error) error {
	b.state.scope.Call++
	emitted := b.count.emitted
	err := Protect(hook)
	if err != nil && !isPanic(err) && b.state.written() && (!b.state.rollback() || b.count.emitted != emitted) {
		b.doom(fmt.Errorf("%s: %w", name, err))
	}
	return err
}

// written reports whether the present call has written to the state.
func (s *state) written() bool { return slices.ContainsFunc(s.stores, keyed.Store.Written) }

// rollback undoes the present call's writes, and reports whether it could undo them all.
func (s *state) rollback() bool {
	whole := true
	for _, store := range s.stores {
		whole = store.Rollback() && whole
	}
	return whole
}

// undo discards the writes of a call that has failed. Where the verdict would then leave a trace of the call, or repeat
// what it emitted, it sets the attempt back.
func (b *Bolt) undo(err error, emittedBefore uint64) error {
	whole := b.state.rollback()
	switch {
	case IsPermanent(err) && !whole:
		return fmt.Errorf("%s (after an Update that cannot be undone)", errorText(err))
	case IsUnavailable(err) && (!whole || b.count.emitted != emittedBefore):
		b.doom(err)
	}
	return err
}

// doom stops a bolt whose state or output lacks something, and sets the attempt back with no record to blame.
func (b *Bolt) doom(err error) {
	if b.doomed == nil {
		b.stop(err)
		b.noteError(err)
		b.blameNone()
	}
}

// stop has the bolt do nothing more than send its outcomes.
func (b *Bolt) stop(cause error) {
	b.doomed = cause
	b.raise(flagAlarm) // to leave the hot loop
}

// awaitSetback leaves it to a spout to end the attempt, since only that knows which record to blame. It does so itself
// if none does, as when the failed input was emitted on one that had been settled. It must wait on the task's own
// goroutine: a chained sender's may be that of the very spout.
func (b *Bolt) awaitSetback() {
	if b.doomed == nil {
		return
	}
	const patience = 10 * time.Second
	b.sendOutcomes()
	select {
	case <-b.worker.ctx.Done():
	case <-time.After(patience):
		b.blameNone()
	}
}

func (b *Bolt) blameNone() {
	b.worker.setBack(&Setback{Reason: fmt.Sprintf("%s: %s", b, errorText(b.doomed))})
}
