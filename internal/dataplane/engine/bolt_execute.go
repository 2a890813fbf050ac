package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/observe/metrics"
)

// receiver is one input of a bolt task, with its type hidden.
type receiver interface {
	// execute runs the bolt on each tuple of a batch. It returns false if the run is cut short.
	execute(batch any) bool
	// finishHeld acks, retries or dead-letters a held input that has been settled.
	finishHeld(h *hold)
	// restore parks an input from a checkpoint.
	restore(savedInput) error
	// decode builds a batch from a frame. It is called on a peer's goroutine.
	decode(r *frameReader, tuples int, arena *codec.Arena) any
	// guard and intercept wrap a handler, which is a func(T) error: see task_poison.go and testhooks.go.
	guard(handler any) any
	intercept(handler any, around func(func() error) error) any
}

type receiverOf[T any] struct {
	bolt    *Bolt
	index   int
	from    *Stream
	codec   *codec.Codec[T]
	batches sync.Pool
	held    []T // the values of held inputs by slot, kept for retries and dead letters

	instance *BoltInstance // the instance whose handler the field atomic wraps
	atomic   func(T) error
}

func (r *receiverOf[T]) newBatch() *batch[T] {
	if b, ok := r.batches.Get().(*batch[T]); ok {
		return b
	}
	return new(batch[T])
}

func (r *receiverOf[T]) execute(boxed any) bool {
	b, in := r.bolt, boxed.(*batch[T])
	for _, g := range in.undecodable {
		b.countFailures(metrics.Undecodable, 1)
		b.countRepeatedFailure(g.anchors, false)
		if b.checkpointed { // no root will be replayed, so the raw bytes become a dead letter
			b.deadLetter(b.newLetter(r.from, g.encoded, b.originOf(g.anchors), g.err), g.anchors, 0)
		} else {
			b.fail(g.anchors, g.err)
		}
	}
	if len(in.undecodable) > 0 {
		b.startBatch(len(in.tuples), b.clock)
	}
	for next := 0; next < len(in.tuples); {
		if !b.awaitHeldSuspects() || !b.waitUntil(b.canExecuteNew) {
			return false
		}
		from := next
		next = r.executeFrom(in, from, min(from+b.startTiming(), len(in.tuples)))
		b.endTiming(r.index, next-from)
	}
	in.reset()
	r.batches.Put(in)
	return true
}

// executeFrom is the hot loop. It executes tuples from index i up to end, stops early if one of the task's flags is
// raised, and returns the index to continue from.
func (r *receiverOf[T]) executeFrom(in *batch[T], i, end int) (next int) {
	b := r.bolt
	handle := b.instance.Handlers[r.index].(func(T) error)
	if b.checkpointed {
		if r.instance != b.instance {
			r.instance, r.atomic = b.instance, atomically(b, handle)
		}
		handle = r.atomic
	}
	b.executing, b.needsFlush, b.needsIdle, b.slowPath = true, true, true, b.inOutage || b.retrying != nil
	b.exposeInput(in)
	defer func() {
		b.exposeInput(nil)
		p := recover()
		if p != nil {
			r.finishInput(in, i, recovered(p))
			next = i + 1
		}
		b.executing, b.slowPath, b.root, b.parents = false, false, 0, nil
		switch {
		case b.mustRebuild:
			b.drop(errCutShort) // in serial mode the instance holds no other input
		case p != nil:
			b.discard(Unavailable(fmt.Errorf("rebuilt after a panic on another input: %v", p)))
		}
	}()
	for ; i < end; i++ {
		t := &in.tuples[i]
		b.cursor = i
		b.calls++
		b.root, b.children, b.input[0], b.edges = t.anchor.Root, 0, t.anchor, acker.Edges(t.anchor.Edges)
		if b.root == 0 {
			b.inputParent[0] = acker.Parent{Anchors: in.kept(t.anchor), Children: &b.children}
			b.parents, b.slowPath, b.edges = b.inputParent[:], true, acker.Edges(b.random.Next())
		}
		if err := handle(t.value); err == nil && !b.slowPath {
			b.outbox.ack(b.root, t.anchor.Edges^b.children)
			b.count.acked++
		} else if !r.finishInput(in, i, err) {
			return i
		} else if b.mustRebuild {
			return i + 1
		}
		if b.flags.Load() != 0 {
			return i + 1
		}
	}
	return i
}

// finishInput is the hot loop's slow path. It handles the result of Execute for tuple i, and returns false if the same
// input must be executed again before any other.
func (r *receiverOf[T]) finishInput(in *batch[T], i int, err error) bool {
	b, v := r.bolt, &in.tuples[i].value
	if b.checkpointed {
		err = b.endInput(err)
	}
	held := b.holding
	if held.hold == nil && IsUnavailable(err) {
		b.renewEdges(b.inputAnchors(), b.children) // the call's emits stay in the input's trees
		in.tuples[i].anchor = b.input[0]
		b.awaitRetry(err)
		return false
	}
	b.slowPath = false
	b.endOutage()
	h := held.hold
	if h == nil {
		e := execution{anchors: b.inputAnchors(), children: b.children, history: b.retrying}
		if err != nil {
			e.interval = b.inputInterval()
		}
		r.applyOutcome(v, e, err)
		return true
	}

	if missing := h.slot + 1 - len(r.held); missing > 0 {
		r.held = append(r.held, make([]T, missing)...)
	}
	r.held[h.slot] = *v
	h.receiver = r
	h.bytes += r.sizeOf(v, h.anchors)
	h.children, h.edges = h.children^b.children, b.edges
	if err != nil && b.checkpointed && !h.effects {
		h.children = 0 // the children have been withdrawn
	}
	if b.numbers {
		counts := b.callCounts()
		h.emits, b.emits = counts, h.emits
	}
	b.holds.bytes += h.bytes
	b.holding = Held{}
	if b.settledEarly {
		b.settledEarly = false
		h.push()
	}
	h.executeErr = err
	if err != nil {
		h.settle(held.serial, err)
	}
	return true
}

// sizeOf returns the memory that an input takes while it is held or parked.
func (r *receiverOf[T]) sizeOf(v *T, anchors []acker.Anchor) int {
	return r.codec.Size(v) + holdOverhead + anchorBytes*len(anchors)
}

func (r *receiverOf[T]) finishHeld(h *hold) {
	b, err := r.bolt, cmp.Or(h.executeErr, h.err)
	if err != nil && h.effects && b.checkpointed {
		b.restore(err, againstOverlap)
	}
	if err == nil {
		b.parking.inputs.syncSuccesses(b.count.acked)
		b.parking.inputs.succeed(h.tryNumber, 1)
	}
	r.applyOutcome(&r.held[h.slot], execution{h.anchors, h.children, h.history, h.tryNumber, h.interval}, err)
	var none T
	r.held[h.slot] = none
}

func (r *receiverOf[T]) decode(frame *frameReader, tuples int, arena *codec.Arena) any {
	in := r.newBatch()
	var one [1]acker.Anchor
	anchors := one[:]
	for ; tuples > 0 && frame.err == nil; tuples-- {
		value := frame.bytes(frame.int())
		anchors = frame.anchors(anchors[:0])
		in.tuples = append(in.tuples, tuple[T]{anchor: in.keep(anchors)})
		last := len(in.tuples) - 1
		if err := r.codec.Decode(arena, value, &in.tuples[last].value); err != nil {
			in.tuples[last] = tuple[T]{}
			in.tuples = in.tuples[:last]
			err = fmt.Errorf("a %s from %s cannot be decoded: %w", r.from.Type, r.from.Owner.Name, err)
			in.undecodable = append(in.undecodable, undecodable{slices.Clone(anchors), slices.Clone(value), err})
		}
	}
	return in
}
