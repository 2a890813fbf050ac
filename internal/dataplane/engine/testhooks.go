package engine

import (
	"context"
	"log/slog"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/encoding/codec"
)

// This file has the hooks that package topotest needs. Each hook rewrites a declared component before any worker has
// it, so a topology that is not under test pays nothing.

// Rehearsal is a topology that a test has taken over.
type Rehearsal struct {
	Components []*Component
	Dir        string // the topology's durable folder
}

// RehearsalHook is hidden in each topology.Topology, so that Rehearse can call into package topology without adding
// anything to that package's API.
type RehearsalHook func(dataDir string, log *slog.Logger) (Rehearsal, error)

// Rehearse checks a *topology.Topology, and redirects everything that the topology stores to dataDir. The topology logs to
// log unless it has its own logger.
func Rehearse(topology opaque.Holder[RehearsalHook], dataDir string, log *slog.Logger) (Rehearsal, error) {
	r, err := (*opaque.In(topology))(dataDir, log)
	for _, c := range r.Components {
		c.rehearsed = true
	}
	return r, err
}

// Rehearsed reports whether a bolt runs under a test, and so on a fake clock. ctx must be the bolt's own context.
func Rehearsed(ctx context.Context) bool {
	b, ok := ctx.Value(boltKey{}).(*Bolt)
	return ok && b.component.rehearsed
}

// Carries reports whether the values of s are of type T.
func Carries[T any](s *Stream) bool {
	_, ok := s.codec.(*codec.Codec[T])
	return ok
}

// Watch calls see with each value of s, on the sender's goroutine, and the subscribers get the value that see returns.
// It later calls sent with the original value, unless the emit is withdrawn.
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
	err = Protect(func() (err error) { // Copy calls the value's own marshallers, which may panic
		copied, err = s.codec.(interface{ Copy(any) (any, error) }).Copy(v)
		return err
	})
	return copied, err
}

// Intercept calls around for each of the bolt's inputs. around may call execute to run the bolt's own method.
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

// OnWorker calls note whenever a worker prepares one of the component's tasks. note gets a function that aborts that
// worker without a drain.
func (c *Component) OnWorker(note func(crash func(cause error))) {
	plain := c.newExecutor
	c.newExecutor = func(t *Task) executor {
		note(t.worker.abort)
		return plain(t)
	}
}

// SetFeed is SetSpout for a test's values. Their watermark depends on no clock. It follows each value at once, and no
// timestamp is rejected as implausible.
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
