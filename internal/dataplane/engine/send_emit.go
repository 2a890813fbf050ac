package engine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/observe/tap"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// MaxTupleBytes is the size of the largest value that can be emitted.
const MaxTupleBytes = 64 << 20

// emitter is a task's end of a stream, with its type hidden.
type emitter interface{ flush() }

// storedRouter is any emitterOf, with its type hidden.
type storedRouter interface {
	// subscribe adds a subscriber: the given input of the bolt whose tasks are placements.
	subscribe(placements []placement, input int, grouping topov1.Grouping)
	// routeStored decodes the value of a dead letter, passes it to guard unless that is nil, and delivers it.
	routeStored(value []byte, guard ReplayGuard) error
	// watch implements Stream.Watch.
	watch(see func(any) any, sent func(any))
	// startNumbering is described in send_numbering.go.
	startNumbering(b *Bolt, s *Stream)
}

// rootRouter is the emitter of a spout. An error means that the root can never be delivered.
type rootRouter[T any] interface {
	routeRoot(v *T, size int) error
	// fansOut reports whether a root can have several deliveries.
	fansOut() bool
}

// emitterOf is one task's end of one stream.
//
// It panics on a value that cannot be sent. The deliveries made before the panic are valid, and the panic fails the
// trees that they belong to.
type emitterOf[T any] struct {
	task    *Task
	codec   *codec.Codec[T]
	tap     *tap.Point
	routers []router[T]
	direct  []router[T]
	pool    *sync.Pool // see fanOut
	only    *outlet[T] // set if every value goes to this one outlet
	value   T          // the value being emitted, kept here so that taking its address allocates nothing

	numbering *numbering // nil unless repeated ids are numbered
}

// router applies one subscriber's grouping.
type router[T any] struct {
	fanOut[T]
	grouping topov1.Grouping
	turn     int
	hash     func(*T) uint64
	sent     []uint64 // values sent to each task; used by a partial-key grouping with kept outlets
	choose   func(v T, tasks int, to []int) []int
	chosen   []int
	visit    func(*T) // a test's observer, called in place of a grouping: see testhooks.go
}

// connect returns an emitter that delivers to all of a stream's subscribers.
func (t *Task) connect(s *Stream) emitter {
	e := s.newEmitter(t)
	for _, c := range t.worker.layout.components {
		for index, in := range c.Inputs {
			if in.From == s {
				e.(storedRouter).subscribe(t.worker.layout.byName[c.Name], index, in.Grouping)
			}
		}
	}
	if b, ok := t.executor.(*Bolt); ok && s.Owner == t.component && !t.component.EmitsOnce {
		e.(storedRouter).startNumbering(b, s)
	}
	return e
}

func (e *emitterOf[T]) subscribe(placements []placement, input int, grouping topov1.Grouping) {
	route := placements[0].component.Inputs[input].route.(Route[T])
	switch grouping {
	case topov1.Grouping_GROUPING_GLOBAL:
		placements = placements[:1]
	case topov1.Grouping_GROUPING_LOCAL_OR_SHUFFLE:
		if local := e.task.worker.placementsOf[placements[0].vertex.number]; local != nil {
			placements = local
		}
	}
	r := router[T]{grouping: grouping, choose: route.Choose, turn: e.task.index % len(placements)}
	r.fanOut = fanOut[T]{sender: e.task, targets: placements, input: input, codec: e.codec, chained: route.Chained, pool: e.pool}
	r.init()
	if route.NewHash != nil {
		r.hash = route.NewHash()
	}
	if grouping == topov1.Grouping_GROUPING_PARTIAL_KEY {
		r.sent = make([]uint64, len(r.kept))
	}
	if grouping == topov1.Grouping_GROUPING_DIRECT {
		e.direct = append(e.direct, r)
	} else {
		e.routers = append(e.routers, r)
	}
	e.only = nil
	if len(placements) == 1 && len(e.routers) == 1 && e.direct == nil && r.choose == nil {
		e.only = r.outlet(0)
	}
}

// plain reports whether routing is just a call of e.only.put. The hot paths then make that call directly.
func (e *emitterOf[T]) plain(size int) bool {
	return e.only != nil && size <= MaxTupleBytes && !e.tap.Open()
}

// route delivers v to every subscriber whose grouping is not direct.
func (e *emitterOf[T]) route(v *T, size int) {
	if size > MaxTupleBytes {
		panic(fmt.Errorf("the emitted value takes more than the limit of %d MiB, or is cyclic", MaxTupleBytes>>20))
	}
	if e.tap.Open() {
		e.tap.Offer(v, e.task.index, size)
	}
	for i := range e.routers {
		r := &e.routers[i]
		switch r.grouping {
		case topov1.Grouping_GROUPING_FIELDS:
			to := 0
			if len(r.targets) > 1 {
				to = keygroup.Owner(keygroup.Of(r.hash(v)), len(r.targets))
			}
			r.outlet(to).put(v, size)
		case topov1.Grouping_GROUPING_PARTIAL_KEY:
			r.outlet(r.lessLoaded(r.hash(v))).put(v, size)
		case topov1.Grouping_GROUPING_ALL:
			for to := range r.targets {
				r.outlet(to).put(v, size)
			}
		case topov1.Grouping_GROUPING_CUSTOM:
			r.chosen = r.choose(*v, len(r.targets), r.chosen[:0])
			for _, to := range r.chosen {
				r.checkedOutlet(to).put(v, size)
			}
		case topov1.Grouping_GROUPING_UNSPECIFIED:
			r.visit(v)
		default:
			r.turn++
			if r.turn == len(r.targets) {
				r.turn = 0
			}
			r.outlet(r.turn).put(v, size)
		}
	}
}

func (e *emitterOf[T]) routeRoot(v *T, size int) error {
	if e.plain(size) {
		e.only.put(v, size)
	} else {
		e.route(v, size)
	}
	return nil
}

func (e *emitterOf[T]) fansOut() bool {
	return len(e.routers) != 1 || e.routers[0].grouping == topov1.Grouping_GROUPING_ALL || e.routers[0].choose != nil
}

func (e *emitterOf[T]) routeStored(value []byte, guard ReplayGuard) error {
	if len(value) == 0 {
		return errors.New("it has no value to replay")
	}
	if err := stored.Unmarshal(value, &e.value); err != nil {
		return fmt.Errorf("its value cannot be read: %w", err)
	}
	if guard != nil {
		if err := guard(&e.value); err != nil {
			return err
		}
	}
	e.route(&e.value, e.codec.Size(&e.value))
	return nil
}

// lessLoaded returns whichever of a key's two tasks this sender has sent fewer values to. Senders that borrow their
// outlets share their counts.
func (r *router[T]) lessLoaded(hash uint64) int {
	n := len(r.targets)
	to := keygroup.Owner(keygroup.Of(hash), n)
	if n == 1 {
		return to
	}
	other := (to + 1 + int(hash>>33)%(n-1)) % n
	if r.kept == nil {
		gates := r.sender.worker.gates
		sent, sentOther := &gates[r.targets[to].id].byPartialKey, &gates[r.targets[other].id].byPartialKey
		if sentOther.Load() < sent.Load() {
			to, sent = other, sentOther
		}
		sent.Add(1)
		return to
	}
	if r.sent[other] < r.sent[to] {
		to = other
	}
	r.sent[to]++
	return to
}

// checkedOutlet returns the outlet to a task that the program has chosen. It panics if there is no such task.
func (r *router[T]) checkedOutlet(task int) *outlet[T] {
	if task < 0 || task >= len(r.targets) {
		panic(fmt.Errorf("a value was sent to task %d of %q, whose tasks are 0 to %d",
			task, r.targets[0].component.Name, len(r.targets)-1))
	}
	return r.outlet(task)
}

func (e *emitterOf[T]) flush() {
	for i := range e.routers {
		e.routers[i].flush()
	}
	for i := range e.direct {
		e.direct[i].flush()
	}
	var none T
	e.value = none
}

func emitterFor[T any](b *Bolt, s *Stream) *emitterOf[T] {
	if s == nil || s.Owner != b.component {
		panic(foreignStreamError{b})
	}
	return b.emitters[s.index].(*emitterOf[T])
}

// foreignStreamError is a type of its own so that emitterFor formats nothing, and is inlined.
type foreignStreamError struct{ bolt *Bolt }

func (e foreignStreamError) Error() string {
	return fmt.Sprintf("%s emitted on a stream that is not its own: use the one that its method is given", e.bolt)
}

func (e *emitterOf[T]) refuseDirect() {
	if e.direct != nil {
		panic(fmt.Errorf("%s has a subscriber with a direct grouping: emit with EmitDirect", e.task))
	}
}

func (e *emitterOf[T]) routeUndirected(v T) {
	e.refuseDirect()
	e.value = v
	e.route(&e.value, e.codec.Size(&e.value))
}

// Emit sends v on stream s, anchored to the input that b is executing, if any.
func Emit[T any](b *Bolt, s *Stream, v T) {
	if !b.onOwnGoroutine() {
		b.refuseGoroutine("emitted")
		return
	}
	e := emitterFor[T](b, s)
	e.value = v
	if e.numbering != nil {
		e.number(b, nil)
	}
	if size := e.codec.Size(&e.value); e.plain(size) {
		e.only.put(&e.value, size)
	} else {
		e.refuseDirect()
		e.route(&e.value, size)
	}
	b.count.emitted++
	if b.slowPath || b.overdrawn() { // a copy of Bolt.emitted, which is too large to be inlined
		b.checkEmit()
	}
}

// EmitDirect is Emit, and names the task for subscribers with a direct grouping.
func EmitDirect[T any](b *Bolt, s *Stream, task int, v T) {
	if !b.onOwnGoroutine() {
		b.refuseGoroutine("emitted")
		return
	}
	e := emitterFor[T](b, s)
	e.value = v
	if e.numbering != nil {
		e.number(b, nil)
	}
	size := e.codec.Size(&e.value)
	e.route(&e.value, size)
	for i := range e.direct {
		e.direct[i].checkedOutlet(task).put(&e.value, size)
	}
	b.emitted()
}

// EmitAnchored sends v on stream s, anchored only to the held inputs that heldOf finds in anchors.
func EmitAnchored[T, A any](b *Bolt, s *Stream, v T, anchors []A, heldOf func(A) Held) {
	if !b.onOwnGoroutine() {
		b.refuseGoroutine("emitted")
		return
	}
	e := emitterFor[T](b, s)
	b.anchored, b.anchoredHolds = b.anchored[:0], b.anchoredHolds[:0]
	edges, forOthers, revoked := &b.random, false, 0
	for _, a := range anchors {
		held := heldOf(a)
		if h := held.hold; h != nil && h.bolt == b && h.revoked == held.serial {
			revoked++
		} else if h := b.anchorTo(held); h != nil {
			b.anchored = append(b.anchored, acker.Parent{Anchors: h.anchors, Children: &h.children})
			if e.numbering != nil {
				b.anchoredHolds = append(b.anchoredHolds, h)
			}
			forOthers = forOthers || h != b.holding.hold
			if len(anchors) == 1 && len(h.anchors) == 1 {
				edges = b.edgesOf(h)
			}
		}
	}
	if revoked > 0 && revoked == len(anchors) {
		return // the call that held the input was undone, so its later emits are dropped too
	}
	if e.numbering != nil {
		e.value = v
		e.number(b, e.madeFrom(b, b.anchoredHolds))
		v = e.value
	}
	emit := func() { b.under(b.anchored, edges, func() { e.routeUndirected(v) }) }
	if forOthers {
		// The value belongs to inputs whose calls have ended, so it is kept even if the present call fails.
		for _, a := range anchors {
			if held := heldOf(a); held.hold != nil && held.hold.bolt == b && held.hold.open.Load() == held.serial {
				held.hold.effects = true
			}
		}
		b.journal.exempting(emit)
		b.call.overlaps = true
		b.call.before++
	} else {
		emit()
	}
	b.emitted()
}

func (b *Bolt) emitted() {
	b.count.emitted++
	if b.slowPath || b.overdrawn() {
		b.checkEmit()
	}
}
