package engine

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/keygroup"
)

// keyedState is the keyed state of a bolt task. It outlives the bolt's instances, but not the attempt.
type keyedState struct {
	scope  keyed.Scope
	specs  []*keyed.Spec
	stores []keyed.Store // indexed like specs
	timers []timers
	// rewrites is the value of Worker.rewrites at the last snapshot.
	rewrites int64

	eventTime int64
	// restoredTime is the event time in the restored checkpoint, which is the latest of all the bolt's tasks. eventTime
	// is earlier only while it waits for inputs that were parked in that checkpoint.
	restoredTime int64
	inputOver    bool // the input has ended, so every event timer is due
	// watermark is eventTime as it was before the end of the input, when timers began to move it.
	watermark int64
}

func (s *keyedState) init(t *Task) {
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
	s.restoredTime, s.watermark = s.eventTime, s.eventTime
}

// now returns the event time by which an input is judged. p is the input's parked record, or nil on its first try.
func (s *keyedState) now(p *parked) int64 {
	if p != nil && p.restored {
		return p.eventTime
	}
	return max(s.eventTime, s.restoredTime)
}

// Store returns the task's store for a piece of state. Asking for state that the bolt has not declared stops the
// worker, since no input could ever succeed.
func (b *Bolt) Store(spec *keyed.Spec) keyed.Store {
	if !b.onOwnGoroutine() {
		b.refuseGoroutine("used its state")
		runtime.Goexit() // there is nothing safe to return, and a panic would end the process
	}
	for i, own := range b.state.specs {
		if own == spec {
			return b.state.stores[i]
		}
	}
	err := fmt.Errorf("%s used a zero State or Timers: make it with NewState or NewTimers", b)
	if spec != nil {
		err = fmt.Errorf("%s used the state %q, which AddBolt was not given with Keep or OnTimer", b, spec.Name)
	}
	b.worker.abort(err)
	panic(err)
}

func (b *Bolt) snapshot(cut *Cut) error {
	s := &b.state
	if asked := b.worker.rewrites.Load(); asked != s.rewrites {
		s.rewrites = asked
		for _, store := range s.stores {
			store.Rewrite()
		}
	}
	for i, spec := range s.specs {
		snapshot, err := s.stores[i].Snapshot()
		if err != nil {
			return err
		}
		cut.Shards = append(cut.Shards, ShardCut{Snapshot: snapshot, Shard: checkpoint.Shard{
			Component: cut.Component, State: spec.Name, Shape: spec.Shape(), From: s.scope.From, To: s.scope.To,
		}})
		if spec.Kind == keyed.EventTimers && s.now(nil) != noTime {
			cut.Watermark, cut.BeforeEnd = new(s.now(nil)), s.watermark
		}
		b.SetGauge("keys in "+spec.Name, float64(s.stores[i].Len()))
	}
	b.reviewPrecautions()
	return b.snapshotParked(cut)
}

// written reports whether the present call has written to the state.
func (s *keyedState) written() bool { return slices.ContainsFunc(s.stores, keyed.Store.Written) }
