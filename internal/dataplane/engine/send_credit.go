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

// gate is the credit that the tasks of one worker have with one receiving task, local or remote.
//
// Senders pay after they send, and wait if that has used the credit up. A gate that opens lets every waiter go on,
// whoever takes the new credit first, so none starves. The queue is thus bounded by the window plus a few batches for
// each sender, and a tuple larger than the window still passes.
type gate struct {
	// byPartialKey counts the values that were sent through it by senders too many to keep counts of their own.
	byPartialKey atomic.Uint64

	mu      sync.Mutex
	queued  load
	window  int
	waiters []*Task // once for each batch sent while closed

	unconfirmed unconfirmed
}

func newGate() *gate { return &gate{window: firstWindow} }

func (g *gate) closed() bool { return g.queued.tuples >= g.window || g.queued.bytes >= windowBytes }

// charge counts a batch that sender is about to queue, and returns the size for its next.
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

// nextBatchSize is the size for a batch of a sender that does not remember what charge returned.
func (g *gate) nextBatchSize() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return batchSize(g.window)
}

// batchSize fits several batches in a window, so that sender and receiver can work at the same time.
func batchSize(window int) int { return min(window/minWindow, maxBatch) }

// refund counts a batch that the receiver has finished, and takes its new window.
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

// reset forgets what was queued, for a stream that has broken.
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

// pace measures a task's recent speed, to size its queue.
type throughput struct {
	tuples int64
	busy   time.Duration
	window int
}

// observe counts a finished batch, and returns the tuples that the task should have queued in all.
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
