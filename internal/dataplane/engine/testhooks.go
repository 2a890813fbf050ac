package engine

import (
	"context"
	"log/slog"

	"github.com/topo/topo/internal/encoding/codec"
)

// This file is what package topotest needs. Each function rewrites a declared component before any worker has it, so a
// topology that is not under test pays nothing.

// Rehearsal is a topology that a test has taken over.
type Rehearsal struct {
	Components []*Component
	Dir        string // its durable folder
}

// RehearsalHook is embedded in topology.Topology. Its one method is unexported, so Rehearse can call into package topology
// without adding anything to that package's API.
type RehearsalHook func(dataDir string, log *slog.Logger) (Rehearsal, error)

func (h RehearsalHook) rehearsalHook() RehearsalHook { return h }

// Rehearse checks a *topology.Topology, and redirects everything that the topology stores to dataDir. The topology logs to
// log unless it has its own logger.
func Rehearse(topology interface{ rehearsalHook() RehearsalHook }, dataDir string, log *slog.Logger) (Rehearsal, error) {
	return topology.rehearsalHook()(dataDir, log)
}

// Carries reports whether the values of s are of type T.
func Carries[T any](s *Stream) bool {
	_, ok := s.codec.(*codec.Codec[T])
	return ok
}

// Watch has see called with each value of s, on its sender's goroutine. The subscribers get what it returns instead.
// sent is then called with the value, unless that is withdrawn.
func (s *Stream) Watch(see func(v any) any, sent func(v any)) {
	plain := s.newEmitter
	s.newEmitter = func(t *Task) emitter {
		e := plain(t)
		e.(storedRouter).watch(see, sent)
		return e
	}
}

func (e *emitterOf[T]) watch(see func(any) any, sent func(any)) {
	e.routers = append(e.routers, router[T]{visit: func(v *T) {
		emitted := any(*v)
		*v = see(emitted).(T)
		e.task.journal.ifKept(func() { sent(emitted) })
	}})
}

// Copy returns a value of s as another worker would receive it.
func (s *Stream) Copy(v any) (copied any, err error) {
	err = Protect(func() (err error) { // it calls the value's marshallers
		copied, err = s.codec.(interface{ Copy(any) (any, error) }).Copy(v)
		return err
	})
	return copied, err
}

// Intercept has each of the bolt's inputs executed by around, which may call execute for the bolt's own result.
func (c *Component) Intercept(around func(execute func() error) error) {
	plain := c.newExecutor
	c.newExecutor = func(t *Task) executor {
		b := plain(t).(*Bolt)
		build := b.factory
		b.factory = func(ctx context.Context, b *Bolt) (*BoltInstance, error) {
			instance, err := build(ctx, b)
			for i := 0; err == nil && i < len(b.receivers); i++ {
				instance.Handlers[i] = b.receivers[i].intercept(instance.Handlers[i], around)
			}
			return instance, err
		}
		return b
	}
}

func (*receiverOf[T]) intercept(handler any, around func(func() error) error) any {
	handle := handler.(func(T) error)
	return func(v T) error { return around(func() error { return handle(v) }) }
}

// OnWorker has note called whenever a worker prepares one of the component's tasks. It is given a function that cuts
// that worker's run short, with no drain.
func (c *Component) OnWorker(note func(crash func(cause error))) {
	plain := c.newExecutor
	c.newExecutor = func(t *Task) executor {
		note(t.worker.abort)
		return plain(t)
	}
}

// SetFeed is SetSpout for a test's values. Their watermark depends on no clock: it follows each value at once, and no
// time is too far ahead to move it.
func SetFeed[T any](c *Component, factory func(context.Context, *Task) (SpoutInstance[T, Position], error)) {
	SetLocate(c, func(_ *T, at *Position) Position { return *at })
	c.newExecutor = func(t *Task) executor {
		s := newSpout(t, factory).(*spoutTask[T, Position])
		if s.ledger != nil {
			s.ledger.scripted, s.ledger.pollEvery = true, never
		}
		return s
	}
}
