package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/observe/metrics"
)

// holdOverhead is the memory that a held input takes beside its value.
const holdOverhead = 128

var (
	errSettledTwice  = errors.New("a held input was settled twice; the second outcome was ignored")
	errEmitOnSettled = errors.New("a value was emitted on an input that was already settled")
	errForeignAnchor = errors.New("a value was anchored to an input that this task does not hold")
)

// Held refers to one use of a hold. It stays safe to use after the hold has been recycled.
type Held struct {
	hold   *hold
	serial uint64
}

// hold is an input that stays open after Execute has returned.
type hold struct {
	bolt *Bolt
	slot int // the index under which the receiver keeps the value
	// open is the serial number of the present use, or zero once that use is settled. The goroutine that swaps it to
	// zero owns err and next until the hold is on the settled stack.
	open atomic.Uint64
	err  error
	next *hold

	// The rest belongs to the task's goroutine.
	receiver   receiver
	executeErr error // overrules err: a deferred Done(nil) must not hide a panic
	anchors    []acker.Anchor
	children   uint64
	edges      acker.Edges // generates the edge ids of children emitted after Execute has returned
	emits      *emitCounts // set once Execute has returned, if the bolt numbers repeated ids
	bytes      int
	since      time.Duration
	tryNumber  uint64  // the outageDetector's number for this try
	history    *parked // the record of the input's earlier failures; nil on its first try
	interval   *interval
	effects    bool   // the input has caused a state write or an emit that can no longer be undone
	revoked    uint64 // the serial number of the last use, if its call was undone
}

// holds are the held inputs of one bolt task.
type holds struct {
	settled   atomic.Pointer[hold] // a stack: any goroutine pushes, and the task takes it whole
	abandoned atomic.Uint64        // uses up to this serial number belong to a discarded instance

	all, free []*hold
	serial    uint64
	bytes     int
	overdue   bool // the last audit found inputs that were held for too long
}

func (hs *holds) len() int { return len(hs.all) - len(hs.free) }

// recycle frees a hold's slot. A revoked hold is replaced instead of reused, because the bolt may still have its Held,
// and EmitAnchored must keep recognising that as revoked.
func (hs *holds) recycle(h *hold) {
	if h.revoked != 0 {
		h = &hold{bolt: h.bolt, slot: h.slot}
		hs.all[h.slot] = h
	}
	hs.free = append(hs.free, h)
}

// Done settles the input. It is safe on any goroutine.
func (held Held) Done(err error) {
	h := held.hold
	if h == nil {
		return
	}
	b := h.bolt
	switch settled := h.settle(held.serial, err); {
	case !settled && held.serial > b.holds.abandoned.Load():
		b.noteError(errSettledTwice)
	case !settled || !b.checkpointed || !b.onOwnGoroutine():
	case held == b.holding:
		b.call.doneErr = err
	case err == nil:
		b.call.overlaps = true
	}
}

func (h *hold) settle(serial uint64, err error) bool {
	if serial == 0 || !h.open.CompareAndSwap(serial, 0) {
		return false
	}
	h.err = err
	h.push()
	return true
}

func (h *hold) push() {
	for stack := &h.bolt.holds.settled; ; {
		top := stack.Load()
		h.next = top
		if stack.CompareAndSwap(top, h) {
			if top == nil {
				wait.Wake(h.bolt.wake)
			}
			return
		}
	}
}

// Hold keeps the input that is being executed open. Calling it again for the same input returns the same Held.
func (b *Bolt) Hold() Held {
	if !b.onOwnGoroutine() {
		b.refuseGoroutine("called Hold")
		return Held{}
	}
	if !b.executing {
		panic(errors.New("only Execute, and the method of a further input, can call Hold"))
	}
	if b.holding.hold != nil {
		return b.holding
	}
	hs := &b.holds
	var h *hold
	if last := len(hs.free) - 1; last >= 0 {
		h, hs.free = hs.free[last], hs.free[:last]
	} else {
		h = &hold{bolt: b, slot: len(hs.all)}
		hs.all = append(hs.all, h)
	}
	hs.serial++
	h.anchors, h.children, h.bytes, h.since = append(h.anchors[:0], b.inputAnchors()...), 0, 0, b.clock
	h.tryNumber, h.history, h.interval, h.effects = b.parking.inputs.start(b.count.acked), b.retrying, b.inputInterval(), false
	h.interval.enter()
	b.ages.enter(b.clock, 1)
	h.open.Store(hs.serial)
	b.holding, b.slowPath = Held{h, hs.serial}, true
	return b.holding
}

// Charge holds the input, and adds bytes to the memory that the input is counted with until it is settled.
func (b *Bolt) Charge(bytes int) Held {
	held := b.Hold()
	if held.hold != nil {
		held.hold.bytes += min(max(bytes, 0), MaxTupleBytes)
	}
	return held
}

// anchorTo returns the hold that an emit may be anchored to. If held is not valid, it logs the reason and returns nil.
func (b *Bolt) anchorTo(held Held) *hold {
	switch h := held.hold; {
	case h == nil || h.bolt != b:
		b.noteError(errForeignAnchor)
	case h.open.Load() != held.serial:
		b.noteError(fmt.Errorf("%w, so it is not anchored to it", errEmitOnSettled))
	default:
		return h
	}
	return nil
}

// edgesOf returns the generator of the edge ids of a held input's children.
func (b *Bolt) edgesOf(h *hold) *acker.Edges {
	if h == b.holding.hold {
		return &b.edges
	}
	return &h.edges
}

// finishSettled processes the holds that Done has settled, in the order in which they were settled.
func (b *Bolt) finishSettled() {
	if b.holds.settled.Load() == nil {
		return
	}
	var first *hold
	for h := b.holds.settled.Swap(nil); h != nil; {
		next := h.next
		h.next, first, h = first, h, next
	}
	for h := first; h != nil; {
		next := h.next
		if h == b.holding.hold {
			b.settledEarly = true // its Execute is still running, and may emit more
		} else {
			h.receiver.finishHeld(h)
			b.ages.leave(h.since, b.clock)
			b.holds.bytes -= h.bytes
			b.holds.recycle(h)
			b.leaveInterval(h.interval)
			h.err, h.executeErr, h.history, h.interval = nil, nil, nil, nil
			if cap(h.anchors) > 16 {
				h.anchors = nil
			}
		}
		h = next
	}
	b.ages.endRun(b.clock)
	if b.holds.overdue && b.holds.len() == 0 {
		b.auditHeld()
	}
	b.noteRecovery()
}

// failHeld settles every input that is still held with err. Later calls of Done for those inputs are ignored.
func (b *Bolt) failHeld(err error) {
	b.holds.abandoned.Store(b.holds.serial)
	for _, h := range b.holds.all {
		h.settle(h.open.Load(), err)
	}
}

// auditHeld reports inputs that have been held for suspiciously long.
func (b *Bolt) auditHeld() {
	count, longest := 0, time.Duration(0)
	for _, h := range b.holds.all {
		if age := b.clock - h.since; h.open.Load() != 0 && age >= stuckAfter+b.component.TickEvery {
			count, longest = count+1, max(longest, age)
		}
	}
	var err error
	b.holds.overdue = count > 0
	if count > 0 {
		err = fmt.Errorf("it has held %d of its inputs for over %s, the oldest for %s",
			count, stuckAfter+b.component.TickEvery, longest.Round(time.Second))
	}
	b.SetProblem(metrics.SubjectHeld, err)
}
