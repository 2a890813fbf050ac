package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

const (
	// A receiver grants credit for as many tuples as it gets through in queueTime, within these bounds.
	queueTime            = 50 * time.Millisecond
	minWindow, maxWindow = 4, 8192
	firstWindow          = 16
	windowBytes          = 2 << 20

	maxBatch      = 512
	maxBatchBytes = 256 << 10
)

// load is an amount of queued data.
type load struct{ tuples, bytes int }

// gate is the credit that the tasks of one worker share for one receiving task, local or remote.
//
// A sender is charged after it sends, and waits if the credit is then used up. When the gate opens it releases every
// waiter, whichever takes the new credit first, so no sender starves. The queue is thus bounded by the window plus a
// few batches for each sender, and a tuple larger than the window still passes.
type gate struct {
	// byPartialKey counts the values of partial-key groupings that were sent through the gate. It is used when the
	// senders are too many to keep their own counts.
	byPartialKey atomic.Uint64

	mu      sync.Mutex
	queued  load
	window  int
	waiters []*Task // one entry for each batch that closed the gate or was sent while it was closed

	unconfirmed unconfirmed
}

func newGate() *gate { return &gate{window: firstWindow} }

func (g *gate) closed() bool { return g.queued.tuples >= g.window || g.queued.bytes >= windowBytes }

// charge counts a batch that sender is about to queue, and returns the size for the sender's next batch.
func (g *gate) charge(sender *Task, l load) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queued.tuples += l.tuples
	g.queued.bytes += l.bytes
	if g.closed() {
		g.waiters = append(g.waiters, sender)
		sender.flags.Add(blockedUnit)
	}
	return batchSize(g.window)
}

// nextBatchSize returns the size for a batch without charging anything.
func (g *gate) nextBatchSize() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return batchSize(g.window)
}

// batchSize fits several batches in a window, so that sender and receiver can work at the same time.
func batchSize(window int) int { return min(window/minWindow, maxBatch) }

// refund returns the credit for a batch that the receiver has finished, and sets the receiver's new window.
func (g *gate) refund(l load, window int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queued.tuples -= l.tuples
	g.queued.bytes -= l.bytes
	g.unconfirmed.refund(l.tuples)
	g.window = max(window, minWindow)
	if !g.closed() {
		g.release()
	}
}

// reset restores the initial credit after a stream has broken.
func (g *gate) reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queued, g.window = load{}, firstWindow
	g.release()
}

func (g *gate) release() {
	for _, t := range g.waiters {
		t.flags.Add(-blockedUnit)
		wait.Wake(t.wake)
	}
	g.waiters = g.waiters[:0]
}

// throughput measures a task's recent speed, to size its credit window.
type throughput struct {
	tuples int64
	busy   time.Duration
	window int
}

// observe counts a finished batch, and returns the task's new window in tuples, for all its senders together.
func (p *throughput) observe(tuples int, took time.Duration) int {
	p.tuples += int64(tuples)
	p.busy += took
	fits := p.tuples * int64(queueTime) / int64(max(p.busy, 1))
	if p.busy > queueTime || p.tuples > 16*maxWindow {
		p.tuples, p.busy = p.tuples/2, p.busy/2
	}
	p.window = max(int(min(fits, maxWindow, int64(2*max(p.window, firstWindow)))), minWindow)
	return p.window
}
