package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
)

// A bolt task takes no more input once its held inputs, or its parked inputs, use this much memory.
const (
	defaultHeldBytes   = 16 << 20
	defaultParkedBytes = 64 << 20
)

// Bolt is a bolt task. Except for the inbox and the stack of settled holds, its fields belong to the goroutine that
// holds runLock: the task's own, or that of a chained sender.
type Bolt struct {
	*Task
	runLock    taskLock // see bolt_chain.go
	inbox      inbox
	receivers  []receiver // indexed like Component.Inputs
	upstream   flow       // the flow of the sender that is furthest from its end
	throughput throughput
	timing     timing
	outbox     outbox
	holds      holds
	parking    parking
	goroutine  atomic.Int64  // the id of the goroutine that holds runLock
	clock      time.Duration // the worker's clock, as last read

	lifecycle // the bolt's instance, and the times at which its methods are due

	// These fields are used only in a checkpointed topology.
	checkpointed bool
	state        keyedState
	call         call
	intervals    intervals
	restoreCause error // set once the bolt has requested a restore; it must pass no barrier after that

	// These fields describe the input that is being executed.
	executing    bool
	cursor       int         // the input's index in its batch
	exposed      inputSource // guarded by the meter's lock: see watchdog.go
	input        [1]acker.Anchor
	inputParent  [1]acker.Parent // used when the input is not in exactly one tree
	slowPath     bool            // the input needs more than a plain ack
	retrying     *parked         // nil on the input's first try
	holding      Held
	settledEarly bool
	anchored     []acker.Parent // scratch space for EmitAnchored

	// These fields serve the numbering of repeated ids: see send_numbering.go.
	calls         uint64      // changes with each call of one of the bolt's methods
	numbers       bool        // some stream of the bolt is numbered
	emits         *emitCounts // use callCounts
	anchoredHolds []*hold     // scratch space for EmitAnchored
}

func newBolt(t *Task, factory func(context.Context, *Bolt) (*BoltInstance, error)) *Bolt {
	w := t.worker
	b := &Bolt{
		Task:      t,
		runLock:   make(taskLock, 1),
		inbox:     inbox{wake: t.wake},
		outbox:    outbox{worker: w, buckets: make([]bucket, min(len(w.layout.spouts), maxBuckets))},
		lifecycle: lifecycle{factory: factory},
	}
	b.runLock.Lock()
	for _, in := range t.component.Inputs {
		b.receivers = append(b.receivers, in.newReceiver(b))
	}
	if w.checkpointed() {
		b.state.init(t)
		b.checkpointed = true
		b.takePrecautions()
	}
	return b
}

func (b *Bolt) run() {
	b.enter()
	defer b.finish()
	for b.runDueWork() {
		if !b.full() {
			if d, ok := b.inbox.pop(); ok {
				if !b.take(d) {
					return
				}
				continue
			}
		}
		if b.pause() {
			continue
		}
		if b.flow == draining && b.upstream == ended && b.worker.closing.Load() &&
			!b.needsFlush && b.holds.len()+b.parking.len() == 0 && !b.letters.pending() {
			return
		}
		b.awaitWork()
	}
}

// pause calls the idle hooks and sends pending output when the bolt has no input to take. It reports whether a bolt
// that was full now has room for more input.
func (b *Bolt) pause() bool {
	b.onIdle()
	wasFull := b.full()
	b.finishSettled()
	b.flush()
	return wasFull && !b.full()
}

// full reports whether the bolt has reached its limit on held and parked inputs.
func (b *Bolt) full() bool { return b.heldBytes() >= b.maxHeldBytes() }

// heldBytes returns the bytes that count towards the limit. By default parked inputs get more room than held inputs,
// because they stay for seconds, and a fast stream parks many in that time.
func (b *Bolt) heldBytes() int {
	if b.component.MaxPendingBytes == 0 {
		return b.holds.bytes + b.parking.bytes/(defaultParkedBytes/defaultHeldBytes)
	}
	return b.holds.bytes + b.parking.bytes
}

func (b *Bolt) maxHeldBytes() int { return cmp.Or(b.component.MaxPendingBytes, defaultHeldBytes) }

// take handles one delivery, and returns its credit. It returns false if the run is cut short.
func (b *Bolt) take(d delivery) bool {
	switch d.kind {
	case deliversFlow:
		b.upstream = d.flow
		if b.upstream == flowing {
			b.announce(flowing)
		}
		return true
	case deliversBarrier:
		return b.takeBarrier()
	case deliversWatermark:
		return b.takeWatermark(d.watermark)
	}
	began := b.clock
	b.startBatch(d.load.tuples, began)
	if !b.receivers[d.input].execute(d.batch) {
		return false
	}
	now := b.clock
	b.count.window = b.throughput.observe(d.load.tuples, now-began)
	window := b.count.window / b.vertex.sendingWorkers
	if d.peer == nil {
		b.worker.gates[b.id].refund(d.load, window)
	} else {
		d.peer.sendCredit(d.session, b.id, d.load, window)
	}
	if now-b.flushedAt >= lingerLimit {
		b.flushEmitters(now)
	}
	b.sendOutcomes()
	return true
}

// runDueWork does the work that does not come through the inbox: settled holds, ticks, retries, timers and watermarks.
// It returns false if the run is cut short.
func (b *Bolt) runDueWork() bool {
	flags := b.takeFlags()
	if flags&flagAbort != 0 {
		return false
	}
	b.clock = b.worker.now()
	b.setActivity(busy, b.clock)
	if flags&flagAudit != 0 {
		b.auditHeld()
	}
	if len(b.state.stores) > 0 {
		b.state.scope.Now = time.Now().UnixNano()
	}
	if b.restoreCause == nil {
		b.finishSettled()
		b.callWhatIsDue()
		b.finishSettled()
	}
	return b.restoreCause == nil
}

// waitUntil runs the due work, and sleeps in between, until ready returns true. It returns false if the run is cut
// short first.
func (b *Bolt) waitUntil(ready func() bool) bool {
	for b.runDueWork() {
		if ready() {
			return true
		}
		b.flush()
		if b.instance == nil || b.retryAt != 0 {
			b.await(busy)
		} else {
			b.await(blocked)
		}
	}
	return false
}

func (b *Bolt) canExecute() bool { return b.instance != nil && b.retryAt == 0 && !b.blocked() }

// canExecuteNew is canExecute for an input that has not been tried yet. Retries that are due go first.
func (b *Bolt) canExecuteNew() bool { return b.canExecute() && !b.retryDue() }

// checkEmit is the slow path after an emit. A call that has emitted far past its credit waits here for the receivers,
// and gets no ticks meanwhile.
func (b *Bolt) checkEmit() {
	if h := b.holding; h.hold != nil && h.hold.open.Load() != h.serial {
		b.noteError(errEmitOnSettled)
	}
	if !b.overdrawn() {
		return
	}
	b.clock = b.worker.now()
	from := b.clock
	for b.blocked() && !b.aborted() {
		b.finishSettled()
		b.sendOutcomes()
		b.inRuntime.Store(true)
		b.await(blocked)
		b.inRuntime.Store(false)
		b.clock = b.worker.now()
	}
	b.setActivity(busy, b.clock)
	b.timing.began += b.clock - from
	wait.Wake(b.wake) // the wait may have consumed a wake-up that was meant for the main loop
	if b.aborted() {
		panic(errCutShort) // the receivers no longer drain their queues
	}
}

// inputAnchors returns the anchors of the input that is being executed.
func (b *Bolt) inputAnchors() []acker.Anchor {
	if b.input[0].Root != 0 {
		return b.input[:]
	}
	return b.inputParent[0].Anchors
}

func (b *Bolt) ack(anchors []acker.Anchor, children uint64) {
	for _, a := range anchors {
		b.outbox.ack(a.Root, a.Edges^children)
	}
}

// flush sends all pending output and acks, and sets the alarm for the next retry or timer. The task must call it before
// it waits.
func (b *Bolt) flush() {
	b.flushEmitters(b.clock)
	b.sendOutcomes()
	b.armTimers()
	if b.canExecute() {
		b.setAlarm(b.parking.nextAt())
	} else {
		b.setAlarm(b.retryAt)
	}
}

// sendOutcomes sends acks and failures. Counts are published first, so they are exact once a spout has its acks.
func (b *Bolt) sendOutcomes() {
	if b.aborted() {
		return
	}
	b.count.pending = uint64(b.holds.len() + b.parking.len())
	b.count.pendingFill = float64(b.heldBytes()) / float64(b.maxHeldBytes())
	b.publish(b.clock)
	b.outbox.flush()
	if b.letters.pending() {
		b.ackDeadLettered()
	}
}
