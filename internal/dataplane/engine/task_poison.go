package engine

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/encoding/stored"
)

// This file passes a task's calls through package poison while it searches for an input that kills the process. A
// search starts only with the process, so a bolt that is built outside a search is not wrapped, and pays nothing.

const (
	// trialBlocks is how many more batches a suspected call may send past its credit. Such a call runs alone, so its
	// receivers cannot return credit until it ends.
	trialBlocks = 4096
	// suspectPoll is how often a bolt that waits for its held suspects checks on them.
	suspectPoll = 10 * time.Millisecond
)

func (t *Task) searching() bool { return t.worker.cfg.Guard.Searching() }

// identify returns the hashes by which the search recognises a value that reaches the task's component at the given
// place. The origin may be zero.
func (t *Task) identify(place string, origin uint64, value any) poison.Input {
	hash := func(kind string, data []byte) uint64 {
		return xxhash.Sum64(append([]byte(t.component.Name+"\x00"+place+"\x00"+kind), data...))
	}
	in := poison.Input{Task: t.id}
	if origin != 0 {
		in.Origin = hash("origin", binary.LittleEndian.AppendUint64(nil, origin))
	}
	if data, err := stored.Marshal(value); err == nil {
		in.Value = hash("value", data)
	}
	return in
}

// guarded makes the call for an input. If the input is known to kill the process, it returns a permanent error instead.
func (t *Task) guarded(in poison.Input, call func() error) error {
	inRuntime := t.inRuntime.Swap(true)
	c, err := t.worker.cfg.Guard.Begin(t.worker.ctx, in)
	t.inRuntime.Store(inRuntime)
	if err != nil {
		return Permanent(err)
	}
	if c.Isolated() {
		t.maxBlocks += trialBlocks
		defer func() { t.maxBlocks -= trialBlocks }()
	}
	return t.watchCall(c, call)
}

// watchCall runs call, and tells the search how it ended: by a return, a panic or Goexit, or with its input still held.
func (t *Task) watchCall(c *poison.Call, call func() error) error {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := recover()
		if p == nil {
			c.Goexit()
			return
		}
		c.End(t.worker.ctx)
		panic(p)
	}()
	var heldBefore Held // a hook can be called within the call of an input
	b, isBolt := t.executor.(*Bolt)
	if isBolt {
		heldBefore = b.holding
	}
	err := call()
	returned = true
	if isBolt && b.holding != heldBefore {
		b.watchHeld(c)
	} else {
		c.End(t.worker.ctx)
	}
	return err
}

func (b *Bolt) watchHeld(c *poison.Call) {
	held := b.holding
	c.Hold(func() bool { return held.hold.open.Load() != held.serial || b.aborted() })
	if b.worker.cfg.Guard.MustPause(b.id) {
		b.raise(flagAlarm) // to leave the hot loop
	}
}

// awaitHeldSuspects keeps the bolt from its next input until its held suspects are settled, if the search requires
// that. The bolt sees a pause in its input, and gets an Idle call. It returns false if the run is cut short.
func (b *Bolt) awaitHeldSuspects() bool {
	guard := b.worker.cfg.Guard
	if !guard.Searching() || !guard.MustPause(b.id) {
		return true
	}
	if b.instance != nil && b.restoreCause == nil {
		_ = b.callHook("Idle", b.instance.Idle) // callHook reports the error
	}
	return b.waitUntil(func() bool {
		b.setAlarm(b.clock + suspectPoll)
		return !guard.MustPause(b.id)
	})
}

// guardInstance wraps the methods of an instance that has just been built.
func (b *Bolt) guardInstance() {
	if !b.searching() {
		return
	}
	for i, r := range b.receivers {
		b.instance.Handlers[i] = r.guard(b.instance.Handlers[i])
	}
	for _, hook := range []*func() error{&b.instance.Tick, &b.instance.Idle, &b.instance.Flush} {
		if *hook != nil {
			*hook = b.guardHook(*hook)
		}
	}
}

func (b *Bolt) guardHook(hook func() error) func() error {
	return func() error {
		if !b.searching() {
			return hook()
		}
		inRuntime := b.inRuntime.Swap(true)
		c := b.worker.cfg.Guard.BeginHook(b.worker.ctx, b.id)
		b.inRuntime.Store(inRuntime)
		return b.watchCall(c, hook)
	}
}

func (r *receiverOf[T]) guard(handler any) any {
	b, handle := r.bolt, handler.(func(T) error)
	return func(v T) error {
		if !b.searching() {
			return handle(v)
		}
		place, anchors := r.from.path(), b.inputAnchors()
		replayed := len(anchors) > 0 && b.isReplayed(anchors[0])
		if replayed { // a separate identity, since the program may have been fixed since the value was dead-lettered
			place += " replayed"
		}
		in := b.identify(place, b.origin(), v)
		in.Once = replayed
		return b.guarded(in, func() error { return handle(v) })
	}
}

// guardTimers wraps a bolt's timer method for the search. A timer's time serves as its origin, and its key as its
// value.
func guardTimers[K comparable](b *Bolt, spec *keyed.Spec, fire func(K, time.Time) error) func(K, time.Time) error {
	if !b.searching() {
		return fire
	}
	return func(key K, at time.Time) error {
		if !b.searching() {
			return fire(key, at)
		}
		in := b.identify("timer "+spec.Name, 0, key)
		in.Origin = in.Value + uint64(at.UnixNano())*0x9e3779b97f4a7c15 + 1
		in.Once = spec.Kind == keyed.ProcessingTimers // their times differ in each run, and a key's next timer is not a repeat
		return b.guarded(in, func() error { return fire(key, at) })
	}
}

// routeGuarded emits a root during a search. Emitting runs user code: the subscribers' key functions and the spout's
// time function.
func (s *spoutTask[T, ID]) routeGuarded(r *root[T, ID]) error {
	var at Position
	if s.locate != nil {
		at = s.locate(&r.value, &r.id)
		r.origin = s.originAt(at, &r.id)
	}
	in, refused := s.identify("", r.origin, r.value), true
	in.Once = s.component.Replays
	err := s.guarded(in, func() error {
		refused = false
		if s.locate == nil {
			return s.out.routeRoot(&r.value, r.bytes)
		}
		return s.routeLocated(r)
	})
	if l := s.ledger; refused && l != nil { // a poison record's position must advance too
		timeOf := l.timeOf
		l.timeOf = nil
		defer func() { l.timeOf = timeOf }()
		l.admit(r, at)
	}
	return err
}
