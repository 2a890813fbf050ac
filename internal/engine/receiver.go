package engine

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/topo/topo/internal/acker"
	"github.com/topo/topo/internal/codec"
	"github.com/topo/topo/internal/metrics"
)

// receiver is one input of a bolt task, with its type hidden.
type receiver interface {
	// execute runs the bolt on each tuple of a batch. It returns false if the run is cut short.
	execute(batch any) bool
	// concludeHeld acts on the outcome of a held input.
	concludeHeld(h *hold)
	// decode builds a batch from a frame. It is called on a peer's goroutine.
	decode(r *frameReader, tuples int, arena *codec.Arena) any
}

type receiverOf[T any] struct {
	bolt    *Bolt
	index   int
	from    *Stream
	codec   *codec.Codec[T]
	batches sync.Pool
	held    []T // by slot; kept for the dead letters

	instance *BoltInstance // the one whose handler atomic wraps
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
	for _, g := range in.garbled {
		b.countFailures(metrics.Undecodable, 1)
		b.fail(g.anchors, g.err)
	}
	if len(in.garbled) > 0 {
		b.takeUp(len(in.tuples), b.clock)
	}
	for next := 0; next < len(in.tuples); {
		if !b.waitUntil(b.canExecute) {
			return false
		}
		from := next
		next = r.executeFrom(in, from, min(from+b.startLap(), len(in.tuples)))
		b.endLap(r.index, next-from)
	}
	in.reset()
	r.batches.Put(in)
	return true
}

// executeFrom is the hot loop. It runs from tuple i up to end, or until the task has something else to see to, and
// returns the index to go on from.
func (r *receiverOf[T]) executeFrom(in *batch[T], i, end int) (next int) {
	b := r.bolt
	handle := b.instance.Handlers[r.index].(func(T) error)
	if b.worker.checkpointed() {
		if r.instance != b.instance {
			r.instance, r.atomic = b.instance, atomically(b, handle)
		}
		handle = r.atomic
	}
	b.executing, b.unflushed, b.unidled = true, true, true
	defer func() {
		p := recover()
		if p != nil {
			r.conclude(&in.tuples[i].value, recovered(p))
			next = i + 1
		}
		b.executing, b.root, b.parents = false, 0, nil
		if p != nil {
			b.discard(Unavailable(fmt.Errorf("rebuilt after a panic on another input: %v", p)))
		}
	}()
	for ; i < end; i++ {
		t := &in.tuples[i]
		b.root, b.children, b.input[0] = t.anchor.Root, 0, t.anchor
		if b.root == 0 {
			b.inputParent[0] = acker.Parent{Anchors: in.kept(t.anchor), Children: &b.children}
			b.parents, b.unusual = b.inputParent[:], true
		}
		if err := handle(t.value); err == nil && !b.unusual {
			b.outbox.ack(b.root, t.anchor.Edges^b.children)
			b.count.acked++
		} else if !r.conclude(&t.value, err) {
			return i
		}
		if b.attention.Load() != 0 {
			return i + 1
		}
	}
	return i
}

// conclude acts on the result of Execute, where the hot loop cannot. It returns false if the same input is to be
// executed again.
func (r *receiverOf[T]) conclude(v *T, err error) bool {
	b := r.bolt
	held := b.holding
	if held.hold == nil && IsUnavailable(err) {
		b.awaitRetry(err)
		return false
	}
	b.unusual = false
	if b.outages > 0 {
		b.outages = 0
		b.SetProblem(subjectOutage, nil)
	}
	h := held.hold
	if h == nil {
		r.settle(v, b.inputAnchors(), b.children, err)
		return true
	}

	if missing := h.slot + 1 - len(r.held); missing > 0 {
		r.held = append(r.held, make([]T, missing)...)
	}
	r.held[h.slot] = *v
	h.receiver = r
	h.bytes += r.codec.Size(v) + holdOverhead + anchorBytes*len(h.anchors)
	h.children ^= b.children
	b.holds.bytes += h.bytes
	b.holding = Held{}
	if b.settledEarly {
		b.settledEarly = false
		h.push()
	}
	if h.executeErr = err; err != nil {
		h.settle(held.serial, err)
	}
	return true
}

func (r *receiverOf[T]) concludeHeld(h *hold) {
	r.settle(&r.held[h.slot], h.anchors, h.children, cmp.Or(h.executeErr, h.err))
	var none T
	r.held[h.slot] = none
}

// settle tells an input's trees of its outcome.
func (r *receiverOf[T]) settle(v *T, anchors []acker.Anchor, children uint64, err error) {
	b := r.bolt
	switch {
	case err == nil:
		b.ack(anchors, children)
		b.count.acked++
	case b.aborted(): // most likely the cause; and the trees are replayed in any case
	case IsPermanent(err) || len(anchors) == 0 && !b.worker.checkpointed(): // in no tree, so nothing could replay it
		b.countFailures(causeOf(err), 1)
		b.giveUp(b.newLetter(r.from, *v, err), anchors, children)
	default:
		b.countFailures(causeOf(err), 1)
		b.fail(anchors, err)
	}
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
			in.garbled = append(in.garbled, garbled{append([]acker.Anchor(nil), anchors...), err})
		}
	}
	return in
}
